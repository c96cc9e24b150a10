"""Infers a short program from a drawing.

`languages` defines what programs draw, and `search` the state that searches share. `diffusion` holds the learned
searches, and `refitting` the exact ones. `vector` defines the default language, `vectorizing` fits it, and `selection`
chooses between languages.
"""
