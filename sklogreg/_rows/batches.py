"""Rows in memory, visited a few at a time in any order."""

from collections.abc import Iterator

import numpy as np

from sklogreg._rows.compiled.block import class_axis, kernel_form
from sklogreg._rows.source import LONGEST_CALL, MemoryRows, Rows
from sklogreg._types import Integers

#: The scratch space also serves whole passes, which need tiles of this many rows to run at full speed.
_SHORTEST_TILE = 128
#: A shuffled row takes about this many times as long as one in a pass.
_SHUFFLED_COST = 5


class Batches:
    """What the mini-batch kernels need of the rows. Rows of zero weight are left out."""

    def __init__(self, rows: Rows, size: int | None, scratch_rows: int = 1) -> None:
        assert isinstance(rows, MemoryRows)
        self.rows = rows
        # In Fortran order, each value of a shuffled row would be a cache miss of its own.
        self.data = kernel_form(rows.X if rows.sparse else np.ascontiguousarray(rows.X))
        self.present = np.flatnonzero(rows.weight) if rows.weight.size else np.arange(rows.n_rows)
        self.size = min(size or len(self.present), len(self.present))
        self.mean_weight = float(rows.class_totals.sum()) / len(self.present)
        length = max(_SHORTEST_TILE, (scratch_rows * self.size + 3) & ~3)
        tile = (length, *class_axis(rows.n_classes))
        #: Scores, their exponentials, the loss's terms, labels and weights for one batch.
        self.scratch = (
            np.empty(tile),
            np.empty(tile),
            np.empty((3, length)),
            np.empty(length, np.int32),
            np.empty(length),
        )

    def order(self, n_epochs: int, rng: np.random.Generator | None) -> Integers:
        """The rows of some epochs end to end, each epoch shuffled anew if there is a generator."""
        order = np.tile(self.present, (n_epochs, 1))
        return (order if rng is None else rng.permuted(order, axis=1, out=order)).ravel()

    def pieces(self, order: Integers, step_cost: float = 0.0) -> Iterator[Integers]:
        """``order`` in runs of whole batches, each short enough for Ctrl-C to be seen soon."""
        batch_cost = _SHUFFLED_COST * self.rows.cost / self.rows.n_rows * self.size + step_cost
        length = self.size * max(1, int(LONGEST_CALL / batch_cost))
        return (order[start : start + length] for start in range(0, len(order), length))
