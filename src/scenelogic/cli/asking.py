"""`ask`: one question, several, a batch job, or an interactive prompt."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import scenelogic
from scenelogic.cli.command import PERCEPTION_FIELDS, Json, Options, Report, wrap_command
from scenelogic.cli.jobs import Ray, Rows, get_job_source, run_job
from scenelogic.cli.output import check_outputs, print_progress, print_result, report_errors, write_text
from scenelogic.cli.seeing import IMAGE_HELP
from scenelogic.errors import InputError
from scenelogic.storage import FileKind

if TYPE_CHECKING:
    from scenelogic.answering import Answer
    from scenelogic.api import PerceivedScene


@wrap_command(*PERCEPTION_FIELDS, "parser", "concepts", "labeller", "embedder", "chat", "server", "chat_log", "device")
def run_ask(
    options: Options,
    image: Annotated[Path | None, Argument(help=IMAGE_HELP)] = None,
    questions: Annotated[
        list[str] | None,
        Argument(metavar="[QUESTION]...", help="Questions in English. With none, they are read from a prompt."),
    ] = None,
    program: Annotated[str | None, Option(help="Run this program instead of a question.")] = None,
    batch: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Lines with `image` and `question`.")] = None,
    output: Rows = None,
    draw: Annotated[Path | None, Option(metavar="OUT.png", help="Draw each step on the image.")] = None,
    report: Report = None,
    as_json: Json = False,
    ray: Ray = None,
) -> None:
    """Answer questions about an image, and show the steps."""
    from scenelogic.answering.visualization import draw_steps, write_answers_page
    from scenelogic.api.asking import parse_query
    from scenelogic.api.seeing import perceive_scene
    from scenelogic.formats.pictures import write_picture

    check_outputs([(output, None), (draw, FileKind.IMAGE), (report, FileKind.REPORT)], [image, batch], options)
    questions = questions or []
    if source := get_job_source(image, batch, ray, draw=draw, report=report):
        from scenelogic.batch import ASK, Job

        if not batch and (len(questions) > 1 or not (questions or program)):
            raise InputError('a directory takes one question: scenelogic ask FOLDER "QUESTION". For more, use --batch')
        run_job(Job(ASK, source, options, {"question": next(iter(questions), None), "program": program}), output, ray)
    if image is None:
        raise InputError('give an image and a question: scenelogic ask IMAGE "QUESTION"')
    if output:
        raise InputError("--output is for a directory or --batch; one answer goes to standard output")
    if len(questions) > 1 and all(len(question.split()) <= 1 for question in questions):
        raise InputError(f'put the question in quotes: scenelogic ask {image} "{" ".join(questions)}"')
    requests: list[str | None] = [*questions] or [None] * (program is not None)
    for question in requests:
        parse_query(question, program)
    scene = perceive_scene(image, options)
    answers: list[Answer] = []
    pending = (scenelogic.ask(scene, question, options, program=program) for question in requests)
    for answer in pending if requests else _answer_interactively(scene, options, as_json):
        if len(requests) > 1 and not as_json:
            print(f"{'\n' * bool(answers)}> {answer.question}")
        print_result(answer, as_json)
        answers.append(answer)
    if not answers and not sys.stdin.isatty():
        raise InputError('give an image and a question: scenelogic ask IMAGE "QUESTION"')
    if draw and answers:
        write_picture(draw_steps(answers), draw)
    if report and answers:
        write_text(report, write_answers_page(answers))
    raise Exit(0 if all(answer.status == "ok" for answer in answers) else 1)


def _answer_interactively(scene: PerceivedScene, options: Options, as_json: bool) -> Iterator[Answer]:
    """Answer each line of standard input, until it ends or a line is "quit". An invalid line is only reported."""
    if is_terminal := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` line editing and history)
        print_progress(f'Saw {scene.headline}. Type a question or a program, or "quit".')
    with suppress(EOFError, KeyboardInterrupt):
        while (line := input("> " * is_terminal).strip()).lower() not in ("quit", "exit"):
            if not line:
                continue
            try:
                with report_errors(as_json):
                    answer = scenelogic.ask(scene, line, options)
            except Exit as failure:
                if failure.exit_code != InputError.exit_status:
                    raise
            else:
                yield answer
