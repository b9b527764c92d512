"""A tree in the layouts that other tools read, a module for each family of them."""
