"""Readers and writers of images, scenes, PDDL, episodes and third-party data sets."""
