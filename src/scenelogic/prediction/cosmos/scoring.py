"""Pixel errors of a network's single steps."""

from collections.abc import Iterable, Sequence

import numpy as np

from scenelogic.formats.episodes import Episode, Frames
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.scoring import PredictionErrors, compute_mse

# In units of `SpriteModel.price`, which is a twentieth of the squared error of a missing object.
_WRONG_FRAME_THRESHOLD = 5


def count_wrong_frames(model: WorldModel, predicted: Frames, true: Frames, baselines: Iterable[float]) -> int:
    """Count the `predicted` frames whose error exceeds their entry in `baselines`, a reconstruction error."""
    tolerance = _WRONG_FRAME_THRESHOLD * model.blueprint.price / true[0].size
    frames = zip(predicted, true, baselines, strict=True)
    return sum(compute_mse(frame, true_frame) > baseline + tolerance for frame, true_frame, baseline in frames)


def compute_step_errors(model: WorldModel, episodes: Sequence[Episode]) -> PredictionErrors:
    """Score single steps, parsing every frame anew. Steps whose action is unknown to `model` are skipped."""
    totals, steps, wrong_steps = np.zeros(3), 0, 0
    for episode in episodes:
        assert episode.next_obs is not None
        known = np.isin(episode.action, model.blueprint.actions)
        if known.any():
            before, after = episode.obs[known], episode.next_obs[known]
            objects = model.objects([model.read(frame) for frame in before])
            cells = model.roll_out(objects, model.indices(episode.action[known, None]))[:, 0]
            background = model.cutouts.inpaint_background(before[0]) if model.cutouts else None
            predicted, redrawn = (model.draw(state, background) for state in (objects.at(cells), objects))
            pairs = (predicted, after), (before, after), (redrawn, before)
            totals += len(before) * np.array([compute_mse(*pair) for pair in pairs])
            steps += len(before)
            wrong_steps += count_wrong_frames(model, predicted, after, map(compute_mse, redrawn, before, strict=True))
    predicted_mse, still_mse, redrawn_mse = (totals / max(steps, 1)).tolist()
    return PredictionErrors(predicted_mse, still_mse, redrawn_mse, steps, wrong_steps)
