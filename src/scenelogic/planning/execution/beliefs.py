"""The belief state during execution, when any single observation may be wrong."""

from collections.abc import Iterator, Mapping

from scenelogic.formats.symbols import Atom, Operator, State, enumerate_atoms

# In observations: two outweigh a step's expected effect, but one does not. Four overturn any belief.
_EFFECT_WEIGHT, _MAX_WEIGHT = 1.5, 3.5


class BeliefState:
    """Estimates `noisy` predicates from all observations since their last change, and others from the latest."""

    def __init__(
        self, noisy: Mapping[str, tuple[str, ...]], objects: Mapping[str, str], types: Mapping[str, str]
    ) -> None:
        self._margins = dict.fromkeys(enumerate_atoms(noisy, objects, types), 0.0)

    def apply_effects(self, operator: Operator, arguments: tuple[str, ...]) -> None:
        for atoms, margin in ((operator.deletes, -_EFFECT_WEIGHT), (operator.adds, _EFFECT_WEIGHT)):
            for atom in self._margins.keys() & {effect.substitute(operator.binding(arguments)) for effect in atoms}:
                self._margins[atom] = margin

    def update_state(self, observed: State) -> State:
        for atom, margin in self._margins.items():
            self._margins[atom] = max(-_MAX_WEIGHT, min(margin + (1 if atom in observed else -1), _MAX_WEIGHT))
        return observed.difference(self._margins) | {atom for atom, margin in self._margins.items() if margin > 0}

    def list_uncertain_atoms(self) -> Iterator[Atom]:
        """Yield the atoms that one more observation could flip."""
        return (atom for atom, margin in self._margins.items() if abs(margin) <= 1)
