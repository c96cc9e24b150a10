"""Compares generators from the rows of `check`, and computes GenEval 2's Soft-TIFA scores."""
