"""Converts images to Scenes. The perceivers are in submodules, because they load torch."""
