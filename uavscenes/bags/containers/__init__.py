"""Bag files: from a file to its topics' serialised messages."""
