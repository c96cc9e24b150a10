"""Planners turn a failed check into an EditPlan: symbolically, or with a vision chat model as GraPE does."""
