"""Learns how objects move off any grid, without torch.

`sprites` finds and draws the objects at subpixel positions, `physics` steps them, and `fitting` chooses its terms.
"""
