"""The decorator and the options that the commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import scenelogic
from scenelogic.cli.output import print_result, report_errors

# The alias is evaluated lazily, so annotating a command with it does not import the API.
type Options = scenelogic.Options
type _Command = Callable[..., object]

_DEVICE_HELP = "cpu, cuda or mps. The default is the fastest one available."
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Device = Annotated[str | None, typer.Option(help=_DEVICE_HELP)]
Report = Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page that shows the steps.")]
Seed = Annotated[int, typer.Option(min=0, help="The random seed. The same seed gives the same result.")]


class _OptionSpec(NamedTuple):
    type: Any
    help: str
    metavar: str | None = None
    default: Any = None
    min: int | None = None


# The fields of `Options`, in the order of `--help`.
_SPECS = {
    "perceiver": _OptionSpec(str, "auto, tabletop or photo.", default="auto"),
    "weights": _OptionSpec(Path, "A scene parser from `train tabletop`, instead of the shipped one."),
    "detector": _OptionSpec(str, "The transformers detector for photos.", "MODEL"),
    "annotations": _OptionSpec(Path, "Read the photo's objects from this file.", "COCO.json"),
    "cache": _OptionSpec(bool, "Cache the models' outputs for later runs.", default=True),
    "parser": _OptionSpec(Path, "A parser from `train parser`, instead of the grammar."),
    "concepts": _OptionSpec(Path, "Attributes from `teach`."),
    "labeller": _OptionSpec(str, "Evaluates what the scene lacks: local, chat, none, or a model's name.", "MODEL"),
    "embedder": _OptionSpec(str, "The SigLIP model that locates any noun.", "MODEL"),
    "chat": _OptionSpec(str, "Writes programs for questions that the parser rejects.", "MODEL"),
    "server": _OptionSpec(str, "The OpenAI-compatible server of --chat.", "URL"),
    "chat_log": _OptionSpec(Path, "Log each call of --chat.", "LOG.jsonl"),
    "max_tokens": _OptionSpec(int, "A fixed limit on each reply of --chat. By default it grows as needed.", min=1),
    "planner": _OptionSpec(str, "symbolic, or chat for GraPE's planner on the model of --chat.", default="symbolic"),
    "generator": _OptionSpec(str, "builtin (tabletops), a diffusers pipeline, or the server's model.", "MODEL"),
    "editor": _OptionSpec(str, "builtin, a PixEdit file, a diffusers pipeline, or the server's model.", "MODEL"),
    "image_server": _OptionSpec(str, "A server with OpenAI's image routes.", "URL"),
    "steps": _OptionSpec(int, "Denoising steps. The default is the model's own.", min=1),
    "size": _OptionSpec(int, "The model's working resolution: the side in pixels.", min=1),
    "guidance": _OptionSpec(float, "The guidance scale. The default is the model's own.", min=0),
    "segmenter": _OptionSpec(str, "The SAM or SAM 2 checkpoint of the built-in editor.", "MODEL"),
    "device": _OptionSpec(str, _DEVICE_HELP),
}
MODEL_FIELDS = tuple(_SPECS)
PERCEPTION_FIELDS = ("perceiver", "weights", "detector", "annotations", "cache")
GENERATOR_FIELDS = ("generator", "image_server", "steps", "size", "guidance")


def wrap_command(
    *names: str, group: typer.Typer | None = None, **overrides: dict[str, Any]
) -> Callable[[_Command], _Command]:
    """Return a decorator that converts a command's expected errors to one line and an exit status.

    The fields of `Options` in `names` and `overrides` become command-line options, which the command receives as
    `options`. Each override replaces parts of an `_OptionSpec`. A command that is annotated to return a result also
    gets `--json`, and its result is printed. With `group`, a function `run_NAME` is registered there as NAME.
    """
    # Every command that takes a chat model offers its token limit.
    fields = {*names, *overrides, *["max_tokens"] * ("server" in names)}
    specs = {name: spec._replace(**overrides.get(name, {})) for name, spec in _SPECS.items() if name in fields}

    def decorate(function: _Command) -> _Command:
        signature = inspect.signature(function)
        has_result = signature.return_annotation is not None

        @wraps(function)
        def run_command(**kwargs: Any) -> None:
            as_json = kwargs.pop("as_json") if has_result else kwargs.get("as_json", False)
            with report_errors(as_json):
                if specs:
                    kwargs["options"] = scenelogic.Options(**{name: kwargs.pop(name) for name in specs})
                result = function(**kwargs)
                if has_result:
                    print_result(result, as_json)

        parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "options"]
        keyword = inspect.Parameter.KEYWORD_ONLY
        if has_result:
            parameters.append(inspect.Parameter("as_json", keyword, default=False, annotation=Json))
        for name, spec in specs.items():
            option = typer.Option(help=spec.help, metavar=spec.metavar, min=spec.min)
            annotation: Any = Annotated[spec.type | None, option]
            parameters.append(inspect.Parameter(name, keyword, default=spec.default, annotation=annotation))
        # typer reads these two attributes.
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return group.command(function.__name__.removeprefix("run_"))(run_command) if group else run_command

    return decorate
