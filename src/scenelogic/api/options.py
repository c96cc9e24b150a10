"""The model configuration that the public functions share."""

import os
from dataclasses import dataclass, fields

from scenelogic.api.arguments import check_type
from scenelogic.backends.editing import Editor, Generator
from scenelogic.backends.protocols import ChatModel, Labeller
from scenelogic.errors import InputError, check_choice
from scenelogic.formats.files import StrPath

PERCEIVERS = ("auto", "tabletop", "photo")
PLANNERS = ("symbolic", "chat")
BUILT_IN = "builtin"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The models, device and cache to use. Each field is the command-line option of the same name.

    Raises:
        InputError: A field has the wrong type or an unknown value, or conflicts with another field.
    """

    device: str | None = None
    """The torch device, such as "cpu" or "cuda". The default is the fastest one available."""
    perceiver: str = "auto"
    """The perceiver: "tabletop", "photo", or "auto" to choose one for each image."""
    weights: StrPath | None = None
    """Scene parser weights from `scenelogic train tabletop`. If set, they are used for every image."""
    detector: str | None = None
    """The transformers detection checkpoint for photos: a name or a directory."""
    annotations: StrPath | None = None
    """A COCO file whose boxes replace the detector's."""
    cache: bool | StrPath = True
    """Whether to cache photos' scenes and labellers' outputs on disk, or the cache directory."""
    parser: StrPath | None = None
    """A parser from `scenelogic train parser`, which replaces the English grammar."""
    concepts: StrPath | None = None
    """Attributes from `scenelogic teach`."""
    labeller: str | Labeller | None = None
    """Evaluates what the scene lacks: "local", "chat", "none", or a vision-language model's name."""
    embedder: str | None = None
    """The SigLIP checkpoint that locates nouns which the detector lacks: a name or a directory."""
    chat: str | ChatModel | None = None
    """The chat model, for unparsed questions, proposals and the "chat" labeller: a transformers or `server` model."""
    server: str | None = None
    """The base URL of an OpenAI-compatible server. Its key, if it needs one, is in SCENELOGIC_API_KEY."""
    chat_log: StrPath | None = None
    """A JSON Lines file to which each call of the chat model is appended."""
    max_tokens: int | None = None
    """A fixed limit on the length of the chat model's replies. By default the limit grows if a reply is cut off."""
    planner: str = "symbolic"
    """The repair planner: "symbolic", or "chat" for GraPE's planner on the chat model."""
    generator: str | Generator | None = None
    """The image generator: "builtin" (tabletops), a diffusers pipeline, or the image server's model."""
    editor: str | Editor | None = None
    """The image editor: "builtin", a PixEdit file, a diffusers pipeline, or the image server's model."""
    image_server: str | None = None
    """The base URL of a server with OpenAI's image routes. Its key, if it needs one, is in SCENELOGIC_IMAGE_API_KEY."""
    steps: int | None = None
    """Denoising steps of a generator or editor. Like the next two, it defaults to the model's own."""
    size: int | None = None
    """The side, in pixels, of the square on which a generator or editor operates."""
    guidance: float | None = None
    """The guidance scale of a generator or editor."""
    segmenter: str | None = None
    """The SAM or SAM 2 checkpoint of the built-in photo editor: a name or a directory."""

    @property
    def has_external_editor(self) -> bool:
        """Whether `editor` is set to something other than the built-in editors."""
        return self.editor not in (None, BUILT_IN)

    def __post_init__(self) -> None:
        for field in fields(self):
            # A model's name may be given as a path.
            if not isinstance(value := getattr(self, field.name), os.PathLike):
                check_type(field.name, value, field.type)
        check_choice("perceiver", self.perceiver, PERCEIVERS)
        if self.weights and (self.perceiver == "photo" or self.detector or self.annotations):
            raise InputError("--weights is for tabletop images, so it does not go with options for photos")
        check_choice("planner", self.planner, PLANNERS)
        if self.chat is None and self.planner == "chat":
            raise InputError("`--planner chat` needs a vision model: name it with --chat")
        if self.chat is None and (self.server or self.chat_log or self.labeller == "chat"):
            raise InputError("--server, --chat-log and `--labeller chat` need a model: name it with --chat")
        is_external = self.has_external_editor or self.generator not in (None, BUILT_IN)
        if not is_external and (self.image_server, self.steps, self.size, self.guidance) != (None,) * 4:
            raise InputError(
                "--image-server, --steps, --size and --guidance need a model: name it with --generator or --editor"
            )
