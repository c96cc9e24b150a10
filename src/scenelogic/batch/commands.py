"""The batch forms of `see`, `ask` and `check`."""

from typing import Any

from scenelogic.api import Options, ask, check
from scenelogic.api.asking import parse_query
from scenelogic.api.seeing import extend_scene
from scenelogic.api.soft_tifa import score_soft_tifa
from scenelogic.batch.job import Command, JobImage, Request
from scenelogic.batch.resume import Row
from scenelogic.english.statements.parser import check_prompt
from scenelogic.formats.geneval2 import VqaList


class _AskRequest(Request):
    question: str | None = None
    program: Any = None

    @property
    def program_to_run(self) -> Any:
        return self.program if self.question is None else None

    def validate_text(self) -> None:
        parse_query(self.question, self.program_to_run)


class _SeeRequest(Request):
    things: tuple[str, ...] = ()


class _CheckRequest(Request):
    prompt: str
    vqa_list: VqaList | None = None

    def validate_text(self) -> None:
        check_prompt(self.prompt)


def _run_see(image: JobImage, request: _SeeRequest, options: Options) -> Row:
    return extend_scene(image.scene, request.things, options).to_json()


def _run_ask(image: JobImage, request: _AskRequest, options: Options) -> Row:
    answer = ask(image.scene, request.question, options, program=request.program_to_run)
    return {"question": answer.question, **answer.to_json()}


def _validate_question(question: str | None = None, program: str | None = None) -> None:
    if question is not None or program is not None:
        parse_query(question, program)


def _validate_prompt(prompt: str | None = None) -> None:
    if prompt is not None:
        check_prompt(prompt)


def _run_check(image: JobImage, request: _CheckRequest, options: Options) -> Row:
    row = {"prompt": request.prompt, **check(image.scene, request.prompt, options).to_json()}
    if request.vqa_list:
        row |= score_soft_tifa(image.scene, request.vqa_list, options).to_json()
    # `image` is relative to the batch file, which `compare` does not read.
    return row | {"image_path": str(image.path)}


SEE = Command("see", _SeeRequest, _run_see)
ASK = Command("ask", _AskRequest, _run_ask, ("answer",), validate_defaults=_validate_question)
CHECK = Command(
    "check", _CheckRequest, _run_check, ("verdict", "probability", "score"), validate_defaults=_validate_prompt
)
