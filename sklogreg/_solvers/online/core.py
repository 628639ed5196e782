"""The core of a wide stream's factor: the columns that most rows hold, or if those are many their main components."""

import math

import numpy as np
from scipy.linalg.blas import dgemm

from sklogreg._solvers.online.memory import Frequent, Moments, merged
from sklogreg._types import Floats, Integers, Matrix

#: The core has at most so many columns, and the sparse columns' links to it at most so many entries (16 MB).
_LARGEST_CORE, _MOST_LINKS = 128, 2**21
#: Each row visits the cores of all the classes, which have at most so many entries in all.
_LARGEST_FACTORS = 2**16
#: Where the frequent columns are more, the core is so many of their principal components.
_COMPONENTS = 8
#: The components follow a sample of each chunk: an eighth of it, but at least so many rows.
_SAMPLE = 100
#: The first sample takes so many steps of the power method, and later ones take one.
_FIRST_STEPS = 4
#: This much of the old axes keeps those that a short sample leaves open.
_STEADYING = 1e-3


def _orthonormal(columns: Floats) -> Floats:
    """Gram and Schmidt's basis, whose signs do not jump when the columns change a little."""
    axes, triangle = np.linalg.qr(columns)
    return np.asarray(axes * np.copysign(1.0, triangle.diagonal()))


def choose_frequent(moments: Moments, stored: Integers, width: int) -> Frequent:
    """The columns that over half the rows hold, from every column's moments and count of values."""
    columns, axes, sketch = np.flatnonzero(2 * stored > moments["rows"]), None, None
    room = min(_LARGEST_CORE, _MOST_LINKS // (len(stored) * width), math.isqrt(_LARGEST_FACTORS // width))
    if len(columns) > room:
        axes = _orthonormal(np.random.default_rng(0).standard_normal((len(columns), min(room, _COMPONENTS))))
        sketch = np.zeros(axes.shape)
    theirs = Moments(rows=moments["rows"], mean=moments["mean"][columns], variance=moments["variance"][columns])
    return Frequent(columns=columns, moments=theirs, axes=axes, sketch=sketch)


class Basis:
    """How the frequent columns become the core's columns, led by the intercept's, and the dense columns."""

    def __init__(self, frequent: Frequent, fit_intercept: bool) -> None:
        moments, self.columns, self.axes = frequent["moments"], frequent["columns"], frequent["axes"]
        self.one, self.centre = float(fit_intercept), moments["mean"] * fit_intercept
        self.rank = 1 + (len(self.columns) if self.axes is None else self.axes.shape[1])
        #: The mean square of each column about the centre.
        self.size = moments["variance"] + (moments["mean"] - self.centre) ** 2
        if self.axes is not None:
            self.spread = np.sqrt(self.size + (self.size == 0))[:, None]
            #: Centred rows times the first are their components, and those times the second's transpose explain them.
            self.weights, self.loadings = self.axes / self.spread, self.axes * self.spread

    def values(self, X: Matrix, rows: Integers) -> Floats:
        """A dense float64 copy of the frequent columns in some rows."""
        if not len(self.columns):
            return np.empty((len(rows), 0))
        X = X[rows] if len(self.columns) == X.shape[1] else X[rows][:, self.columns]
        return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)

    def split(self, X: Matrix, rows: Integers) -> tuple[Floats, Floats]:
        """The core's values and the dense ones, in some rows."""
        values, ones = self.values(X, rows), np.full((len(rows), 1), self.one)
        if self.axes is None:
            return np.concatenate([ones, values - self.centre], axis=1), np.empty((len(rows), 0))
        values -= self.centre
        components = values @ self.weights
        if components.size:
            dgemm(-1.0, self.loadings.T, components.T, 1.0, values.T, trans_a=True, overwrite_c=True)
        return np.concatenate([ones, components], axis=1), values

    def join(self, core: Floats, dense: Floats) -> tuple[Floats, Floats]:
        """The frequent columns' coefficients and the intercept, from the core's and the dense ones."""
        theta = core[1:] if self.axes is None else dense + self.weights @ (core[1:] - self.loadings.T @ dense)
        return theta, core[0] - self.centre @ theta

    def to_core(self) -> Floats:
        """The matrix that takes the frequent columns' coefficients to the core's, but for its intercept."""
        return np.eye(len(self.columns)) if self.axes is None else self.loadings.T


def followed(frequent: Frequent, X: Matrix, order: Integers, fit_intercept: bool) -> Frequent:
    """Newer moments and principal axes, by the power method on the first few rows of ``order``."""
    old, axes, sketch = frequent["moments"], frequent["axes"], frequent["sketch"]
    if axes is None or sketch is None:
        return frequent
    values = Basis(frequent, fit_intercept).values(X, order[: max(_SAMPLE, len(order) // 8)])
    values -= old["mean"]
    shift = np.full(len(values), 1 / len(values)) @ values
    variance = np.maximum(np.einsum("ij,ij->j", values, values) / len(values) - shift**2, 0.0)
    frequent = frequent | {"moments": merged(old, len(values), old["mean"] + shift, variance)}
    basis = Basis(frequent, fit_intercept)
    values += old["mean"] - basis.centre
    for _ in range(1 if sketch.any() else _FIRST_STEPS):
        new_sketch = sketch + values.T @ (values @ (axes / basis.spread)) / basis.spread
        axes = _orthonormal(new_sketch + _STEADYING * axes)
    return {**frequent, "axes": axes, "sketch": new_sketch}
