"""`check --geneval`."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from scenelogic.api import Options
from scenelogic.api.checking import check_parsed_prompt
from scenelogic.api.executor import Executor, track_progress
from scenelogic.api.prefetch import prefetch_scenes, unwrap_scene
from scenelogic.batch.resume import Row
from scenelogic.checking.geneval import convert_geneval_truth, export_detections
from scenelogic.formats.geneval import GenEvalSample, make_result_row
from scenelogic.progress import Progress


def check_geneval(samples: list[GenEvalSample], options: Options, executor: Executor, progress: Progress) -> list[Row]:
    """Return the rows of GenEval's results file. An unreadable image raises an error instead of scoring 0."""
    return list(track_progress(executor(partial(_check_samples, options, Path.cwd()), samples), progress, len(samples)))


def _check_samples(options: Options, directory: Path, samples: Iterable[GenEvalSample]) -> Iterator[Row]:
    """Relative paths start at `directory`, since a remote worker has another working directory."""
    for sample, perceived in prefetch_scenes(samples, lambda sample: directory / sample.path, options):
        scene = unwrap_scene(perceived)
        result = check_parsed_prompt(
            scene, convert_geneval_truth(sample.truth, scene.vocabulary), options, geneval=True
        )
        yield make_result_row(sample, result.verdict, result.reason or "", export_detections(result.scene))
