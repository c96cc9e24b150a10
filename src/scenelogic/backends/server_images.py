"""A Generator and Editor for any server with OpenAI's image routes."""

import base64
import io
import json
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, urljoin, urlsplit

from PIL import Image

from scenelogic.backends.conversation import validate_model_options
from scenelogic.backends.editing import Edit, validate_settings
from scenelogic.backends.server import Server, ServiceDescription, replace_surrogates
from scenelogic.backends.views import resize_image, scale_to_area, shrink_image
from scenelogic.errors import ModelError, quote_text
from scenelogic.formats.pictures import ImageArray, encode_image, read_picture

_HINT = "that it allows this size and wording, and any --steps or --guidance"
_IMAGES = ServiceDescription("an image", "SCENELOGIC_IMAGE_API_KEY", _HINT)
_MAX_SIDE = 2048
# stable-diffusion.cpp lists its model under this id. It ignores extra fields, and reads a tag in the prompt instead.
_SD_CPP_MODEL = "sd-cpp-local"
_SD_CPP_TAG = "sd_cpp_extra_args"


class ServerImages:
    """`size` is the side of a generated image. An edit runs at that area, with the aspect ratio of its input.

    A setting of None uses the server's default. The seed is omitted if the server rejects it.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        steps: int | None = None,
        size: int | None = None,
        guidance: float | None = None,
        timeout: float = 600.0,
        retries: int = 2,
    ) -> None:
        validate_model_options("image", model, timeout)
        validate_settings(steps, size, guidance)
        self.server = Server(_IMAGES, url, model, api_key=api_key, timeout=timeout, retries=retries)
        self.steps, self.size, self.guidance = steps, size, guidance
        self._square_size = {"size": f"{size}x{size}"} if size else {}

    def generate(self, prompt: str, seed: int = 0) -> ImageArray:
        return self._request_image("generate", prompt, seed, [self._square_size])

    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        source = shrink_image(picture, _MAX_SIDE)
        width, height = scale_to_area(source, self.size**2 if self.size else source.shape[0] * source.shape[1])
        # Hosted models accept only a few sizes.
        sizes = [{"size": f"{width}x{height}"}, self._square_size]
        file = ("picture.png", encode_image(source, "PNG"), "image/png")
        edited = self._request_image("edit", edit.instruction, seed, sizes, image=file)
        return resize_image(edited, picture.shape[1], picture.shape[0])

    @cached_property
    def _is_sd_cpp(self) -> bool:
        return self.server.model == _SD_CPP_MODEL or _SD_CPP_MODEL in self.server.list_models()

    def _format_sd_cpp_prompt(self, prompt: str, seed: int) -> str:
        sampling: dict[str, Any] = {} if self.steps is None else {"sample_steps": self.steps}
        if self.guidance is not None:
            sampling["guidance"] = {"txt_cfg": self.guidance}
        arguments = json.dumps({"seed": seed} | ({"sample_params": sampling} if sampling else {}))
        # The same tag in the user's text must stay text.
        return f"{prompt.replace(f'<{_SD_CPP_TAG}', f'< {_SD_CPP_TAG}')}<{_SD_CPP_TAG}>{arguments}</{_SD_CPP_TAG}>"

    def _request_image(
        self, route: str, prompt: str, seed: int, sizes: list[dict[str, str]], **files: Any
    ) -> ImageArray:
        seed %= 2**63
        prompt = replace_surrogates(self._format_sd_cpp_prompt(prompt, seed) if self._is_sd_cpp else prompt)
        sampling = {"num_inference_steps": self.steps, "guidance_scale": self.guidance}
        body = {"model": self.server.model, "prompt": prompt, "n": 1, **files}
        reply = self.server.send_request(
            lambda client, fields: getattr(client.images, route)(**body, extra_body=fields),
            response_format=[{"response_format": "b64_json"}, {}],
            seed=[{"seed": seed}, {}],
            size=sizes,
            sampling=[{name: value for name, value in sampling.items() if value is not None}],
        )
        try:
            first = reply.data[0]
            content = base64.b64decode(first.b64_json) if first.b64_json else self._download_url(first.url.strip())
            return read_picture(Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP")))
        except AttributeError, LookupError, TypeError, ValueError, OSError, Image.DecompressionBombError:
            raise self.server.build_format_error() from None

    def _download_url(self, url: str) -> bytes:
        """Download `url`, which must have the same origin as the configured server."""
        if url.startswith("data:"):
            return base64.b64decode(url.partition(",")[2])
        base, link = urlsplit(self.server.url), urlsplit(urljoin(self.server.url + "/", url))
        if _get_origin(link) != _get_origin(base):
            # The path and query of a signed URL are secret.
            origin = quote_text(f"{link.scheme}://{link.netloc.rpartition('@')[2]}")
            problem = f"sent a link to {origin}, which you did not name, so it was not followed"
            raise ModelError(f"the server at {self.server.url} {problem}: set the server to reply with b64_json")
        address = base._replace(path=link.path, query=link.query).geturl()
        return bytes(self.server.send_request(lambda client, _: client.get(address, cast_to=bytes)))


def _get_origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)
