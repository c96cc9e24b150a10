"""The grounding service: evaluates open-vocabulary predicates on a photo, lazily, with the cheapest capable model."""

from scenelogic.perception.grounding.models import GroundingModels
from scenelogic.perception.grounding.service import Detection, Grounding

__all__ = ["Detection", "Grounding", "GroundingModels"]
