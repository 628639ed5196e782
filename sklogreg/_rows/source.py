"""Where rows come from: the interface that the objective sees, and rows in memory."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Concatenate, Self

import numpy as np

from sklogreg._rows.block import UNWEIGHTED, Block, width_for
from sklogreg._rows.plain.algebra import Algebra
from sklogreg._rows.plain.block import DenseBlock, SparseBlock
from sklogreg._rows.threads import parallel_sum
from sklogreg._types import Floats, Integers, Matrix, Span

if TYPE_CHECKING:
    from sklogreg._rows.compiled.columns import ColumnCopy

# Costs are rough nanoseconds on one core. They follow from shapes alone and never from a clock, so the same
# data always take the same path.

#: Past this size the plain passes are no longer quicker than other libraries, and kernels repay their compilation.
_SMALL_SIZE = 2**17
#: A coefficient adds as much to that size as this many values of X, since every iteration sweeps θ many times.
_COEFFICIENT_SIZE = 8
#: Waking a second thread takes about a third of this.
_THREADED_COST = 2e5
#: Blocks this long hide the Python call that starts each.
_BLOCK_COST = 1e6
#: No block is longer than this, since Ctrl-C is seen only between blocks.
LONGEST_CALL = 5e7
#: Enough to share among the threads of a large machine.
_MOST_BLOCKS = 64
#: A centre need only lie among the bulk of its column, so it is the median of at most this many rows.
_MEDIAN_ROWS = 15
#: Centring slows every sparse pass, so it is kept for columns whose spread is under this share of their size.
_NARROW = 0.01
#: A dummy that is common, but not stored in every row, is nearly always missing from one of this many.
_FIRST_ROWS = 1000


def pass_cost(n_rows: int, n_values: int, n_classes: int, sparse: bool) -> float:
    """The cost of the loss and its gradient. The figures were fitted to timings of the kernels."""
    width = 0 if n_classes == 2 else 4 * math.ceil(n_classes / 4)
    per_value = 1.8 + 0.3 * width if sparse else 0.45 + 0.17 * width
    return n_rows * (8 + 8 * sparse + 3 * width) + n_values * per_value


def is_small(n_rows: int, n_features: int, n_values: int, n_classes: int) -> bool:
    """Whether such rows are fitted in NumPy and SciPy alone, so that nothing is compiled."""
    scores, coefficients = (count * width_for(n_classes) for count in (n_rows, n_features))
    return max(n_values + _COEFFICIENT_SIZE * coefficients, 4 * scores) <= _SMALL_SIZE


def spans(n_rows: int, cost: float, result_size: int = 0) -> list[Span]:
    """Cut rows into blocks, by the work alone: the number of threads must not change the result."""
    if cost < _THREADED_COST:
        return [(0, n_rows)]
    # Each block fills and adds a result of its own, which should stay a small part of its work.
    wanted = min(cost / _BLOCK_COST, cost / (32 * result_size + 1), _MOST_BLOCKS)
    count = 2 ** math.ceil(math.log2(max(wanted, cost / LONGEST_CALL, 2)))
    return [span for span in itertools.pairwise(n_rows * k // count for k in range(count + 1)) if span[0] < span[1]]


def make_block(
    X: Matrix, y: Integers, weight: Floats, n_classes: int, centre: Floats, span: Span, *, small: bool
) -> Block:
    """A plain block for small data, and otherwise a compiled one, which is what first imports numba."""
    if small:
        return (DenseBlock if isinstance(X, np.ndarray) else SparseBlock)(X, y, weight, n_classes, centre, span)
    from sklogreg._rows.compiled.block import CompiledBlock

    return CompiledBlock(X, y, weight, n_classes, centre, span)


def select_rows(X: Matrix, index: Integers) -> Matrix:
    """A copy of some rows in X's own format, so that the same compiled kernels serve it."""
    if not isinstance(X, np.ndarray):
        return X[index]
    return X.take(index, axis=0) if X.flags.c_contiguous else X.T.take(index, axis=1).T


class Rows(ABC):
    """Labelled, weighted rows that can be summed over block by block."""

    in_memory = False

    def __init__(self, shape: tuple[int, int], n_values: int, sparse: bool, class_totals: Floats) -> None:
        self.n_rows, self.n_features = shape
        self.n_values, self.sparse = n_values, sparse
        #: The total weight of each class.
        self.class_totals = class_totals
        self.n_classes = len(class_totals)
        self.cost = pass_cost(self.n_rows, n_values, self.n_classes, sparse)
        self.small = is_small(*shape, n_values, self.n_classes)
        #: What the blocks subtract from each column, so that large offsets do not cancel.
        self.centre: Floats = np.zeros(self.n_features)

    def centred(self, centre: Floats) -> Self:
        """The same rows about another centre. They are not copied."""
        rows = copy.copy(self)
        rows.centre = centre
        vars(rows).pop("blocks", None)
        return rows

    @cached_property
    def algebra(self) -> Algebra:
        """The loops over coefficients that suit data of this size."""
        if self.small:
            return Algebra()
        from sklogreg._rows.compiled.algebra import CompiledAlgebra

        return CompiledAlgebra()

    @property
    def threaded_cost(self) -> float:
        """The time of a pass on two threads, to set against work that runs on one."""
        return self.cost if self.small or self.cost < _THREADED_COST else self.cost / 2

    @property
    def n_present(self) -> int:
        """How many rows have any weight. Where that is not known, all are taken to."""
        return self.n_rows

    @abstractmethod
    def sum[**P, Result](
        self, function: Callable[Concatenate[Block, P], Result], *args: P.args, **options: P.kwargs
    ) -> Result:
        """Add up ``function(block, *args)`` over the blocks, as `threads.add` does."""

    @abstractmethod
    def typical_values(self) -> Floats:
        """A value from the bulk of each column. Zero for a sparse column, unless every row stores it."""


class MemoryRows(Rows):
    """Rows in this process, shared among its threads."""

    in_memory = True

    def __init__(self, X: Matrix, y: Integers, weight: Floats, class_totals: Floats) -> None:
        sparse = not isinstance(X, np.ndarray)
        super().__init__(X.shape, X.size, sparse, class_totals)
        self.X, self.y, self.weight = X, y, weight

    @cached_property
    def blocks(self) -> list[Block]:
        result_size = self.n_features * width_for(self.n_classes)
        cuts = [(0, self.n_rows)] if self.small else spans(self.n_rows, self.cost, result_size)
        return [
            make_block(self.X, self.y, self.weight, self.n_classes, self.centre, span, small=self.small)
            for span in cuts
        ]

    @property
    def n_present(self) -> int:
        return int(np.count_nonzero(self.weight)) if self.weight.size else self.n_rows

    def sum[**P, Result](
        self, function: Callable[Concatenate[Block, P], Result], *args: P.args, **options: P.kwargs
    ) -> Result:
        if len(self.blocks) == 1:
            return function(self.blocks[0], *args, **options)
        return parallel_sum(lambda block: function(block, *args, **options), self.blocks)

    def typical_values(self) -> Floats:
        return typical_values(self.X, self.weight)

    def by_columns(self) -> ColumnCopy:
        """A centred copy of sparse rows in column order, for coordinate descent."""
        from sklogreg._rows.compiled.columns import ColumnCopy

        return ColumnCopy(self.X, self.centre)

    def select(self, index: Integers, weight: Floats | None = None) -> MemoryRows:
        """A copy of some rows, with their own weights or with others."""
        if weight is None:
            weight = self.weight[index] if self.weight.size else UNWEIGHTED
        return gathered(select_rows(self.X, index), self.y[index], weight, self.n_classes)


def gathered(X: Matrix, y: Integers, weight: Floats, n_classes: int) -> MemoryRows:
    """Rows whose classes have yet to be counted."""
    return MemoryRows(X, y, weight, class_totals(y, weight, n_classes))


def class_totals(y: Integers, weight: Floats, n_classes: int) -> Floats:
    """The total weight of each class."""
    if n_classes == 2 and not weight.size:
        ones = np.count_nonzero(y)
        return np.array([len(y) - ones, ones], dtype=np.float64)
    return np.bincount(y, weight if weight.size else None, n_classes).astype(np.float64)


def typical_values(X: Matrix, weight: Floats) -> Floats:
    """The median of a few rows. Unlike a mean it ignores an outlier, and is exact for a constant column."""
    present = np.flatnonzero(weight) if weight.size and not weight.all() else None
    n_rows = X.shape[0] if present is None else len(present)
    # Reading the rows should cost far less than a pass, and an odd number has a middle.
    count = min(_MEDIAN_ROWS, n_rows // 64 + 3) | 1
    index = np.arange(n_rows, 2 * count * n_rows, 2 * n_rows) // (2 * count)
    index = index if present is None else present[index]
    if isinstance(X, np.ndarray):
        return np.asarray(np.sort(X[index], axis=0)[count // 2], dtype=np.float64)

    # Nearly every column is ruled out by those few rows.
    places = np.concatenate([np.arange(X.indptr[i], X.indptr[i + 1]) for i in index])
    places = places[np.argsort(X.indices[places])]
    stored = X.indices[places]
    firsts = np.flatnonzero(stored[: 1 - count] == stored[count - 1 :])
    full, few = stored[firsts], np.sort(X.data[places[firsts + np.arange(count)[:, None]]], axis=0)
    close = few[-2] - few[1] <= _NARROW * np.abs(few[count // 2])
    values = np.zeros(X.shape[1])
    values[full[close]] = few[count // 2, close]
    # The first rows rule out most of the rest, at far less cost than all the rows do.
    for stop in (min(_FIRST_ROWS, X.shape[0]), X.shape[0]):
        if values.any():
            columns, counted = X.indices[: X.indptr[stop]], weight[:stop] > 0
            columns = columns if present is None else columns[counted.repeat(np.diff(X.indptr[: stop + 1]))]
            values *= np.bincount(columns, minlength=len(values)) == (stop if present is None else counted.sum())
    return values
