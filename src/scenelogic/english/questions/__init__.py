"""Parses questions into programs."""
