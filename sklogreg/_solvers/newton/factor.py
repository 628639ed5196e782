"""J's whole Hessian at one point, factored so as to solve Newton's equations.

With more than two classes, adding one vector to every class changes no probability. The L2 optimum sums to
zero over the classes, so the solutions here are made to do so too.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, svd
from scipy.linalg.blas import dtrsv

from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.diagonal import NO_CURVATURE, balance, fallback_curvature, invert
from sklogreg._types import Floats, Integers, Mask

#: Cholesky is trusted down to this eigenvalue of the scaled Hessian, where four digits are left.
_CHOLESKY_LIMIT = 1e-12
#: Pivots can hide a weak direction, but not one so far below this. Smaller ones call for the condition number.
_SOUND_PIVOT = 0.03
#: Directions weaker than this, against the columns' own size, count as exact dependence among the columns.
_RANK_LIMIT = 1e-11
#: QR and the singular values cost about ten times what Cholesky does, which is too much past this size.
LARGEST_QR = 1200
#: From this length, two triangular solves for one vector are quicker than LAPACK's routine for matrices.
_LONG_VECTOR = 100
#: This share of the diagonal outweighs a Hessian's rounding.
LEAST_RIDGE = 1e-14
#: An unknown with no curvature gets a pivot past this, so that it does not move.
NO_STEP = 1e149


def ridged_factor(matrix: Floats) -> Floats:
    """R with RᵀR = matrix plus the least ridge that lets Cholesky through. The diagonal is overwritten.

    If no ridge will do, R is so large that it gives no step.
    """
    diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1e300)
    # Rounding needs the first. The others are for a matrix whose rounding is worse than usual.
    for ridge in (LEAST_RIDGE, 1e-11, 1e-8, 1e-4):
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + ridge)
        factor, failed = lapack.dpotrf(matrix.T)
        if not failed:
            return np.asarray(factor)
    return np.diag(np.full(len(matrix), np.inf))


def ridged_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """g ↦ matrix⁻¹·g, by `ridged_factor`."""
    return functools.partial(substitute, ridged_factor(matrix)) if len(matrix) else np.zeros_like


def substitute(factor: Floats, g: Floats) -> Floats:
    """(RᵀR)⁻¹·g, for a Cholesky factor R."""
    if g.size > len(g) or len(g) < _LONG_VECTOR:
        return np.asarray(lapack.dpotrs(factor, g)[0])
    return np.asarray(dtrsv(factor, dtrsv(factor, g.ravel(), trans=1), overwrite_x=1).reshape(g.shape))


class TooDependent(Exception):
    """The columns are too nearly dependent for Cholesky, and too many for QR."""


class Factor:
    """The whole Hessian, from a sample of its terms or from all: by Cholesky if that is safe, else by QR."""

    def __init__(
        self,
        source: Objective,
        point: Point,
        n_terms: float,
        hessian: Floats | None = None,
        largest_qr: int = LARGEST_QR,
    ) -> None:
        self.source, self.point = source, point
        columns, width = source.columns, source.shape[1]
        #: The Hessian of the loss alone, over the source's columns and the intercept.
        self.hessian = source.hessian(point.theta, columns, n_terms) if hessian is None else hessian
        self._null: Floats | None = None
        self.by_qr = False

        matrix = self.hessian.copy()
        ridge = source.penalty.curvature(len(columns) + 1)
        if width == 1:
            matrix.ravel()[:: len(matrix) + 1] += ridge[:, 0]
        else:
            blocks = np.einsum("jkjl->jkl", matrix.reshape(len(columns) + 1, width, -1, width))
            blocks += ridge[:, :, None] * (np.eye(width) - 1 / width)
        keep = self._choose_unknowns(matrix)
        if keep is not None:
            matrix = matrix.take(keep, axis=0).take(keep, axis=1)
        scale = np.sqrt(matrix.diagonal())
        if not len(scale):
            self._solve: Callable[[Floats], Floats] = lambda g: g
            return
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=not source.blend.barrier)
        if not failed and (
            (factor.diagonal() / scale).min() > _SOUND_PIVOT or lapack.dpocon(factor / scale, 1.0)[0] > _CHOLESKY_LIMIT
        ):
            self._solve = functools.partial(substitute, factor)
        elif len(scale) <= largest_qr:
            self._factor_by_qr(n_terms, keep, scale)
        elif source.blend.barrier:  # The methods that use a barrier are the last resort.
            self._solve = ridged_solver(matrix)
        else:
            raise TooDependent

    def _choose_unknowns(self, matrix: Floats) -> Integers | None:
        """Set the places in θ that the system solves for. Return their places in ``matrix``, or None for all."""
        source, width = self.source, self.source.shape[1]
        diagonal = matrix.diagonal().reshape(-1, width)
        self._places: Integers | None = None
        self._flat: Mask | None = None
        solved = diagonal > NO_CURVATURE
        curved, rows = bool(solved.all()), source.unknowns
        if width == 1 and not len(source.held) and curved:
            return None
        solved[-1] &= source.free[-1]
        if not curved:
            self._flat = np.zeros(source.shape, dtype=bool)
            self._flat[rows] = ~solved & source.free[rows, None]
        if width > 1:
            # One class in each row serves as the reference. The best-determined one keeps the rest well apart.
            solved[np.arange(len(rows)), diagonal.argmax(axis=1)] = False
        keep = solved.ravel().nonzero()[0]
        self._places = rows[keep // width] * width + keep % width if len(source.held) else keep
        return keep

    def _factor_by_qr(self, n_terms: float, keep: Integers | None, scale: Floats) -> None:
        source, width = self.source, self.source.shape[1]
        root = source.hessian_root(self.point.theta, source.columns, n_terms)
        ridge = np.sqrt(source.penalty.curvature(len(source.columns) + 1)[:, 0])
        root = np.vstack([root, np.kron(np.diag(ridge), balance(np.eye(width)))])
        root = (root if keep is None else root[:, keep]) / scale
        # The quicker driver can fail to converge, so it is kept for sizes at which its speed matters.
        _, values, vectors = svd(np.linalg.qr(root, mode="r"), lapack_driver="gesvd" if len(scale) < 64 else "gesdd")
        # A column with a large offset has few digits left, and a direction made of their rounding is not real.
        offsets = np.abs(source.survey.centre) * np.sqrt(invert(source.survey.mean_square))
        offsets = offsets if self._places is None else offsets[self._places // width]
        real = values > _RANK_LIMIT + 1e-14 * np.abs(vectors) @ offsets
        half = vectors[real] / values[real, None] / scale
        self._solve = lambda g: half.T @ (half @ g)
        self._null, self.by_qr = vectors[~real] / scale, True

    def solve(self, g: Floats) -> Floats:
        """H⁻¹·g."""
        if self._places is None:
            return self._solve(g)
        result = np.zeros(g.shape)
        if self._flat is not None:
            result = g * self._flat * invert(fallback_curvature(self.source, self.point))
        result.ravel()[self._places] = self._solve(g.ravel()[self._places])
        return balance(result)

    def inverse(self) -> Floats:
        """`solve` as a matrix, in the order of ``theta.ravel()``."""
        size, width = self.source.shape
        if self._places is None:
            return self._solve(np.eye(size))
        result: Floats = np.zeros((size * width, size * width))
        result[np.ix_(self._places, self._places)] = self._solve(np.eye(len(self._places)))
        if width > 1:
            result = result.reshape(size, width, size, width)
            for axis in (1, 3):
                result -= result.mean(axis=axis, keepdims=True)
        return result.reshape(size * width, -1)

    @property
    def singular(self) -> bool:
        """Whether some direction has no curvature."""
        return self._flat is not None or (self._null is not None and len(self._null) > 0)

    def null_direction(self) -> Floats | None:
        """See `HessianMatrix`."""
        if not self.singular:
            return None
        direction = np.zeros(self.source.shape)
        if self._null is not None:
            places = slice(None) if self._places is None else self._places
            sizes = np.sqrt(np.repeat(self.source.survey.mean_square, direction.shape[1])[places])
            null = self._null / np.abs(self._null * sizes).max(axis=1, keepdims=True)
            direction.ravel()[places] = np.cos(np.arange(len(null))) @ null
        if self._flat is not None:
            direction += self._flat * np.sqrt(invert(self.source.survey.mean_square))[:, None]
        # A shift common to all the classes moves scores but no margin, and must not pass for separation.
        return balance(direction)

    def misses(self, g: Floats) -> bool:
        """See `HessianMatrix`."""
        if self._flat is not None and g[self._flat].any():
            return True
        if self._null is None:
            return False
        unseen = self._null @ (g.ravel() if self._places is None else g.ravel()[self._places])
        return bool(np.linalg.norm(unseen) > _RANK_LIMIT)
