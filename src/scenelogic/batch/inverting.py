"""The batch form of `invert`."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from scenelogic.api import Options
from scenelogic.api.inverting import make_inverter
from scenelogic.batch.job import Command, JobImage, Request
from scenelogic.batch.resume import Row
from scenelogic.formats.pictures import read_rgba_image
from scenelogic.inversion.languages import load_language
from scenelogic.storage.fingerprints import fingerprint_file

_get_language = cache(load_language)


class _InvertRequest(Request):
    language: str | None = None
    seconds: float | None = None
    tolerance: float | None = None
    sketch: bool | None = None
    refine: bool | None = None


def make_invert_command(language: str | None = None, **settings: Any) -> Command[_InvertRequest]:
    """Return the command for `invert` with `settings`. A line may override the fields of `_InvertRequest`."""
    make_inverter(language and _get_language(language), **settings)
    # Settings that are unset and only for vector are left out, so that rows for other languages keep their keys.
    keyed = {key: value for key, value in settings.items() if value is not None or key not in ("tolerance", "width")}
    name = f"invert {language} {sorted({**keyed, 'device': None}.items())}"
    fingerprints = "".join(fingerprint_file(Path(path)) for path in (language, settings.get("weights")) if path)
    run = partial(_run_invert, language, settings)
    return Command(name + fingerprints, _InvertRequest, run, ("program", "score"), perceives=False, legacy_name=name)


def _run_invert(
    language: str | None, settings: dict[str, Any], image: JobImage, request: _InvertRequest, options: Options
) -> Row:
    # A line's language can only name a built-in one, so a batch file cannot execute code.
    overrides = request.model_dump(exclude={"image"}, exclude_none=True)
    pixels = read_rgba_image(image.path)
    return make_inverter(**{"language": language and _get_language(language), **settings, **overrides})(
        pixels
    ).to_json()
