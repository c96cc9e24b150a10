"""The HTTP routes of the pages. Every route that changes a page responds with the page's new state."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.web.archives import format_size, write_archive
from scenelogic.web.forms import CodeField, Field, UploadField
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.page_state import Job, PageState
from scenelogic.web.pages import PAGES
from scenelogic.web.uploads import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES, Upload, convert_upload, store_upload
from scenelogic.web.visitors import MAX_VISITOR_BYTES, Visitor, VisitorRegistry
from scenelogic.web.workers import JobFailedError, JobStoppedError

_MAX_VALUE_BYTES = 4 * 2**20
_POLL_TIMEOUT_SECONDS = 20
_TOKEN_BYTES = 32
# A form or a simple request from another origin cannot set this header, which prevents request forgery.
_REQUIRED_HEADER = "x-requested-with"
_PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; frame-ancestors 'self'"
)
# Uploaded and generated files can run no script and load nothing.
_FILE_POLICY = "sandbox allow-same-origin; default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'"

_TEMPLATES = Environment(loader=PackageLoader("scenelogic.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.filters["class_name"] = lambda value: type(value).__name__


def _get_cookie_name(request: Request) -> str:
    # Cookies are shared between the ports of a host.
    return f"scenelogic-{request.scope['server'][1]}"


def _get_visitor(request: Request) -> Visitor:
    registry: VisitorRegistry = request.app.state.visitors
    token, is_change = request.cookies.get(_get_cookie_name(request), ""), request.method not in ("GET", "HEAD")
    if is_change and (len(token) < _TOKEN_BYTES or _REQUIRED_HEADER not in request.headers):
        raise HTTPException(403, "This app needs its cookie: allow cookies, and reload the page.")
    try:
        return registry.get_visitor(token, register=is_change)
    except InputError as error:
        raise HTTPException(503, f"Error: {error}") from None


def _get_item[K, V](items: dict[K, V], key: K) -> V:
    if key not in items:
        raise HTTPException(404)
    return items[key]


def _get_state(request: Request) -> PageState:
    return _get_visitor(request).get_state(_get_item(PAGES, request.path_params["page"]))


def _get_field(request: Request, state: PageState) -> Field:
    return _get_item(state.page.fields, request.path_params["name"])


def _serialize_value(state: PageState, name: str) -> Any:
    if not isinstance(value := state.values[name], Upload):
        return value
    url, key = f"/api/{state.page.name}/uploads/{name}", sha256(bytes(value.path)).hexdigest()[:16]
    return {"summary": value.summary, "url": url, "previewUrl": value.preview and f"{url}/preview?key={key}"}


def _serialize_job(state: PageState, job: Job | None) -> dict[str, Any] | None:
    if job is None:
        return None
    common = {"id": job.context.directory.name, "dependencies": sorted(job.dependencies)}
    if job.output is None:
        progress = {"message": job.progress.message, "imageUrl": job.progress.image_url}
        return common | {"progress": progress, "seconds": time.monotonic() - job.start_time}
    template = _TEMPLATES.get_template("result.html.jinja")
    html = template.render(view=job.output.value, downloads=job.output.downloads, translator=job.context.translator)
    return common | {"html": html, "errorSpan": state.get_error_span(job)}


def _respond_with_state(state: PageState) -> Response:
    content = {
        "version": state.version,
        "values": {name: _serialize_value(state, name) for name in state.values},
        "editedNames": sorted(state.edited_names),
        "uploadErrors": state.upload_errors,
        "jobs": [_serialize_job(state, state.jobs.get(section)) for section in state.page.sections],
    }
    return Response(json.dumps(content), media_type="application/json", headers=_PRIVATE_HEADERS)


def _respond_with_file(path: Path, name: str | None = None) -> Response:
    if not path.is_file():
        raise HTTPException(404)
    return FileResponse(path, filename=name, headers={**_PRIVATE_HEADERS, "Content-Security-Policy": _FILE_POLICY})


async def _show_page(request: Request) -> Response:
    html = _TEMPLATES.get_template("page.html.jinja").render(
        page=_get_item(PAGES, request.path_params.get("page", next(iter(PAGES)))),
        pages=PAGES.values(),
        max_upload_bytes=MAX_UPLOAD_BYTES,
        max_upload_files=MAX_UPLOAD_FILES,
    )
    response = HTMLResponse(html, headers={**_PRIVATE_HEADERS, "Content-Security-Policy": _PAGE_POLICY})
    if len(request.cookies.get(_get_cookie_name(request), "")) < _TOKEN_BYTES:
        response.set_cookie(_get_cookie_name(request), secrets.token_urlsafe(_TOKEN_BYTES), httponly=True)
    return response


async def _read_state(request: Request) -> Response:
    """Respond with the page's state, once its version differs from the query parameter `version`."""
    state = _get_state(request)
    if request.query_params.get("version") == str(state.version):
        with suppress(TimeoutError):
            await asyncio.wait_for(state.changed.wait(), _POLL_TIMEOUT_SECONDS)
    return _respond_with_state(state)


async def _reset_page(request: Request) -> Response:
    (state := _get_state(request)).reset()
    return _respond_with_state(state)


async def _write_value(request: Request) -> Response:
    state = _get_state(request)
    field = _get_field(request, state)
    try:
        value = msgspec.json.decode(await request.body(), type=type(field.default))
    except ValueError as error:
        raise HTTPException(400, f"“{field.label}” has an invalid value: {error}") from None
    state.edit_value(field.name, value)
    return _respond_with_state(state)


async def _receive_upload(request: Request) -> Response:
    visitor, state = _get_visitor(request), _get_state(request)
    if not isinstance(field := _get_field(request, state), UploadField):
        raise HTTPException(404)
    async with visitor.upload_lock:
        with visitor.pin_paths(directory := visitor.allocate_directory()):
            try:
                state.edit_value(field.name, await _store_request(request, field, visitor, directory))
            except InputError as error:
                state.reject_upload(field.name, MessageTranslator().translate_error(str(error)))
            except ClientDisconnect:
                state.reject_upload(field.name, "the upload was interrupted")
    return _respond_with_state(state)


async def _store_request(request: Request, field: Field, visitor: Visitor, directory: Path) -> Upload:
    max_bytes = min(MAX_UPLOAD_BYTES, await asyncio.to_thread(visitor.count_free_bytes))
    with translate_os_errors("store", "the upload"):
        directory.mkdir(parents=True)
        with TemporaryFile(dir=directory) as body:
            async for chunk in request.stream():
                if body.tell() + len(chunk) > max_bytes:
                    limit = format_size(MAX_VISITOR_BYTES)
                    raise InputError(f"your files would exceed the limit of {limit}: use “Clear page” to delete some")
                body.write(chunk)
            body.seek(0)
            return await asyncio.to_thread(store_upload, field, body, directory, max_bytes)


def _get_upload(request: Request) -> Upload:
    if not isinstance(upload := _get_item(_get_state(request).values, request.path_params["name"]), Upload):
        raise HTTPException(404)
    return upload


async def _transfer_upload(request: Request) -> Response:
    """Give an uploaded file to the field that the query parameters `page` and `field` name."""
    visitor, upload = _get_visitor(request), _get_upload(request)
    target = visitor.get_state(_get_item(PAGES, request.query_params.get("page", "")))
    field = _get_item(target.page.fields, request.query_params.get("field", ""))
    if upload.path.is_dir() or not isinstance(field, UploadField | CodeField):
        raise HTTPException(404)
    with visitor.pin_paths(upload.path):
        try:
            target.edit_value(field.name, await asyncio.to_thread(convert_upload, upload, field))
        except InputError as error:
            raise HTTPException(400, f"Error: {MessageTranslator().translate_error(str(error))}") from None
    return _respond_with_state(_get_state(request))


async def _send_upload(request: Request) -> Response:
    if not (path := _get_upload(request).path).is_dir():
        return _respond_with_file(path, path.name)
    # An upload is immutable, so its archive is written once. The leading dot keeps it out of later listings.
    if not (archive := path / ".download.zip").exists():
        await asyncio.to_thread(write_archive, path, archive)
    return _respond_with_file(archive, f"{path.name}.zip")


async def _send_preview(request: Request) -> Response:
    preview = _get_upload(request).preview or b""
    media_type = "image/png" if preview.startswith(b"\x89PNG") else "image/jpeg"
    return Response(preview, media_type=media_type, headers=_PRIVATE_HEADERS)


async def _start_action(request: Request) -> Response:
    state = _get_state(request)
    _, action = _get_item(state.page.actions, request.path_params["name"])
    state.start_action(action.name, request.query_params.get("argument", "") if "argument" in action.parameters else "")
    return _respond_with_state(state)


async def _load_example(request: Request) -> Response:
    state = _get_state(request)
    state.load_example(_get_item(dict(enumerate(state.page.examples)), request.path_params["index"]))
    return _respond_with_state(state)


async def _stop_job(request: Request) -> Response:
    state = _get_state(request)
    state.stop_job(_get_item(dict(enumerate(state.page.sections)), request.path_params["index"]))
    return _respond_with_state(state)


async def _send_result_file(request: Request) -> Response:
    """Send a file of one of the visitor's own current results. The URL is a key, and is never used as a path."""
    url = request.scope["raw_path"].decode("latin-1")
    for state in [*_get_visitor(request).pages.values()]:
        with suppress(JobStoppedError):
            try:
                if path := await state.find_file(url):
                    return _respond_with_file(path)
            except JobFailedError as error:
                return PlainTextResponse(f"Error: {MessageTranslator().translate_error(error.message)}", 500)
    raise HTTPException(404, "This file belongs to a result that is no longer shown.")


def _make_route(method: str, path: str, handler: Callable[[Request], Awaitable[Response]], limit: int = 0) -> Route:
    return Route(path, handler, methods=[method], max_body_size=limit or _MAX_VALUE_BYTES)


ROUTES = [
    _make_route("GET", "/", _show_page),
    _make_route("GET", "/{page}", _show_page),
    _make_route("GET", "/files/{path:path}", _send_result_file),
    _make_route("GET", "/api/{page}/state", _read_state),
    _make_route("DELETE", "/api/{page}/state", _reset_page),
    _make_route("PUT", "/api/{page}/values/{name}", _write_value),
    _make_route("PUT", "/api/{page}/uploads/{name}", _receive_upload, MAX_UPLOAD_BYTES),
    _make_route("GET", "/api/{page}/uploads/{name}", _send_upload),
    _make_route("GET", "/api/{page}/uploads/{name}/preview", _send_preview),
    _make_route("POST", "/api/{page}/uploads/{name}/transfers", _transfer_upload),
    _make_route("POST", "/api/{page}/actions/{name}", _start_action),
    _make_route("POST", "/api/{page}/examples/{index:int}", _load_example),
    _make_route("DELETE", "/api/{page}/jobs/{index:int}", _stop_job),
]
