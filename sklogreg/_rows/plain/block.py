"""The contract of a block, as products with a centred float64 copy of its rows."""

from functools import cached_property
from types import ModuleType

import numpy as np
import scipy.sparse as sp

from sklogreg._rows.block import Block, inverse_mean_squares
from sklogreg._rows.plain import loss
from sklogreg._types import Integers, Matrix, Tensor


class DenseBlock(Block):
    """Dense rows, from any library that follows the array API standard.

    `loss` and `loss_and_gradient` also take a stack of θ, and then give a stack of results.
    """

    @cached_property
    def _xp(self) -> ModuleType:
        namespace: ModuleType = self.X.__array_namespace__()
        return namespace

    @cached_property
    def _design(self) -> Tensor:
        """The transpose of the design matrix: each column is one x."""
        design = self._xp.empty((self.n_features + 1, self.n_rows), dtype=self._xp.float64, device=self.X.device)
        design[:-1, :], design[-1, :] = self.X[self.span[0] : self.span[1], :].T, 1.0
        design[:-1, :] -= self.centre[:, None]
        return design

    @cached_property
    def _targets(self) -> Tensor:
        return loss.targets(self._xp, self.y, self.n_classes)

    def _scores(self, theta: Tensor, squared: bool = False) -> Tensor:
        """x·θ, with a column for each sample."""
        return theta.mT @ (self._design**2 if squared else self._design)

    def _column_sums(self, factors: Tensor, squared: bool = False) -> Tensor:
        """Σ x ⊗ factors, from factors with a column for each sample."""
        return (self._design**2 if squared else self._design) @ factors.mT

    def _weighted(self, values: Tensor) -> Tensor:
        return values * self.weight if self.weight.size else values

    @cached_property
    def _weights(self) -> Tensor:
        return self._weighted(self._xp.ones(self.n_rows, dtype=self._xp.float64, device=self.y.device))

    def _loss_and_residuals(self, theta: Tensor) -> tuple[float, Tensor]:
        losses, residuals = loss.of_scores(self._xp, self._scores(theta), self._targets)
        return self._xp.vecdot(losses[..., 0, :], self._weights), residuals

    def scores(self, theta: Tensor, *, squared: bool = False) -> Tensor:
        return self._scores(theta, squared).T

    def probabilities(self, theta: Tensor) -> Tensor:
        return loss.probabilities(self._xp, self._scores(theta)).T

    def loss(self, theta: Tensor) -> float:
        return self._loss_and_residuals(theta)[0]

    def loss_and_gradient(self, theta: Tensor) -> tuple[float, Tensor]:
        total, residuals = self._loss_and_residuals(theta)
        return total, self._column_sums(self._weighted(residuals))

    def hessian_product(self, theta: Tensor, v: Tensor) -> Tensor:
        change = loss.curvature_product(self._xp, self.probabilities_at(theta).T, self._scores(v))
        return self._column_sums(self._weighted(change))

    def moments(self, factors: Tensor) -> tuple[Tensor, Tensor]:
        return self._column_sums(factors.T), self._column_sums(factors.T, squared=True)

    def survey(self, *, with_leverage: bool) -> tuple[Tensor, Tensor]:
        sums, squares = self.moments(self._weights[:, None])
        if with_leverage:
            self._keep_leverage(self.scores(inverse_mean_squares(squares), squared=True))
        return sums[:, 0], squares[:, 0]

    def take(self, rows: Integers | slice, scale: Tensor, columns: Integers) -> Tensor:
        xp, design = self._xp, self._design
        if columns.shape[0] < self.n_features:
            design = xp.concat([xp.take(design, columns, axis=0), design[-1:, :]])
        chosen = design[:, rows] if isinstance(rows, slice) else xp.take(design, rows, axis=1)
        return (chosen * scale).T


class SparseBlock(DenseBlock):
    """CSR rows. Only the products with them differ."""

    @cached_property
    def _xp(self) -> ModuleType:
        return np

    @cached_property
    def _rows(self) -> Matrix:
        """The centred rows, without the intercept's 1."""
        starts = self.X.indptr[self.span[0] : self.span[1] + 1]
        values, columns = (part[starts[0] : starts[-1]] for part in (self.X.data, self.X.indices))
        parts = values - self.centre.take(columns), columns, starts - starts[0]
        return sp.csr_array(parts, shape=(self.n_rows, self.n_features))

    @cached_property
    def _transposed(self) -> Matrix:
        return self._rows.T

    @cached_property
    def _squares(self) -> Matrix:
        """The transpose of the squared rows."""
        rows = self._rows
        return sp.csc_array((rows.data**2, rows.indices, rows.indptr), shape=rows.shape[::-1])

    def _scores(self, theta: Tensor, squared: bool = False) -> Tensor:
        # SciPy multiplies only matrices, so a stack of θ is laid side by side.
        flat = theta.mT.reshape(-1, self.n_features + 1).T
        scores = (self._squares.T if squared else self._rows) @ flat[:-1]
        return np.asarray(np.add(scores.T, flat[-1, :, None], order="C").reshape(*theta.shape[:-2], -1, self.n_rows))

    def _column_sums(self, factors: Tensor, squared: bool = False) -> Tensor:
        flat = factors.reshape(-1, self.n_rows).T
        sums = np.concatenate([(self._squares if squared else self._transposed) @ flat, flat.sum(axis=0)[None]])
        return np.asarray(sums.T.reshape(*factors.shape[:-1], -1).mT)

    def take(self, rows: Integers | slice, scale: Tensor, columns: Integers) -> Tensor:
        chosen = self._rows[rows]
        dense = (chosen if len(columns) == self.n_features else chosen[:, columns]).toarray()
        return np.column_stack([dense * scale[:, None], scale])
