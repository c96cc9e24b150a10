"""The `vector` language: its elements, syntax and geometry, and its SVG, DXF and OpenSCAD writers."""
