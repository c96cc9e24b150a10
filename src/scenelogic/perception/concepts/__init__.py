"""Attributes that a user teaches from a few example crops."""
