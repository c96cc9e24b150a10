"""`serve`."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from scenelogic.cli.command import MODEL_FIELDS, Options, wrap_command


@wrap_command(*MODEL_FIELDS)
def run_serve(
    options: Options,
    host: Annotated[str, Option(help="The address to bind. Anyone who can reach it has access.")] = "127.0.0.1",
    port: Annotated[int | None, Option(min=1, max=65535, help="The default is the first free from 7860.")] = None,
    directory: Annotated[Path | None, Option("--folder", help="Images for the Find page to search.")] = None,
) -> None:
    """Start the web app."""
    # Exit normally on these signals, so that the uploads are deleted. `nohup` ignores SIGHUP, which must stay so.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        from scenelogic.web.server import serve_app

        with serve_app(options, host=host, port=port, directory=directory) as address:
            print(f"scenelogic is at {address} (Ctrl+C stops it)", flush=True)
            while True:
                time.sleep(3600)
