"""Questions about photos: runs open programs through the grounding service."""
