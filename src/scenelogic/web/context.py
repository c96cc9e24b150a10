"""What an action uses in its worker process: the model options, progress updates, and files for the browser."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scenelogic.api import Options
from scenelogic.backends.views import shrink_image
from scenelogic.formats.pictures import ImageArray, encode_data_url, encode_image
from scenelogic.storage import write_file
from scenelogic.web.archives import write_archive
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.views import Report
from scenelogic.web.workers import ProgressCallback, ProgressUpdate

_PREVIEW_SIDE = 1024
_MAX_STEM_LENGTH = 60

type Content = str | bytes | Path


class LongJobError(Exception):
    """An action that started in the interactive pool must run in the background pool."""


@dataclass
class JobContext:
    """The environment of one job, which writes only to `directory`.

    `files` maps URLs to the only paths that the browser can fetch, and to None for a deferred download.
    `requested_download` is the URL of the deferred download that this run creates. `search_directory` is the server's
    `--folder`, whose index is in `search_cache`. `uploads_root` holds the files of all visitors.
    """

    options: Options
    directory: Path
    translator: MessageTranslator
    uploads_root: Path
    search_directory: Path | None = None
    search_cache: bool | str | os.PathLike[str] = True
    is_interactive: bool = False
    requested_download: str | None = None
    on_progress: ProgressCallback | None = None
    files: dict[str, Path | None] = field(default_factory=dict)
    downloads: dict[str, str] = field(default_factory=dict)

    def report_progress(self, message: str, image: ImageArray | None = None) -> None:
        if self.on_progress:
            image_url = None if image is None else encode_data_url(shrink_image(image, _PREVIEW_SIDE // 2))
            self.on_progress(ProgressUpdate(message, image_url))

    def require_background(self) -> None:
        """Restart the job in the background pool, unless it is already there."""
        if self.is_interactive:
            raise LongJobError

    def get_path(self, name: str) -> Path:
        """Return the path of a new file or directory called `name`."""
        self.directory.mkdir(parents=True, exist_ok=True)
        return self.directory / name

    def publish_file(self, path: Path) -> str:
        """Let the visitor fetch the existing file `path`, and return its URL."""
        url = self._make_url(path.name)
        self.files[url] = path
        return url

    def publish_image(self, pixels: ImageArray, image_format: str = "JPEG", max_side: int = _PREVIEW_SIDE) -> str:
        """Return the URL of a preview of `pixels`."""
        path = self.get_path(f"preview-{len(self.files)}.{image_format.lower()}")
        write_file(path, encode_image(shrink_image(pixels, max_side), image_format), disposable=True)
        return self.publish_file(path)

    def add_download(self, label: str, name: str, content: Content) -> str:
        """Offer `content` as the file `name`, and return its URL. A directory is offered as a ZIP archive."""
        url = self._make_url(name)
        self.files[url], self.downloads[url] = self._write_download(name, content), label
        return url

    def add_deferred_download(self, label: str, name: str, make_content: Callable[[], Content]) -> None:
        """Offer a file that is expensive to create. A request for it reruns the action, which must be deterministic."""
        url = self._make_url(name)
        is_requested = url == self.requested_download
        self.files[url] = self._write_download(name, make_content()) if is_requested else None
        self.downloads[url] = label

    def add_report(self, stem: str, html: str) -> Report:
        """Offer the report `html` for download, and return the block that shows it."""
        return Report(self.add_download("Report", f"{stem}-report.html", html))

    def add_json(self, stem: str, data: Mapping[str, Any]) -> None:
        self.add_download("Result", f"{stem}.json", json.dumps(data) + "\n")

    def _make_url(self, name: str) -> str:
        return f"/files/{self.directory.name}/{len(self.files)}/{quote(name, safe='', errors='replace')}"

    def _write_download(self, name: str, content: Content) -> Path:
        if isinstance(content, Path) and not content.is_dir():
            return content
        path = self.get_path(name)
        if isinstance(content, Path):
            write_archive(content, path)
            return path
        if isinstance(content, str):
            translate = self.translator.translate_html if name.endswith(".html") else self.translator.remove_paths
            content = translate(content).encode(errors="replace")
        write_file(path, content, disposable=True)
        return path


@dataclass(frozen=True)
class JobOutput[R]:
    """The return value of a job, with the `files` and `downloads` of its context."""

    value: R
    files: Mapping[str, Path | None] = field(default_factory=dict)
    downloads: Mapping[str, str] = field(default_factory=dict)


def run_action[R](
    function: Callable[..., R], arguments: Mapping[str, Any], context: JobContext, on_progress: ProgressCallback
) -> JobOutput[R] | None:
    """Call `function` in a worker. Return None if it must be restarted in the background pool."""
    context = replace(context, on_progress=on_progress, files={}, downloads={})
    try:
        return JobOutput(function(context, **arguments), context.files, context.downloads)
    except LongJobError:
        return None


def make_stem(text: str, default: str = "result") -> str:
    """Return the words of `text` as the stem of a file name that is valid on every platform."""
    stem = "-".join(re.findall(r"\w+", text.lower())).encode()[:_MAX_STEM_LENGTH].decode(errors="ignore")
    return stem.strip("-") or default
