"""The Gradio app that serves `client_endpoints` to gradio_client. It has no page."""

import html
import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr
from fastapi import FastAPI
from gradio.utils import get_upload_folder, is_in_or_equal

from scenelogic.web import client_endpoints as endpoints
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.pages.plan import WORLDS
from scenelogic.web.runner import JobRunner
from scenelogic.web.visitors import EXPIRY_SECONDS
from scenelogic.web.workers import JobFailedError, JobStoppedError

MAX_FILE_BYTES = 30 * 2**20

_MAX_QUEUE_SIZE, _MAX_CONCURRENT_CALLS = 64, 4


def build_client_api(runner: JobRunner, directory: Path) -> FastAPI:
    """Return the app, whose jobs write under `directory`."""

    def add_endpoint(name: str, function: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        _, *parameters = inspect.signature(function).parameters.values()

        def call_endpoint(*values: Any) -> Any:
            arguments = {
                parameter.name: _convert_argument(parameter.name, component, value)
                for parameter, component, value in zip(parameters, inputs, values, strict=True)
            }
            return _run_endpoint(runner, directory, function, arguments)

        # Gradio takes the names of an endpoint's parameters from its signature.
        call_endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gr.Button().click(call_endpoint, list(inputs), list(outputs), api_name=name)

    directory.mkdir(parents=True, exist_ok=True)
    text, image, kinds = gr.Textbox, gr.Image, list(endpoints.DRAWING_KINDS)
    with gr.Blocks(analytics_enabled=False, delete_cache=(EXPIRY_SECONDS // 2, EXPIRY_SECONDS // 2)) as blocks:
        answer = [text(), image(format="jpeg"), gr.Number(precision=0), text()]
        add_endpoint("ask", endpoints.ask_question, [_make_file_input(image()), text()], answer)
        add_endpoint("find", endpoints.find_images, [text()], [text(), gr.Gallery(format="jpeg")])
        for name, function in (("check", endpoints.check_image), ("repair", endpoints.repair_image)):
            add_endpoint(name, function, [_make_file_input(image()), text()], [text(), image(format="png"), gr.HTML()])
        fit = [text(), image(format="png"), text(), gr.HTML()]
        add_endpoint(
            "invert",
            endpoints.invert_drawing,
            [_make_file_input(gr.ImageEditor()), gr.Radio(kinds, value=kinds[0])],
            fit,
        )
        drawing = [text(), image(format="png"), gr.HTML()]
        add_endpoint("draw", endpoints.draw_program, [text(), gr.Radio(kinds, value=kinds[0])], drawing)
        world = gr.Radio(WORLDS, value=WORLDS[0])
        add_endpoint("plan", endpoints.plan_task, [world, text()], [text(), image(format="png"), gr.HTML()])
    blocks.queue(max_size=_MAX_QUEUE_SIZE, default_concurrency_limit=_MAX_CONCURRENT_CALLS)
    settings: dict[str, Any] = dict.fromkeys(("ssr_mode", "mcp_server", "enable_monitoring", "run_history"), False)
    app: FastAPI = gr.mount_gradio_app(
        FastAPI(), blocks, "/", max_file_size=MAX_FILE_BYTES, show_error=False, **settings
    )
    return app


def _make_file_input(component: gr.Image | gr.ImageEditor) -> Any:
    """Return `component`, which now passes its file on undecoded, to be read as the command line would read it."""

    def get_path(payload: Any) -> Any:
        file = getattr(payload, "composite", payload)
        return file and file.path

    # A subclass would make Gradio write a stub file into this package.
    component.preprocess = get_path  # type: ignore[method-assign]
    return component


def _convert_argument(name: str, component: Any, value: Any) -> Any:
    if isinstance(component, gr.Textbox):
        return value or ""
    if not value:
        raise _make_error(f"`{name}` is missing")
    if isinstance(component, gr.Radio):
        return value
    # Gradio checks a path only if the request marks it as a file's.
    if not is_in_or_equal(value, get_upload_folder()):
        raise _make_error(f"`{name}` must be an uploaded image")
    return Path(value)


def _run_endpoint(runner: JobRunner, directory: Path, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    uploads = [value.parent for value in arguments.values() if isinstance(value, Path)]
    user_text = "\n".join(value for value in arguments.values() if isinstance(value, str))
    with TemporaryDirectory(dir=directory) as temporary:
        translator = MessageTranslator(directories=uploads, user_text=user_text)
        context = runner.make_context(Path(temporary), directory / "cache", translator)
        context = replace(context, is_interactive=function is endpoints.ask_question)
        try:
            output = runner.run_job(function, arguments, context, temporary, lambda update: None, threading.Event())
        except JobFailedError as error:
            raise _make_error(context.translator.translate_error(error.message)) from None
        except JobStoppedError:
            raise _make_error("the server is shutting down") from None
    headline, *others = output.value
    return context.translator.remove_paths(headline), *others


def _make_error(message: str) -> gr.Error:
    # Gradio treats this message as HTML.
    return gr.Error(html.escape(message), print_exception=False)
