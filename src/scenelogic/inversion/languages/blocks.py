"""The silhouette task of Schwartenbeck et al. (2023): four blocks of three cells, on a grid of six by six.

`(Block kind x y)` has the top left corner of its bounding box at column x and row y, and `(+ a b)` draws both.
"""

from functools import reduce

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.definition import DrawingLanguage, Frame, Match
from scenelogic.language.definition import Language, Operator
from scenelogic.language.notation import S_EXPRESSIONS
from scenelogic.language.tree import Node, NodePath

GRID_SIZE, CELL_SIZE = 6, 20
type Cell = tuple[int, int]
KINDS: dict[str, tuple[Cell, ...]] = {
    "1": ((0, 0), (1, 0), (0, 1)),
    "2": ((1, 0), (0, 1), (1, 1)),
    "3": ((0, 0), (0, 1), (0, 2)),
    "4": ((0, 0), (1, 0), (2, 0)),
}
_NEIGHBOURS = {"left": (1, 0), "above": (0, 1), "right": (-1, 0), "below": (0, -1)}

GRAMMAR = Language(
    operators=(Operator("Block", ("kind", "place", "place"), "shape"), Operator("+", ("shape", "shape"), "shape")),
    literals={"kind": tuple(KINDS), "place": tuple(map(str, range(GRID_SIZE)))},
    roots=("shape",),
    notation=S_EXPRESSIONS,
)


def get_blocks(program: Node) -> list[Node]:
    return [program] if program.name == "Block" else [block for arg in program.args for block in get_blocks(arg)]


def get_cells(block: Node) -> list[Cell]:
    """Return the (column, row) pairs that `block` covers."""
    kind, left, top = (arg.name for arg in block.args)
    return [(int(left) + x, int(top) + y) for x, y in KINDS[kind]]


def find_relations(block: Node, other: Node) -> list[str]:
    """Return the sides of `other` on which `block` touches it. In a concave corner, there are two."""
    offsets = {(x - left, y - top) for left, top in get_cells(block) for x, y in get_cells(other)}
    return [name for name, offset in _NEIGHBOURS.items() if offset in offsets] or ["not_connected"]


def render(program: Node, cell: int = CELL_SIZE) -> ImageArray:
    """Render black on white. A cell that holds two blocks is grey, so that it matches no silhouette."""
    grid = np.full((GRID_SIZE + 2, GRID_SIZE + 2), 255, np.uint8)
    for block in get_blocks(program):
        for x, y in get_cells(block):
            grid[y, x] = 0 if grid[y, x] == 255 else 128
    return grid[:GRID_SIZE, :GRID_SIZE].repeat(cell, 0).repeat(cell, 1)


def _compare_cells(image: ImageArray, target: ImageArray) -> Match:
    """Score `image` by the intersection over union of its cells with those of `target`."""
    drawn = image[CELL_SIZE // 2 :: CELL_SIZE, CELL_SIZE // 2 :: CELL_SIZE]
    filled = target.reshape(GRID_SIZE, CELL_SIZE, GRID_SIZE, CELL_SIZE).mean(axis=(1, 3)) < 128
    score = int(np.count_nonzero((drawn == 0) & filled)) / max(int(np.count_nonzero((drawn < 255) | filled)), 1)
    # Every cell can match a target that is not made of cells, so the pixels are compared too.
    mismatch = int(np.count_nonzero((image < 255) != (target < 128))) / max(int(np.count_nonzero(target < 128)), 1)
    return Match(score if mismatch < 0.2 else min(score, 0.8), score == 1 and mismatch < 0.2)


def _is_allowed(program: Node) -> bool:
    """Return whether each block lies within the grid and no kind is used twice, as in the task."""
    blocks = get_blocks(program)
    on_grid = all(max(cell) < GRID_SIZE for block in blocks for cell in get_cells(block))
    return on_grid and len({block.args[0] for block in blocks}) == len(blocks)


def _sample_silhouette(count: int, rng: np.random.Generator) -> Node:
    """Sample `count` connected blocks that do not overlap."""
    placed: list[Node] = []
    used: set[Cell] = set()
    for kind in rng.permutation(list(KINDS))[:count].tolist():
        for index in rng.permutation(GRID_SIZE * GRID_SIZE).tolist():
            left, top = divmod(index, GRID_SIZE)
            cells = [(left + x, top + y) for x, y in KINDS[kind]]
            fits = all(max(cell) < GRID_SIZE and cell not in used for cell in cells)
            if fits and (not used or any((a + c, b + d) in used for a, b in cells for c, d in _NEIGHBOURS.values())):
                placed.append(Node("Block", (Node(kind), Node(str(left)), Node(str(top)))))
                used.update(cells)
                break
    return reduce(lambda whole, block: Node("+", (whole, block)), placed)


def _compute_frames(program: Node) -> dict[NodePath, Frame]:
    frames = {}
    for path, node in program.walk():
        if node.name == "Block":
            cells = CELL_SIZE * np.array(get_cells(node))
            low, high = cells.min(axis=0), cells.max(axis=0) + CELL_SIZE
            frames[path] = Frame(*((low + high) / 2).tolist(), *(high - low).tolist())
    return frames


BLOCKS = DrawingLanguage(
    "blocks",
    GRAMMAR,
    GRID_SIZE * CELL_SIZE,
    render,
    _compare_cells,
    most_shapes=len(KINDS),
    allows=_is_allowed,
    sample=_sample_silhouette,
    frames=_compute_frames,
    view=48,
    preview=lambda program: render(program, 48 // GRID_SIZE),
)
