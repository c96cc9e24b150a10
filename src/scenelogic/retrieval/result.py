"""The result of `find`."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.language import CALLS, Node, execute
from scenelogic.scene import Scene, Vocabulary
from scenelogic.scene.result import Result, Status

_MAX_DRAWN_MATCHES = 24


class Match(NamedTuple):
    image: str
    confidence: float

    def to_json(self) -> dict[str, Any]:
        return {"status": "ok", "reason": None, "image": self.image, "confidence": self.confidence}


@dataclass(frozen=True)
class SearchResult(Result):
    """The matches, by descending confidence. `status` is "ok", "no_match", "cannot_tell" or "not_understood".

    `notes` report spelling corrections and skipped files. `unchecked` lists the parts of the description that photos
    were matched to by embedding similarity alone. `look` loads a match's image, and its scene if it has one.
    """

    description: str
    status: Status | Literal["no_match"]
    reason: str | None
    matches: tuple[Match, ...] = ()
    searched: int = 0
    programs: Mapping[Vocabulary, Node] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
    look: Callable[[str], tuple[Scene | None, ImageArray | None]] | None = field(
        default=None, repr=False, compare=False
    )
    unlisted: int = field(default=0, repr=False)
    unchecked: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Match]:
        return iter(self.matches)

    def __len__(self) -> int:
        return len(self.matches)

    def best(self, limit: int | None) -> SearchResult:
        """Return a copy that lists only the first `limit` matches. `headline` still counts all of them."""
        listed = self.matches[:limit]
        return replace(self, matches=listed, unlisted=self.unlisted + len(self.matches) - len(listed))

    @property
    def program(self) -> str | None:
        return "\n".join(dict.fromkeys(map(CALLS.write, self.programs.values()))) or None

    @property
    def headline(self) -> str:
        return self.reason or f"Found {len(self.matches) + self.unlisted:,} among {self.searched:,}"

    def __str__(self) -> str:
        return "\n".join(f"{confidence:.2f}  {image}" for image, confidence in self.matches) or self.headline

    def to_json_lines(self) -> str:
        # One call is twice as fast as one for each row. The separator cannot occur in a name, as quotes are escaped.
        unchecked = {"unchecked": self.unchecked} if self.unchecked else {}
        return json.dumps([match.to_json() | unchecked for match in self.matches])[1:-1].replace(
            '}, {"status"', '}\n{"status"'
        )

    def contact_sheet(self) -> ImageArray:
        """Return a grid of the best matches, with the matching objects highlighted."""
        from scenelogic.rendering.sheet import draw_contact_sheet

        drawn = [(f"{confidence:.2f}  {Path(path).name}", image) for (path, confidence), image in self.drawn()]
        if not drawn:
            raise InputError("there is no match to draw")
        return draw_contact_sheet(drawn)

    def to_html(self) -> str:
        from scenelogic.rendering.report import Panel, render_report

        panels = [Panel(path, f"{confidence:.2f}", image) for (path, confidence), image in self.drawn()]
        notes = self.notes + (f"the best {len(panels)} are shown",) * (len(self.matches) + self.unlisted > len(panels))
        return render_report(self.description, self.headline, notes, self.program, panels)

    def drawn(self) -> Iterator[tuple[Match, ImageArray | None]]:
        from scenelogic.rendering.overlay import draw_objects, get_base_image

        for match in self.matches[:_MAX_DRAWN_MATCHES]:
            assert self.look is not None
            try:
                scene, image = self.look(match.image)
            except InputError:  # deleted since the search
                yield match, None
                continue
            if scene is None:
                yield match, image
                continue
            program = self.programs.get(scene.vocabulary)
            object_ids = execute(program, scene).steps[-1].objects if program else ()
            image, scene = get_base_image(scene, image)
            yield match, None if image is None else draw_objects(image, scene, object_ids, 480) if object_ids else image
