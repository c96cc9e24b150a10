"""Chooses the kind of model with the lowest held-out error, without training those that cannot have it."""

from collections.abc import Callable, Sequence
from functools import partial

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Episode
from scenelogic.prediction.motion.learning import learn_motion
from scenelogic.prediction.predictor import MAX_TRAINING_ERROR_RATE, Model
from scenelogic.prediction.rewriting.induction import SMALL_BUDGET
from scenelogic.prediction.rewriting.learning import GameLearner
from scenelogic.progress import Progress


def select_model(
    episodes: Sequence[Episode], learn_network: Callable[[], Model], seed: int, progress: Progress
) -> Model:
    """Return the best of rewrite rules, smooth motion and the network of `learn_network`. A verified one is preferred.

    Raises:
        CannotTellError: No kind fits the frames. The message has each one's cause.
    """
    models: list[Model] = []
    causes: dict[str, str] = {}

    def try_model(name: str, learn: Callable[[], Model]) -> Model | None:
        try:
            models.append(learn())
        except CannotTellError as error:
            causes[name] = str(error)
            return None
        return models[-1]

    def has_verified_model() -> bool:
        return any(model.status == "ok" for model in models)

    try:
        learner = GameLearner(episodes, seed, progress)
    except CannotTellError as error:
        learner, causes["rules"] = None, str(error)
    try_motion = partial(try_model, "smooth motion", partial(learn_motion, episodes, progress))
    if learner is None:
        try_motion()
        if not has_verified_model():
            try_model("the network", learn_network)
    else:
        # The network only moves objects, so it is wrong wherever one appears, vanishes or changes.
        is_conserving = learner.changing_step_rate <= MAX_TRAINING_ERROR_RATE
        # Where it may apply, it is tried before a long search for rules.
        rules = learner.fit_model(SMALL_BUDGET) if is_conserving else learner.fit_model()
        models.append(rules)
        if rules.is_random and not rules.game.tiles.is_noisy:
            return rules
        is_exact = not rules.reason and not rules.replay.mispredicted_steps and not rules.errors.wrong_steps
        # Poor rules may come from a grid that only approximates a perspective view, or smooth motion.
        if not is_exact and (is_conserving or (rules.reason and not rules.is_random)):
            try_model("the network", learn_network)
        if is_conserving and not has_verified_model():
            models.append(learner.fit_model())
        if not has_verified_model() and not rules.is_random:
            try_motion()
    if not models:
        listing = "; ".join(f"for {name}, {cause}" for name, cause in causes.items())
        raise CannotTellError(f"no kind of model fits these frames: {listing}")
    if len(models) > 1 and not has_verified_model():
        for model in models:
            progress(f"the model {model.kind!r} is poor: {model.reason}")
    return min(models, key=lambda model: (model.status != "ok", model.errors.mse))
