"""Diffusion on syntax trees (Kapur, Jenner and Russell, 2024), for any drawing language.

`mutations` adds noise to a program, and `edit_path` computes the reverse path. `network` learns to predict that path
from the images, and `searches` applies the predictions. Only `network` and `policy` load torch.
"""
