"""The release on disk: what is in it, where it lies, and how to read it."""
