"""Stores photos' embeddings as the rows of an `Index`, and multiplies them with a query's."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from scenelogic.language.columns import RaggedTable, SceneColumns
from scenelogic.retrieval.index import Index, IndexPartition, Stamps
from scenelogic.scene import Vocabulary

type Floats = NDArray[np.float32]

_TABLE = "embedding"
# A unit vector in 16-bit fixed point takes half the space of float32, and changes a cosine by about 0.00001.
_SCALE = 32_767


def build_embedding_index(embeddings: Mapping[str, Floats], stamps: Stamps) -> Index:
    """Return an index whose rows are `embeddings`, which have unit length, by file name."""
    if not embeddings:
        return Index()
    cells = np.rint(np.stack([*embeddings.values()], axis=1) * _SCALE).astype(np.int16)
    columns = SceneColumns(Vocabulary(()), {_TABLE: RaggedTable(cells, np.ones(len(embeddings), np.intp))})
    return Index([IndexPartition.from_columns([*embeddings], np.array([stamps[name] for name in embeddings]), columns)])


def compute_cosines(index: Index, queries: Floats) -> Floats:
    """Return the cosine of each row of `queries` with each current row of `index`, in the order of its partitions."""
    products = []
    for partition in index.partitions:
        cells = partition.columns.tables[_TABLE].cells
        product = np.zeros((len(queries), cells.shape[1]), np.float32)
        # Converting a few channels at a time keeps the float32 copy in the processor's cache.
        step = max(2**17 // cells.shape[1], 8)
        for start in range(0, len(cells), step):
            product += queries[:, start : start + step] @ cells[start : start + step].astype(np.float32)
        products.append(product[:, partition.current])
    return np.concatenate(products, axis=1) / np.float32(_SCALE)
