"""A bag to the release's layout."""
