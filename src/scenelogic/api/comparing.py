"""`compare`: ranks generators from the rows of `check`."""

from pathlib import Path

from scenelogic.api.arguments import check_arguments
from scenelogic.comparison.analysis import compare_generators
from scenelogic.comparison.result import Comparison
from scenelogic.comparison.table import RowTable
from scenelogic.errors import InputError
from scenelogic.formats.check_rows import RowSource
from scenelogic.formats.files import StrPath


@check_arguments
def compare(
    rows: RowSource, by: str | None = None, *, metric: str | None = None, images: StrPath | None = None, seed: int = 0
) -> Comparison:
    """Compare generators from the rows that `check` wrote for their images.

    Args:
        rows: A JSON Lines file, or an iterable of files or of rows, such as a batch `Job`.
        by: The field that names each row's generator. The default is `generator` if the rows have it, and otherwise
            the name of each row's file.
        metric: "pass_rate", or a numeric field. The default is the first of `soft_tifa_gm`, `probability` and `score`
            that every row has.
        images: The directory of the images, if they have moved since they were checked.
        seed: The seed of the bootstrap.

    Returns:
        The scores with their intervals, the paired differences, the skills, the worst failures and, if rows have a
        `rating`, the agreement with it.

    Raises:
        InputError: No row has a result, a row is invalid or lacks `by` or `metric`, or there are over 100 generators.
    """
    if seed < 0:
        raise InputError(f"`seed` must not be negative, but is {seed}")
    if images and not Path(images).is_dir():
        raise InputError(f"--images must be a directory, and {images} is not one")
    by, metric = by or None, metric or None
    return compare_generators(RowTable(rows, by, metric), metric, Path(images) if images else None, seed)
