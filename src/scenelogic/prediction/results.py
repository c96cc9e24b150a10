"""The results of predicting and planning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.episodes import Episode, LazyEpisodes
from scenelogic.prediction.predictor import MAX_ERROR_RATIO, Model, SearchOutcome, WorldState, make_comparison
from scenelogic.prediction.scoring import compute_mse, tile_frames
from scenelogic.rendering.report import Panel, render_report
from scenelogic.scene.result import Result, Status

_REPORT_EPISODES = 4


@dataclass(frozen=True, eq=False)
class Prediction(Result):
    """`episodes` holds the predicted frames, rendered on access. `starts` are the last given states.

    `unexplained` names the episodes whose start the model cannot reconstruct. Only `errors` and `warning` depend
    on the later frames, which `truth` may hold.
    """

    model: Model
    given: Sequence[Episode] = field(repr=False)
    truth: Sequence[Episode] = field(repr=False)
    starts: tuple[WorldState, ...] = field(repr=False)
    episodes: LazyEpisodes = field(repr=False)
    unexplained: tuple[str, ...] = ()

    def get_state(self, episode: int, steps: int | None = None) -> WorldState:
        """Return the state after the first `steps` actions of `episode`, or after all of them."""
        given = self.given[episode]
        if len(given.action[:steps]) < (first := len(given.obs) - 1):
            frame_count = len(given.action[:steps]) + 1
            return self.model.observe(given.obs[:frame_count], given.action[: frame_count - 1].tolist()).state
        return self.starts[episode].after(*given.action[first:steps].tolist())

    @cached_property
    def _score(self) -> tuple[tuple[float, float] | None, str | None]:
        errors, weights = [], []
        try:
            for index, true in enumerate(self.truth):
                given = self.given[index]
                later = slice(len(given.obs) - 1, None)
                if true.next_obs is not None and len(frames := true.next_obs[later]):
                    if np.ptp(frames) == 0:
                        raise InputError(f"the later frames of episode {quote_text(given.name)} are blank")
                    predicted = self.episodes[index].next_obs
                    assert predicted is not None
                    errors.append([compute_mse(predicted[later], frames), compute_mse(given.obs[-1:], frames)])
                    weights.append(len(frames))
        except InputError as error:
            return None, f"the predictions were not scored: {error}"
        if not errors:
            return None, None
        mse, baseline = np.average(errors, axis=0, weights=weights).tolist()
        warning = "the predictions are far from the file's later frames, which may follow other rules than the model's"
        return (mse, baseline), warning if mse > MAX_ERROR_RATIO * baseline else None

    @property
    def errors(self) -> tuple[float, float] | None:
        """The mean squared error and that of repeating the last given frame, or None without true frames."""
        return self._score[0]

    @property
    def warning(self) -> str | None:
        """A message if the later frames could not be scored, or disagree with the predictions."""
        return self._score[1]

    @property
    def status(self) -> Status:
        return "unsure" if self.reason else "ok"

    @property
    def reason(self) -> str | None:
        if self.model.reason:
            return f"the model is poor: {self.model.reason}"
        if any(len(given.obs) + (given.previous is not None) < self.model.history_length for given in self.given):
            return "one frame does not show velocities, so objects start at rest: pass --given 2"
        if self.unexplained:
            names = ", ".join(self.unexplained[:8]) + ", ..." * (len(self.unexplained) > 8)
            return f"the model cannot draw all that is in the given frames of these episodes: {names}"
        return None

    def to_json(self) -> dict[str, Any]:
        metrics = dict(zip(("mse", "first_frame_mse"), self.errors or (None, None), strict=True))
        counts = {"episodes": len(self.starts), "unexplained": list(self.unexplained)}
        return {"status": self.status, "reason": self.reason, "warning": self.warning, **counts, **metrics}

    @property
    def headline(self) -> str:
        count = max(len(given.obs) for given in self.given)
        source, still = ("first frames", "first") if count == 1 else (f"first {count} frames", "last given")
        error = (
            f". Error: {self.errors[0]:.2g} (repeating the {still} frame: {self.errors[1]:.2g})" if self.errors else ""
        )
        return f"Predicted {len(self.starts):,} episodes from their {source}{error}"

    @property
    def _notes(self) -> list[str]:
        return [note for note in (self.reason, self.warning) if note]

    def __str__(self) -> str:
        return "\nNote: ".join([self.headline, *self._notes])

    def to_html(self) -> str:
        shown = self.truth if self.errors else self.given
        sections = [
            make_comparison(start, shown[row], len(self.given[row].obs))
            for row, start in enumerate(self.starts[:_REPORT_EPISODES])
            if len(self.given[row].obs) <= len(self.given[row].action)
        ]
        return render_report("Predicted frames", self.headline, self._notes, None, [], None, sections)


@dataclass(frozen=True, eq=False)
class Plan(Result):
    """`status` is "ok", "unsure", "unreachable" (in the model) or "gave_up". `actions` is None without a plan.

    An "unsure" result has a plan, which `reason` says may not work.
    """

    route: SearchOutcome
    start: WorldState = field(repr=False)
    goal: WorldState | str = field(repr=False)
    reason: str | None = None

    @property
    def status(self) -> Status:
        return "unsure" if self.route.status == "ok" and self.reason else self.route.status

    @property
    def actions(self) -> tuple[int, ...] | None:
        return self.route.actions if self.route.status == "ok" else None

    def to_json(self) -> dict[str, Any]:
        plan = None if self.actions is None else list(self.actions)
        return {"status": self.status, "reason": self.reason, "plan": plan, "states": self.route.states}

    def __str__(self) -> str:
        if self.actions is None:
            return f"No plan: {self.reason}"
        plan = f"Actions: {' '.join(map(str, self.actions))}" if self.actions else "The start is already the goal"
        return plan + f"\nUnsure: {self.reason}" * bool(self.reason)

    def to_html(self) -> str:
        panels = [Panel("start", "", tile_frames(self.start.picture[None]))]
        for index, frame in enumerate(self.start.render_rollout(self.actions) if self.actions else ()):
            panels.append(Panel(f"action {self.route.actions[index]}", f"Step {index + 1}", tile_frames(frame[None])))
        if isinstance(self.goal, str):
            return render_report(f"A plan for: {self.goal}", str(self), [], None, panels)
        panels.append(Panel("goal", "", tile_frames(self.goal.picture[None])))
        return render_report("A plan to the goal frame", str(self), [], None, panels)
