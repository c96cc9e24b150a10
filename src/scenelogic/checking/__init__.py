"""GraPE's check: judges each requirement of a prompt on an image, with evidence."""

from scenelogic.checking.result import Check, Requirement, Verdict
from scenelogic.checking.verify import check_claims

__all__ = ["Check", "Requirement", "Verdict", "check_claims"]
