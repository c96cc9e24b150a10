"""The result of `see`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.scenes import scene_to_json
from scenelogic.scene import Scene
from scenelogic.scene.result import Result


@dataclass(frozen=True, eq=False)
class PerceivedScene(Scene, Result):
    """A `Scene` with a reference to its source image, for labelling and visualization."""

    look: Callable[[], ImageArray] | None = field(default=None, repr=False)
    """Loads the source image. It is None for a scene that was read from a file."""

    @classmethod
    def of(cls, scene: Scene, look: Callable[[], ImageArray] | None = None) -> PerceivedScene:
        """Return `scene` with the image loader `look`."""
        return cls(**_get_scene_fields(scene), look=look)

    @property
    def picture(self) -> ImageArray | None:
        """The source image, if there is one."""
        return self.look() if self.look else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scene) and _get_scene_fields(self) == _get_scene_fields(other)

    __hash__ = Scene.__hash__

    def to_json(self) -> dict[str, Any]:
        """Return the content of a scene file, with a status."""
        return {"status": "ok", "reason": None, **scene_to_json(self)}

    @property
    def headline(self) -> str:
        """A one-line summary."""
        count = len(self.present)
        notes = [self.source] * bool(self.source) + [f"confidence {self.confidence:.2f}"] * (self.confidence < 0.9)
        return f"{count} object{'s' * (count != 1)}" + (f" ({'; '.join(notes)})" if notes else "")

    def __str__(self) -> str:
        rows = [("id", "object", "exists", "box", f"position ({self.frame.units})")]
        for obj in (obj for obj in self.objects if obj.plausible):
            box = " ".join(f"{edge:.0f}" for edge in obj.box) if obj.box else ""
            position = " ".join(f"{coordinate:5.2f}" for coordinate in obj.pose.position) if obj.pose else ""
            uncertain = [name for name, distribution in obj.attributes.items() if max(distribution.values()) < 0.7]
            name = self.describe(obj) + (f" (unsure of {', '.join(uncertain)})" if uncertain else "")
            rows.append((str(obj.id), name, f"{obj.existence:.2f}", box, position))
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([self.headline, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))])

    def draw(self) -> ImageArray:
        """Return the source image, or else a render of the scene, with each object boxed and labelled."""
        if (overlay := self._draw_overlay()) is None:
            raise InputError("there is nothing to draw on: the scene has no image, and the renderer cannot draw it")
        return overlay

    def to_html(self) -> str:
        """Return a self-contained HTML report."""
        from scenelogic.rendering.report import Panel, render_report

        return render_report("The scene", self.headline, (), None, [Panel("", "", self._draw_overlay())], self)

    def _draw_overlay(self) -> ImageArray | None:
        from scenelogic.rendering.overlay import draw_objects, get_base_image

        image, scene = get_base_image(self, self.picture)
        return None if image is None else draw_objects(image, scene)


def _get_scene_fields(scene: Scene) -> dict[str, Any]:
    return {spec.name: getattr(scene, spec.name) for spec in fields(Scene)}
