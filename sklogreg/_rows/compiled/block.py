"""A block: the rows that one thread or worker handles in one call, and the passes over them."""

from typing import Any

import numpy as np

from sklogreg._rows.compiled import outer_products, passes
from sklogreg._rows.compiled.tiles import PAGE_COLUMNS
from sklogreg._types import Array, Floats, Integers, Matrix

NOTHING: Floats = np.empty(0)
_UNSIGNED = {4: np.uint32, 8: np.uint64}

#: With fewer rows than this, the coefficients stay in the cache however they are aligned.
_CACHED_ROWS = 1000


def unsigned(indices: Integers) -> Integers:
    """A view of CSR indices that spares each look-up the test for a negative index."""
    return indices.view(_UNSIGNED[indices.itemsize])


def kernel_form(X: Matrix) -> Any:
    """X as kernels take it."""
    return X if isinstance(X, np.ndarray) else (X.data, unsigned(X.indices), unsigned(X.indptr))


def class_axis(n_classes: int) -> tuple[int, ...]:
    """The trailing shape of coefficients and scores in kernels."""
    return () if n_classes == 2 else (-(-n_classes // 4) * 4,)


def _zeros(shape: tuple[int, ...]) -> Floats:
    """Zeros for coefficients. In a large matrix, whose rows are visited at random, none straddles a cache line."""
    if len(shape) == 1 or shape[0] < _CACHED_ROWS:
        return np.zeros(shape)
    memory = np.zeros(shape[0] * shape[1] + 8)
    start = -memory.__array_interface__["data"][0] // 8 % 8
    return memory[start : start + shape[0] * shape[1]].reshape(shape)


def pad(theta: Floats) -> Floats:
    """θ, of shape (n_features + 1, 1 or n_classes), as kernels take it."""
    if theta.shape[1] == 1:
        return theta.ravel()
    padded = _zeros((len(theta), *class_axis(theta.shape[1])))
    padded[:, : theta.shape[1]] = theta
    return padded


def unpad(W: Floats, n_classes: int) -> Floats:
    """A view of what `pad` made, or of a stack of those, in the shape of θ."""
    return W[..., None] if n_classes == 2 else W[..., :n_classes]


def width_for(n_classes: int) -> int:
    """The number of θ's columns. Two classes need only one."""
    return 1 if n_classes == 2 else n_classes


def _tile_rows(X: Matrix, n_classes: int) -> int:
    """How many rows to take at a time. The bounds were measured; the speed is flat between them."""
    if not isinstance(X, np.ndarray):
        return 128 if n_classes == 2 else 32
    if X.flags.c_contiguous and n_classes == 2 and X.shape[1] >= PAGE_COLUMNS:
        return 4
    if X.flags.c_contiguous:
        # 32 kB stay in the L1 cache between the two products. More classes need longer sums to pay for G.
        return int(min(256 if n_classes == 2 else 64, max(8 if n_classes == 2 else 32, 4096 // X.shape[1]))) & ~3
    # In Fortran order each column of a tile is its own stream from memory, so tiles must be long.
    return 512 if n_classes == 2 else 136


class Block:
    """Rows ``start`` to ``stop`` of X, with their class numbers and weights. Nothing is copied.

    Methods take the coefficients from `pad`, and a ``shift`` from `Survey` or `no_shift`.
    """

    def __init__(
        self, X: Matrix, y: Integers, weight: Floats, n_classes: int, rows: tuple[int, int] | None = None
    ) -> None:
        self.X, self.y, self.weight, self.n_classes = X, y, weight, n_classes
        self.data = kernel_form(X)
        self.sparse = self.data is not X
        self.rows = (0, X.shape[0]) if rows is None else rows
        self.n_rows = self.rows[1] - self.rows[0]
        self.n_features: int = X.shape[1]
        self.tile = (_tile_rows(X, n_classes), *class_axis(n_classes))
        self._leverage: Array | None = None
        self._linearised: tuple[Floats, Floats] | None = None

    def own(self, values: Array) -> Array:
        """This block's part of ``y``, ``weight`` or a dense X."""
        return values[self.rows[0] : self.rows[1]]

    def scratch(self) -> tuple[Floats, Floats, Floats]:
        """Space for a tile's scores, their exponentials and the terms of their loss."""
        return np.empty(self.tile), np.empty(self.tile), np.empty((3, self.tile[0]))

    def accumulator(self) -> Floats:
        """Zeros for a kernel to gather column sums in."""
        return _zeros((self.n_features + 4, *self.tile[1:]))

    def evaluate(self, W: Floats, shift: Floats) -> tuple[float, Floats]:
        """The weighted sum of the losses, and its gradient."""
        G = self.accumulator()
        labels = self.n_classes, self.y, self.weight
        return passes.evaluate(self.data, W, shift, self.rows, *labels, *self.scratch(), G), G

    def value(self, W: Floats, shift: Floats) -> float:
        """The weighted sum of the losses."""
        labels, nothing = (self.n_classes, self.y, self.weight), np.empty((0, *self.tile[1:]))
        return passes.evaluate(self.data, W, shift, self.rows, *labels, *self.scratch(), nothing)

    def fill(self, W: Floats, shift: Floats, what: int, out: Floats) -> bool:
        """Write the rows' scores or probabilities to ``out``. Return whether all the scores were finite."""
        Z, E = np.empty(self.tile), np.empty(self.tile)
        return passes.predict(self.data, W, shift, self.rows, self.n_classes, what, Z, E, out)

    def predict(self, W: Floats, shift: Floats, what: int = passes.SCORES) -> Floats:
        """The rows' scores or probabilities."""
        out = np.empty((self.n_rows, 1 if W.ndim == 1 and what < passes.PROBABILITIES else self.n_classes))
        self.fill(W, shift, what, out)
        return out

    def survey(self, shift: Floats, with_leverage: bool) -> tuple[Floats, Floats]:
        """Each column's weighted sum and sum of squares, and then the total weight."""
        sums, squares, inverse = np.zeros((3, self.n_features + 4))
        leverage = np.empty(self.n_rows if with_leverage else 0, np.float32)
        # Each tile refreshes one number for each column, so a tile of sparse rows must be long enough to pay.
        length = (self.n_features + 256) & ~3 if self.sparse and with_leverage else _tile_rows(self.X, 2)
        passes.survey(self.data, self.weight, shift, self.rows, np.empty(length), sums, squares, inverse[:-3], leverage)
        if with_leverage:
            # A row of zero weight is not in the mean squares, so nothing bounds its leverage.
            self._leverage = np.fmin(leverage, 1e30, out=leverage) if self.weight.size else leverage
        return sums[:-3], squares[:-3]

    def leverage(self, shift: Floats) -> Array:
        """How unusual each row is."""
        if self._leverage is None:
            self.survey(shift, True)
        assert self._leverage is not None
        return self._leverage

    def variance(self, P: Floats) -> Floats:
        """weight·p·(1 − p) for each row and class."""
        variance = np.empty_like(P)
        outer_products.variances(P, self.weight, self.rows[0], variance)
        return variance

    def _probabilities(self, W: Floats, shift: Floats) -> Floats:
        """The probabilities at W, kept for as long as the same array is passed."""
        if self._linearised is None or self._linearised[0] is not W:
            self._linearised = None  # Free the old ones first.
            self._linearised = W, self.predict(W, shift, passes.PROBABILITIES)
        return self._linearised[1]

    def moments(self, W: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The intercept's row of the Hessian and the Hessian's diagonal, within each class."""
        return self.column_sums(self.variance(self._probabilities(W, shift)), shift)

    def column_sums(self, factors: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """Σ factor·x and Σ factor·x², for each class's ``factors``. Of two classes, only the second counts."""
        sums, squares = self.accumulator(), self.accumulator()
        passes.moments(self.data, sums, shift, self.rows, factors, np.empty(self.tile), squares)
        return sums, squares

    def hessian_product(self, W: Floats, shift: Floats, V: Floats) -> Floats:
        """The Hessian of the summed loss at W, times V."""
        G, P = self.accumulator(), self._probabilities(W, shift)
        passes.hessian_product(self.data, V, shift, self.rows, P, self.weight, np.empty(self.tile), G)
        return G
