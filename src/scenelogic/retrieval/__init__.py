"""Searches a directory: scenes by running one program on all of them, and photos by retrieval and verification."""
