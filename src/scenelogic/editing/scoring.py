"""Measures how close an image is to its prompt.

DSG's score is too coarse for this: when three dogs are required, going from five to four does not change it.
"""

import math
from collections.abc import Iterable

from scenelogic.backends.editing import Edit
from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region, shrink_image
from scenelogic.checking.result import Check, Requirement
from scenelogic.perception.photo.colors import compute_color_fractions

# The fraction of an object's box that must change to the target colour for it to count as recoloured.
_MIN_RECOLORED_FRACTION = 0.25


def count_errors(check: Check, requirements: Iterable[Requirement] | None = None) -> float:
    """Estimate the number of objects that violate `requirements`. An unsure one counts less than a failed one."""
    chosen = check.requirements if requirements is None else requirements
    unmet = (item for item in chosen if item.verdict != "pass")
    return sum(_count_wrong_objects(item, check) - 0.5 * (item.verdict == "unsure") for item in unmet)


def _count_wrong_objects(requirement: Requirement, check: Check) -> float:
    if not requirement.claim.things or requirement.kind == "object":
        return 1
    entity = check.things[requirement.claim.things[0]]
    if not requirement.claim.counts:
        return len(requirement.faulty) or entity.least
    if not (requirement.seen or "").isdigit():
        return 1
    seen = int(requirement.seen or 0)
    return max(entity.least - seen, seen - (math.inf if entity.most is None else entity.most), 0.75)


def explain_rejection(before: Check, after: Check, edits: Iterable[Edit] = ()) -> str | None:
    """Return why the change from `before` to `after` should be undone, or None if it should be kept."""
    for old, new in zip(before.requirements, after.requirements, strict=True):
        if old.verdict == "pass" != new.verdict:
            return f"it broke {old.text!r} ({new.reason})"
    gain = count_errors(before) - count_errors(after)
    helped = gain > 0 or (gain == 0 and any(_is_recolored(before, after, edit) for edit in edits))
    return None if helped else "it helped nothing"


def _is_recolored(before: Check, after: Check, edit: Edit) -> bool:
    """Return whether the pixels took the target colour. A photo's check reads colours from boxes, and may miss it."""
    if edit.kind != "recolor" or not (edit.new and edit.new.box and before.look and after.look):
        return False
    old, new = (
        shrink_image(crop_region(Region(load(), edit.new.box)), 64).reshape(-1, 3) for load in (before.look, after.look)
    )
    color = edit.new.value("color")
    return (
        compute_color_fractions(new).get(color, 0) - compute_color_fractions(old).get(color, 0)
        >= _MIN_RECOLORED_FRACTION
    )


def get_rank_key(check: Check) -> tuple[float, float]:
    """Return the sort key of a candidate image. Higher is better."""
    return check.score, -count_errors(check)
