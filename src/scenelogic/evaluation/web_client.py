"""Runs the actions of the web app's pages as one visitor, and measures the server's CPU time."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import psutil

from scenelogic.errors import ModelError
from scenelogic.evaluation.timing import COMMAND


@contextmanager
def serve_app() -> Iterator[WebClient]:
    """Yield a client whose server starts at its first request."""
    with ExitStack() as stack:
        yield WebClient(stack)


class WebClient:
    """`stack` stops the server."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._opener = stack, build_opener(HTTPCookieProcessor(), ProxyHandler({}))
        self._uploads: dict[str, Path] = {}

    def measure_action(self, action: tuple[str, str], fields: Mapping[str, str | Path], *, keep_uploads: bool) -> float:
        """Return the CPU seconds of the server and its workers to receive `fields` and run a (page, action).

        With `keep_uploads`, a path that the page already holds is not uploaded again.
        """
        page, name = action
        self._send_request("GET", page)
        start_seconds = self._get_cpu_seconds()
        for field, value in fields.items():
            if isinstance(value, str):
                self._send_request("PUT", f"api/{page}/values/{field}", json.dumps(value).encode())
            elif not keep_uploads or self._uploads.get(field) != value:
                self._send_request("PUT", f"api/{page}/uploads/{field}", _encode_upload(value))
                self._uploads[field] = value
        state = json.loads(self._send_request("POST", f"api/{page}/actions/{name}"))
        while any(job and "progress" in job for job in state["jobs"]):
            state = json.loads(self._send_request("GET", f"api/{page}/state?version={state['version']}"))
        errors = [match for job in state["jobs"] if job for match in re.findall('headline error">([^<]*)', job["html"])]
        if errors := [*state["uploadErrors"].values(), *errors]:
            raise ModelError(f"the web action {name} failed: {errors[0]}")
        return self._get_cpu_seconds() - start_seconds

    @cached_property
    def _server(self) -> tuple[psutil.Process, str]:
        server = self._stack.enter_context(subprocess.Popen([*COMMAND, "serve"], stdout=subprocess.PIPE, text=True))
        self._stack.callback(server.terminate)
        assert server.stdout is not None
        if not (address := re.search(r"http\S+", server.stdout.readline())):
            raise ModelError("the web app did not start")
        return psutil.Process(server.pid), address[0].rstrip("/")

    def _send_request(self, method: str, path: str, body: bytes | None = None) -> Any:
        request = Request(f"{self._server[1]}/{path}", body, {"X-Requested-With": "sweep"}, method=method)
        with self._opener.open(request) as response:
            return response.read()

    def _get_cpu_seconds(self) -> float:
        server, _ = self._server
        # The first four times are user and system, for the process and for its finished children.
        return float(sum(sum(process.cpu_times()[:4]) for process in (server, *server.children(recursive=True))))


def _encode_upload(path: Path) -> bytes:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    manifest = [(file.relative_to(path.parent).as_posix(), file.stat().st_size) for file in files]
    return json.dumps(manifest).encode() + b"\n" + b"".join(file.read_bytes() for file in files)
