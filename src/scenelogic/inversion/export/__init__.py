"""Writes programs in formats that other tools read, at the size of the source image."""
