"""`teach`: learns new attributes from a few example crops."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.files import StrPath, is_system_file
from scenelogic.formats.pictures import ImageSource, read_picture
from scenelogic.storage import FileKind, check_writable, lock_file

type Examples = Mapping[str, Mapping[str, Sequence[ImageSource]]]


@check_arguments
def teach(examples: StrPath | Examples, output: StrPath, options: Options | None = None) -> dict[str, tuple[str, ...]]:
    """Learn attributes from example crops, for use as `Options.concepts`.

    Args:
        examples: Crops by attribute and value, or a directory with the layout `ATTRIBUTE/VALUE/*`.
        output: The concepts file. If it exists, it keeps the attributes that are not in `examples`.
        options: The device to use.

    Returns:
        The values of each attribute in `output`.

    Raises:
        InputError: `examples` is empty or unreadable, or `output` is unwritable or is not a concepts file.
        ModelError: The image encoder cannot be loaded.
    """
    from scenelogic.perception.concepts import taught

    device = factories.get_device((options or Options()).device)
    path = Path(output)
    check_writable(path, FileKind.TAUGHT_CONCEPTS)
    sources = examples if isinstance(examples, Mapping) else _list_examples(Path(examples))
    crops = {
        attribute: {value: [read_picture(image) for image in images] for value, images in values.items()}
        for attribute, values in sources.items()
    }
    concepts = taught.teach_concepts(crops, device)
    with lock_file(path):
        if path.exists() and path.stat().st_size:
            concepts = taught.TaughtConcepts.load(path, device).merge_concepts(concepts)
        concepts.save(path)
    return dict(concepts.attributes)


def _list_examples(root: Path) -> Examples:
    def list_children(parent: Path, *, is_dir: bool) -> list[Path]:
        with translate_os_errors("read", parent):
            return sorted(
                path for path in parent.iterdir() if not is_system_file(path.name) and path.is_dir() == is_dir
            )

    def list_values(parent: Path) -> dict[str, list[Path]]:
        paths = list_children(parent, is_dir=True)
        return {path.name.lower(): crops for path in paths if (crops := list_children(path, is_dir=False))}

    paths = list_children(root, is_dir=True)
    examples = {_to_attribute_name(path): values for path in paths if (values := list_values(path))}
    # `root` may itself be the attribute: material/metal/1.png.
    examples = examples or {_to_attribute_name(root.resolve()): list_values(root)}
    if not all(examples.values()):
        raise InputError(f"{root} holds no crops: lay them out as {root}/ATTRIBUTE/VALUE/1.png")
    return examples


def _to_attribute_name(directory: Path) -> str:
    return directory.name.lower().replace(" ", "_").replace("-", "_")
