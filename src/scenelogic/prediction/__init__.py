"""Learns how a world changes from frames and actions, then predicts and plans.

`predictor` is the contract of a model. `rewriting` (grid games), `motion` (objects off the grid) and `cosmos` (a
network) implement it, and `selection` chooses among them by held-out error.
"""
