"""One module a file format: bytes to arrays and back. Errors here leave the file name to the caller."""
