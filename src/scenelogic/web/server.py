"""Starts the app: on loopback by default, with all visitors' files in a private temporary directory."""

import asyncio
import os
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from scenelogic.api import Options, factories
from scenelogic.errors import InputError
from scenelogic.web.client_api import build_client_api
from scenelogic.web.routes import ROUTES
from scenelogic.web.runner import JobRunner
from scenelogic.web.visitors import VisitorRegistry

# Gradio keeps a request in memory. This leaves room for a file of 30 MB in base 64.
MAX_CLIENT_REQUEST_BYTES = 45 * 2**20

_GRADIO_ENVIRONMENT = {"GRADIO_ALLOWED_PATHS": "", "GRADIO_ANALYTICS_ENABLED": "False"}
_DEFAULT_PORTS = range(7860, 7960)
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
_CLEANUP_INTERVAL_SECONDS, _WORKER_IDLE_SECONDS = 60, 600


@contextmanager
def serve_app(
    options: Options | None = None, *, host: str = "127.0.0.1", port: int | None = None, directory: Path | None = None
) -> Iterator[str]:
    """Run the app for the duration of the block, and yield its address.

    Args:
        options: The models that the pages use.
        host: The address to bind.
        port: The port to bind. The default is the first free one from 7860.
        directory: The images that every visitor may search.

    Raises:
        InputError: `options` or `directory` is invalid, or the address cannot be bound.
    """
    options = options or Options()
    factories.check_options(options)
    if directory and not os.path.isdir(directory):  # noqa: PTH112 (Path.is_dir can raise)
        raise InputError(f"{directory} is not a directory")
    with (
        _open_listener(host, port) as listener,
        TemporaryDirectory(prefix="scenelogic-", ignore_cleanup_errors=True) as temporary,
        # Gradio serves all of its directory, which by default it shares with every other Gradio app.
        patch.dict(os.environ, _GRADIO_ENVIRONMENT, GRADIO_TEMP_DIR=str(Path(temporary, "served"))),
        closing(JobRunner(options, directory, Path(temporary).resolve())) as runner,
    ):
        app = _build_app(runner, Path(temporary).resolve(), host)
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=0))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started and thread.is_alive():
                thread.join(0.01)
            name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def _open_listener(host: str, port: int | None) -> socket.socket:
    reason = None
    for candidate in _DEFAULT_PORTS if port is None else [port]:
        try:
            listener = socket.create_server(
                (host, candidate), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            reason = error.strerror
        else:
            # Accepted sockets inherit this. Without it, each response waits 40 ms for a delayed acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(f"cannot listen on {host}: {reason}")


def _build_app(runner: JobRunner, directory: Path, host: str) -> Starlette:
    visitors, client_api = (
        VisitorRegistry(directory / "visitors", runner),
        build_client_api(runner, directory / "clients"),
    )

    async def clean_up_periodically() -> None:
        while True:
            await asyncio.sleep(_CLEANUP_INTERVAL_SECONDS)
            visitors.delete_expired_visitors()
            await asyncio.to_thread(runner.release_idle_workers, _WORKER_IDLE_SECONDS)

    @asynccontextmanager
    async def run_lifespan(app: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(clean_up_periodically())
        async with client_api.router.lifespan_context(client_api):
            yield
        task.cancel()

    routes = [
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
        Route("/config", client_api),
        Route("/gradio_api/{path:path}", client_api, max_body_size=MAX_CLIENT_REQUEST_BYTES),
        *ROUTES,
    ]
    # Any website can make its own name resolve to loopback (DNS rebinding), and would then be served.
    middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK_HOSTS)] if host in _LOOPBACK_HOSTS else []
    app = Starlette(routes=routes, middleware=middleware, lifespan=run_lifespan)
    app.state.visitors = visitors
    return app
