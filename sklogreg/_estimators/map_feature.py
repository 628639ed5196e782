"""`MapFeature`."""

import bisect
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import psutil
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.validation import check_is_fitted

from sklogreg._estimators.linear import all_or_nothing
from sklogreg._estimators.parameters import BOOLEAN, ParameterError, check_parameters, integer, one_of, sequence
from sklogreg._inputs.features import check_features, is_dask
from sklogreg._inputs.sparse import sound_csr
from sklogreg._pickling import VersionedPickle
from sklogreg._rows.checks import column_label, refuse_non_finite
from sklogreg._rows.expansion import Recipe, expand_dense, expand_sparse, sparse_size
from sklogreg._types import Array, Data, Matrix

#: A dense row longer than this is a mistake, such as the default degree on a wide table.
_MOST_COLUMNS = 1_000_000
#: Sparse columns cost nothing, but their numbers must fit 64 bits.
_MOST_SPARSE_COLUMNS = 10**18
#: Terms below the lowest degree are computed though not kept, for one row at a time. So many count as one column.
_UNKEPT = 100
#: Up to this many bytes, asking the system for its memory would take longer than the transform.
_ALWAYS_FITS = 2**27
_DEGREE = integer(0)
_PARAMETERS = {
    "degree": _DEGREE
    | sequence(
        "a pair (min, max) of such integers with min <= max",
        lambda pair: len(pair) == 2 and all(map(_DEGREE.test, pair)) and pair[0] <= pair[1],
    ),
    "interaction_only": BOOLEAN,
    "include_bias": BOOLEAN,
    "order": one_of("C", "F"),
}
#: Where Linux tells a container its memory limit, under cgroups 2 and 1.
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def _memory_limit() -> int:
    """The bytes of memory in this machine, or in this container if it has fewer."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit != "max")])


class MapFeature(VersionedPickle, TransformerMixin, BaseEstimator):
    """Map columns to all their products up to a degree, in the course's order: 1, x₁, x₂, x₁², x₁x₂, x₂², …

    The result is that of scikit-learn's ``PolynomialFeatures``. Dense output of more than 1,000,000 columns, or
    larger than the machine's or container's memory, is refused at once. Sparse output is limited by memory and to
    1e18 columns.

    Parameters
    ----------
    degree : int or (int, int), default=6
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Whether to leave out every term in which a column appears twice.
    include_bias : bool, default=True
        Whether the first column is all ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input column in each term.
    n_output_features_ : int
        The number of terms.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a frame whose names are all strings.

    Examples
    --------
    >>> from sklogreg import MapFeature
    >>> MapFeature(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    def __init__(
        self,
        degree: int | tuple[int, int] = 6,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: Literal["C", "F"] = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Note the columns and count the terms.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : object, optional
            Ignored.

        Returns
        -------
        MapFeature
            This transformer.
        """
        check_parameters(self, _PARAMETERS)
        low, high = map(int, np.broadcast_to(self.degree, 2))
        if high == 0 and not self.include_bias:
            raise ParameterError("degree=0 with include_bias=False leaves no columns.")
        with all_or_nothing(self):
            if is_dask(X):
                from sklogreg._inputs.lazy import stand_in

                X = stand_in(X)
            X = check_features(self, X, reset=True)
            if not np.isfinite((X if isinstance(X, np.ndarray) else X.data).sum()):
                refuse_non_finite(X, owner="MapFeature")
            self._degrees = low if np.ndim(self.degree) else 0, high
            self._check_size(X, memory=False)
            self.n_output_features_ = self._recipe().count(X.shape[1])
        return self

    def transform(self, X: Data) -> Data:
        """Compute the terms.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray, sparse matrix or Dask array of shape (n_samples, n_output_features_)
            The terms: float32 if X is, and otherwise float64.
        """
        if not hasattr(self, "_degrees"):
            check_is_fitted(self)
        if is_dask(X):
            from sklogreg._inputs.lazy import lazy_transform

            return lazy_transform(self, X)
        terms = self._expand(check_features(self, X, reset=False))
        return terms.tocsc() if sp.issparse(X) and X.format == "csc" else terms

    @property
    def powers_(self) -> Array:
        """The exponent of each input column in each term."""
        return np.asarray(self._reference().powers_)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Name the terms.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input columns' names. The default is those seen by `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of str objects
            Names such as "1", "x0" and "x0^2 x1".
        """
        reference = self._reference()
        if hasattr(self, "feature_names_in_"):
            reference.feature_names_in_ = self.feature_names_in_
        return np.asarray(reference.get_feature_names_out(input_features))

    def _reference(self) -> PolynomialFeatures:
        """The same map in scikit-learn. It is not stored, so that pickles hold only plain values."""
        check_is_fitted(self)
        reference = PolynomialFeatures(
            self._degrees, interaction_only=self.interaction_only, include_bias=self.include_bias
        )
        return reference.set_output(transform="default").fit(np.zeros((1, self.n_features_in_)))

    def _recipe(self) -> Recipe:
        return Recipe(*self._degrees, bool(self.interaction_only), bool(self.include_bias))

    def _check_size(self, X: Matrix, *, memory: bool = True) -> None:
        """Refuse output that is too large, and say what would fit."""
        wanted, dense = self._recipe(), isinstance(X, np.ndarray)
        most = _MOST_COLUMNS if dense else _MOST_SPARSE_COLUMNS

        def size(recipe: Recipe) -> int:
            if dense:
                return int(len(X) * X.dtype.itemsize) * recipe.count(X.shape[1])
            return int(X.dtype.itemsize + np.dtype(np.intp).itemsize) * sparse_size(X, recipe)

        def too_large(degree: int) -> bool:
            recipe = wanted._replace(low=min(wanted.low, degree), high=degree)
            if max(recipe.count(X.shape[1]), recipe.up_to(degree, X.shape[1]) // (_UNKEPT if dense else 1)) > most:
                return True
            return memory and (needed := size(recipe)) > _ALWAYS_FITS and needed > _memory_limit()

        if too_large(wanted.high):
            columns = wanted.count(X.shape[1])
            fitting = bisect.bisect_left(range(wanted.high), True, key=too_large) - 1
            amount = f" ({size(wanted) / 1e9:,.1f} GB)" if size(wanted) < 1e100 else ""
            raise ValueError(
                f"degree={self.degree} on {X.shape[1]} columns makes {columns:,} columns{amount}. The limits "
                f"are {most:,} columns and this machine's memory. The highest degree that fits is {fitting}."
            )

    def _expand(self, X: Matrix) -> Matrix:
        X = X if isinstance(X, np.ndarray) else sound_csr(X, ordered=True)
        self._check_size(X)
        if isinstance(X, np.ndarray):
            terms, finite = expand_dense(X, self._recipe(), self.order)
        else:
            terms, finite = expand_sparse(X, self._recipe())
        if not finite:
            refuse_non_finite(X, owner="MapFeature")
            sizes = abs(X).max(axis=0)
            column = column_label(int(sizes.argmax()), getattr(self, "feature_names_in_", None))
            raise ValueError(
                f"Column {column} of X reaches {sizes.max():.3g}, so its terms of degree {self._degrees[1]} overflow "
                f"{X.dtype}. Scale the columns first, for example with StandardScaler."
            )
        return terms
