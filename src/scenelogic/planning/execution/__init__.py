"""Continuous arguments, plan execution and replanning."""
