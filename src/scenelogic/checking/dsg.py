"""The score of Davidsonian Scene Graphs (DSG)."""

from collections.abc import Mapping, Sequence


def compute_dsg_score(answers: Mapping[int, bool], parents: Mapping[int, Sequence[int]]) -> float:
    """Return the fraction of `answers` that are true and whose direct `parents` are all true."""
    passed = sum(all(answers.get(other, True) for other in (id, *parents.get(id, ()))) for id in answers)
    return passed / max(len(answers), 1)
