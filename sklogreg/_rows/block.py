"""The contract of a block: the rows that one thread or worker handles in one call.

Below, x is a row less the block's ``centre``, followed by a 1 for the intercept. So θ has n_features + 1 rows. It has
one column for two classes, and otherwise a column for each class. Sums are over the block's rows, and carry no
penalty. `plain` implements the contract in NumPy and SciPy, and `compiled` does so with kernels.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sklogreg._rows import sampling
from sklogreg._types import Array, Floats, Integers, Matrix, Span

#: An empty array of weights means that every row counts once.
UNWEIGHTED: Floats = np.empty(0)
#: The groups of `Terms` that all belong to one sum.
ONE_GROUP: Integers = np.zeros(1, np.intp)
#: Rows are gathered for BLAS in chunks of about this many values: 1 MB, which stays in the cache.
CHUNK_VALUES = 2**17
#: BLAS needs this many rows at once to repay its sweep over the result.
_FEWEST_ROWS = 256
#: One product added in place by a kernel takes about as long as this many in BLAS.
SCATTER_COST = 16


def width_for(n_classes: int) -> int:
    """The number of θ's columns. Two classes need only one."""
    return 1 if n_classes == 2 else n_classes


def inverse_mean_squares(squares: Floats) -> Floats:
    """1/(each column's mean square), or zero if there is none. The sums of ``squares`` end with the total weight."""
    inverse = np.zeros(squares.shape)
    np.divide(squares[-1], squares, out=inverse, where=squares > 1e-290)
    return inverse


class Terms(NamedTuple):
    """Outer products factor·x·xᵀ, each of which belongs to the sum of one group.

    With ``rows``, each term has a factor, a row and a group, and they are sorted by group. Without, every row has a
    term in each of the groups, and ``factor`` has a line for each group.
    """

    factor: Floats
    group: Integers
    rows: Integers | None = None


class Block(ABC):
    """A ``span`` of the rows of X, with their class numbers and weights.

    In sparse rows only the stored values are centred, so a column with a centre must be stored in every row.
    """

    def __init__(self, X: Matrix, y: Integers, weight: Floats, n_classes: int, centre: Floats, span: Span) -> None:
        self.X, self.n_classes, self.centre, self.span = X, n_classes, centre, span
        self.y, self.weight = y[span[0] : span[1]], weight[span[0] : span[1]]
        self.n_rows, self.n_features = span[1] - span[0], int(X.shape[1])
        self._leverage: Array | None = None
        self._linearised: tuple[Floats, Floats] | None = None

    @abstractmethod
    def scores(self, theta: Floats, *, squared: bool = False) -> Floats:
        """x·θ for each row, or x²·θ."""

    @abstractmethod
    def probabilities(self, theta: Floats) -> Floats:
        """Each row's probability of each class."""

    @abstractmethod
    def loss(self, theta: Floats) -> float:
        """Σ weight·loss."""

    @abstractmethod
    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """Σ weight·loss, and its gradient Σ weight·x ⊗ (probabilities − label)."""

    @abstractmethod
    def hessian_product(self, theta: Floats, v: Floats) -> Floats:
        """The Hessian of Σ weight·loss at θ, times v."""

    @abstractmethod
    def moments(self, factors: Floats) -> tuple[Floats, Floats]:
        """Σ x ⊗ factors and Σ x² ⊗ factors, for factors with a row for each row."""

    @abstractmethod
    def survey(self, *, with_leverage: bool) -> tuple[Floats, Floats]:
        """Σ weight·x and Σ weight·x². On request, work out the `leverage` in the same pass."""

    @abstractmethod
    def take(self, rows: Integers | slice, scale: Floats, columns: Integers) -> Floats:
        """A dense copy of scale·x for some rows, over some columns and the intercept."""

    # The rest is built on those.

    def _keep_leverage(self, leverage: Floats) -> None:
        # A row of zero weight is not in the mean squares, so nothing bounds its leverage.
        self._leverage = (np.fmin(leverage, 1e30) if self.weight.size else leverage)[:, 0].astype(np.float32)

    def leverage(self) -> Array:
        """About Σ x²/(the column's mean square) for each row. It is large for an outlier and for a rare dummy."""
        if self._leverage is None:
            self.survey(with_leverage=True)
        assert self._leverage is not None
        return self._leverage

    def draw(self, chances: Floats) -> tuple[Integers, Floats]:
        """`sampling.draw`, for candidates that come from these rows."""
        return sampling.draw(chances)

    def probabilities_at(self, theta: Floats) -> Floats:
        """`probabilities`, kept for as long as the same array is passed."""
        if self._linearised is None or self._linearised[0] is not theta:
            self._linearised = None  # Free the old ones first.
            self._linearised = theta, self.probabilities(theta)
        return self._linearised[1]

    def scaled_rows(self, terms: Terms, columns: Integers, copies: int = 1) -> Iterator[tuple[int, Floats]]:
        """Runs of rows √factor·x that share a group, with its number. ``copies`` of a run fit the cache."""
        length = max(CHUNK_VALUES // ((len(columns) + 1) * copies), _FEWEST_ROWS)
        for start in range(0, terms.factor.shape[-1], length):
            part = slice(start, start + length)
            scale = np.sqrt(terms.factor[..., part])
            if terms.rows is None:
                yield from zip(terms.group, (self.take(part, line, columns) for line in scale), strict=True)
                continue
            rows, group = self.take(terms.rows[part], scale, columns), terms.group[part]
            cuts = (group[1:] != group[:-1]).nonzero()[0] + 1
            for first, last in itertools.pairwise([0, *cuts.tolist(), len(group)]):
                yield group[first], rows[first:last]

    def outer_products(self, batches: Iterable[Terms], columns: Integers, n_groups: int) -> Floats:
        """The sum of each group's terms, over ``columns`` and the intercept."""
        sums = np.zeros((n_groups, len(columns) + 1, len(columns) + 1))
        for terms in batches:
            for group, rows in self.scaled_rows(terms, columns):
                sums[group] += rows.T @ rows
        return sums
