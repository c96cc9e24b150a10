"""Learns operators from labelled traces."""
