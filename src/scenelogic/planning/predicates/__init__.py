"""Candidate predicates, their classifiers, and their selection."""
