"""Learns a structure from a few demonstrations, and builds it at any size.

`learn` runs `sketch` (parses the instruction), `grid` (poses to cells), `plan` (steps) and `lift` (loops).
`build` plans the moves for an instruction, and `execution` executes them.
"""
