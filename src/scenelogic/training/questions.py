"""Reads a parser's training questions from a CLEVR question file or from JSON Lines."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scenelogic.answering.learning import QuestionExample, check_example, merge_vocabularies
from scenelogic.errors import InputError, prefix_errors, quote_text
from scenelogic.formats.clevr import ClevrScene, read_clevr_questions, read_clevr_scenes
from scenelogic.formats.records import iter_json_lines
from scenelogic.formats.scenes import read_scene
from scenelogic.language.clevr import convert_to_tree
from scenelogic.scene import Scene, Vocabulary

_MAX_BYTES = 2**31


class _Record(BaseModel):
    image: str
    question: str
    answer: Any
    program: Any = None


def read_examples(questions: Path, scenes: Path | None) -> tuple[list[QuestionExample], Vocabulary]:
    """Each question's image is a name in `scenes` or, if that is None, a scene file relative to `questions`."""
    is_clevr = questions.suffix.lower() == ".json"
    entries = list(_read_clevr_records(questions) if is_clevr else iter_json_lines(questions, _Record, _MAX_BYTES))
    if not entries:
        raise InputError(f"{questions} holds no questions")
    if is_clevr and scenes is None:
        raise InputError(f"{questions} is a CLEVR question file, so it needs --scenes: a CLEVR file or directory")
    scenes_by_name = None if scenes is None else _index_clevr_scenes(scenes)

    @cache
    def load_scene(image: str) -> Scene:
        if scenes_by_name is None:
            if Path(image).suffix.lower() != ".json":
                raise InputError(
                    f"{quote_text(image)} is not a .json scene file: `scenelogic see IMAGE --json` makes one"
                )
            return read_scene(questions.parent / image)
        if image not in scenes_by_name:
            raise InputError(f"{scenes} has no scene for {quote_text(image)}")
        return scenes_by_name[image].to_scene()

    examples: list[QuestionExample] = []
    validated: set[Vocabulary] = set()
    for origin, record in entries:
        with prefix_errors(origin):
            scene, answer = load_scene(record.image), _normalize_answer(record.answer)
            program = None if record.program is None else convert_to_tree(record.program)
            examples.append(QuestionExample(record.question, scene, answer, program))
            if scene.vocabulary not in validated:
                merge_vocabularies([examples[0], examples[-1]])
                validated.add(scene.vocabulary)
    vocabulary = merge_vocabularies(examples)
    for (origin, _), example in zip(entries, examples, strict=True):
        with prefix_errors(origin):
            check_example(example, vocabulary)
    return examples, vocabulary


def _read_clevr_records(path: Path) -> Iterator[tuple[str, _Record]]:
    for number, item in enumerate(read_clevr_questions(path), 1):
        image, answer = item.image_filename, item.answer_text
        record = _Record(image=image, question=item.question, answer=answer, program=item.program)
        yield f"{path}, question {number}", record


def _index_clevr_scenes(path: Path) -> dict[str, ClevrScene]:
    directory = path / "scenes" if (path / "scenes").is_dir() else path
    paths = sorted(directory.glob("[!.]*.json")) if path.is_dir() else [path]
    return {scene.image_filename: scene for file in paths for scene in read_clevr_scenes(file)}


def _normalize_answer(answer: Any) -> str:
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    if not isinstance(answer, int | str):
        raise InputError("it needs an answer: text, a whole number, true or false")
    return str(answer).strip().lower()
