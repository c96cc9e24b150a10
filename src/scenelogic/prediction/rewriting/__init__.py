"""Learns grid games as local rewrite rules, without torch.

`grid` and `tiles` turn frames into tile ids, and `layers` splits each tile into terrain and an object. `state` adds
the memory that frames do not show. `induction` finds rules, which `symmetry` shares across directions, `matching`
applies, and `text` formats and parses.
"""
