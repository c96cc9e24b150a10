"""Learning PDDL from demonstrations, and planning with it."""
