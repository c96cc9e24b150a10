"""Parses imperative text: building instructions and planning goals."""
