"""The contract of a block, by kernels that read X in place."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sklogreg._rows.block import SCATTER_COST, Block, Terms, inverse_mean_squares
from sklogreg._rows.compiled import outer_products, passes, sampling
from sklogreg._rows.compiled.layout import Stored, class_axis, csr_form, kernel_form, pad, shift_for, unpad
from sklogreg._rows.compiled.tiles import PAGE_COLUMNS
from sklogreg._rows.sampling import OFFSETS
from sklogreg._types import Floats, Integers, Matrix

_NO_VALUES: Floats = np.empty((0, 0))
#: With more than two classes a dense tile is copied, and the copy is held to about this many values.
_LARGEST_TILE = 2**18


def _tile_rows(X: Matrix, n_classes: int) -> int:
    """How many rows to take at a time. The bounds were measured; the speed is flat between them."""
    if not isinstance(X, np.ndarray):
        return 128 if n_classes == 2 else 32
    # In C order, 32 kB stay in the L1 cache between the two products. In Fortran order each column of a tile is its
    # own stream from memory, so tiles must be long.
    by_rows, cached = X.flags.c_contiguous, 4096 // X.shape[1]
    if n_classes == 2:
        return 512 if not by_rows else 4 if X.shape[1] >= PAGE_COLUMNS else int(min(256, cached)) & ~3
    # More classes need longer sums to pay for loading and storing the gradient.
    return int(min(min(64, max(32, cached)) if by_rows else 136, _LARGEST_TILE // X.shape[1] + 4)) & ~3


class CompiledBlock(Block):
    """Rows in any format that the kernels read. Nothing is copied."""

    @cached_property
    def _arguments(self) -> tuple[Stored, Floats, int]:
        """X and its shift as the kernels take them, and the length of a tile."""
        return kernel_form(self.X), shift_for(self.X, self.centre), _tile_rows(self.X, self.n_classes)

    def _sweep(
        self, task: int, theta: Floats | None, values: Floats = _NO_VALUES, n_sums: int = 0
    ) -> tuple[float, list[Floats]]:
        """Run `passes.sweep`. Return its result, and the ``n_sums`` sums over the columns that the task makes."""
        (X, shift, length), dense = self._arguments, isinstance(self.X, np.ndarray)
        width = max(values.shape[1], 1) if theta is None else theta.shape[1]
        classes = class_axis(self.n_classes, width)
        if task == passes.SURVEY and values.size and not dense:
            # Each tile refreshes one number for each column, so a tile of sparse rows must be long enough to pay.
            length = min(self.n_features + 256, self.n_rows + 4) & ~3
        sums = [np.zeros(((self.n_features + 4) * (k < n_sums), *classes)) for k in range(2)]
        W = np.zeros((self.n_features + 1, *classes)) if theta is None else pad(theta, self.n_classes)
        Z, E, terms = np.empty((length, *classes)), np.empty((length, *classes)), np.empty((3, length))
        T = np.empty(length * (self.n_features + 4) if classes and dense else 0)
        result = passes.sweep(
            X, W, shift, self.span, self.y, self.weight, task, width, values, sums[0], sums[1], Z, E, terms, T
        )
        return result, [unpad(each[:-3], self.n_classes, width) for each in sums[:n_sums]]

    def fill(self, task: int, theta: Floats, out: Floats) -> bool:
        """Write the rows' scores or probabilities to ``out``. Return whether all the scores were finite."""
        return self._sweep(task, theta, out)[0] == 0

    def scores(self, theta: Floats, *, squared: bool = False) -> Floats:
        out = np.empty((self.n_rows, theta.shape[1]))
        self.fill(passes.SQUARED_SCORES if squared else passes.SCORES, theta, out)
        return out

    def probabilities(self, theta: Floats) -> Floats:
        out = np.empty((self.n_rows, self.n_classes))
        self.fill(passes.PROBABILITIES, theta, out)
        return out

    def loss(self, theta: Floats) -> float:
        return self._sweep(passes.LOSS, theta)[0]

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        total, (gradient,) = self._sweep(passes.LOSS, theta, n_sums=1)
        return total, gradient

    def hessian_product(self, theta: Floats, v: Floats) -> Floats:
        return self._sweep(passes.HESSIAN_PRODUCT, v, self.probabilities_at(theta), n_sums=1)[1][0]

    def moments(self, factors: Floats) -> tuple[Floats, Floats]:
        sums, squares = self._sweep(passes.MOMENTS, None, np.ascontiguousarray(factors), n_sums=2)[1]
        return sums, squares

    def survey(self, *, with_leverage: bool) -> tuple[Floats, Floats]:
        leverage = np.empty((self.n_rows * with_leverage, 1))
        sums, squares = self._sweep(passes.SURVEY, None, leverage, n_sums=2)[1]
        if with_leverage:
            # Too little was known of the columns at first, so the first rows are visited again.
            start, early = self.span[0], self.n_rows // 8
            unlabelled = self.X, self.y[:0], self.weight[:0], self.n_classes, self.centre
            first_rows = CompiledBlock(*unlabelled, (start, start + early))
            first_rows.fill(passes.SQUARED_SCORES, inverse_mean_squares(squares), leverage[:early])
            self._keep_leverage(leverage)
        return sums[:, 0], squares[:, 0]

    def draw(self, chances: Floats) -> tuple[Integers, Floats]:
        # No candidate is longer than one unit of the line, so there are at most as many marks as candidates.
        drawn, multiple = np.empty(len(chances) + 1, np.intp), np.empty(len(chances) + 1)
        count = sampling.draw(chances, OFFSETS, drawn, multiple)
        return drawn[:count].copy(), multiple[:count].copy()

    def _places(self, columns: Integers) -> Integers:
        """For sparse rows, each column's place among ``columns``, or −1."""
        places = np.full(self.n_features, -1)
        places[columns] = np.arange(len(columns))
        return places

    def _numbers(self, rows: Integers | slice) -> Integers:
        """The numbers in X of some of the block's rows."""
        return (np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows) + self.span[0]

    def take(self, rows: Integers | slice, scale: Floats, columns: Integers) -> Floats:
        out = np.empty((len(scale), len(columns) + 1))
        columns = columns if isinstance(self.X, np.ndarray) else self._places(columns)
        outer_products.take(*self._arguments[:2], self._numbers(rows), np.ascontiguousarray(scale), columns, out)
        return out

    def outer_products(self, batches: Iterable[Terms], columns: Integers, n_groups: int) -> Floats:
        density = self.X.size / self.X.shape[0] / self.n_features
        if SCATTER_COST * density**2 >= 1:
            return super().outer_products(batches, columns, n_groups)
        shift, size = self._arguments[1], len(columns) + 1
        halves, scratch = np.zeros((n_groups, size, size)), (np.empty(size + 1, np.intp), np.empty(size + 1))
        X, places = csr_form(self.X), self._places(columns)
        for factor, group, rows in batches:
            if rows is None:
                factor, group, rows = (
                    factor.ravel(),
                    group.repeat(self.n_rows),
                    np.tile(np.arange(self.n_rows), len(group)),
                )
            outer_products.add_sparse(X, shift, self._numbers(rows), group, factor, places, *scratch, halves)
        return halves + halves.mT
