"""Samplers and simulators, which hold the ground truth."""
