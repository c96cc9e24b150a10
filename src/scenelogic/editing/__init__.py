"""Repair: planners, editors, and the loop that checks each edit."""
