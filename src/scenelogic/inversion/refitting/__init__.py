"""Searches that solve for the best value of one part of a program while the other parts are fixed."""
