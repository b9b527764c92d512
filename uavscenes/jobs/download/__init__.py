"""The release, or a part of it, from the zips on Hugging Face."""
