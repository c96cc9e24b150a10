"""The scene parser for tabletop images."""
