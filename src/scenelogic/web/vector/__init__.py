"""Reads uploaded SVG, DXF and OpenSCAD drawings as images, since `invert` reads pixels."""
