"""Parses prompts into entities and claims."""
