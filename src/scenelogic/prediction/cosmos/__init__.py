"""Cosmos: learns how objects move from frames and actions.

`discovery` finds the background, the grid and the sprites, and `sprite_model` parses frames with them. `network`
predicts one step, and `decoder` renders the result. `learning` trains it, `rules` distils it, and `search` plans in it.
"""
