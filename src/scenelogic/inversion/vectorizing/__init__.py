"""Fits a vector program to an image.

`vectorizer` runs the steps in order: `preprocessing`, `segmentation` into regions, `ordering` into layers, `layers`
(which fits `shapes` and `strokes` to `targets`, and lifts `repeats`), `snapping` and `verification`.
"""
