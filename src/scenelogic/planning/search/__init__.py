"""Grounding and heuristic search."""
