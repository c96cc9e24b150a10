"""Training pipelines for the shipped weights."""
