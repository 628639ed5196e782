"""`MapFeature`."""

import bisect
import math
from typing import Any, Literal, Self

import numpy as np
import psutil
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

from sklogreg._inputs.features import as_matrix, check_features, is_dask
from sklogreg._linear import all_or_nothing
from sklogreg._parameters import BOOLEAN, ParameterError, check_parameters, integer, one_of, sequence
from sklogreg._rows.expansion import expand
from sklogreg._rows.survey import column_label
from sklogreg._types import Array, Data, Matrix

_MOST_COLUMNS = 1_000_000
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


class MapFeature(TransformerMixin, BaseEstimator):
    """Map columns to all their products up to a degree, in the course's order: 1, x₁, x₂, x₁², x₁x₂, x₂², …

    The result is that of scikit-learn's ``PolynomialFeatures``. Dense output of more than 1,000,000 columns, or
    larger than the machine's memory, is refused at once. So is sparse output of that many columns above degree 3.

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

    __module__ = "sklogreg"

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
                assert_all_finite(X, input_name="X", estimator_name="MapFeature")
            self._degrees = low if np.ndim(self.degree) else 0, high
            self._check_size(X, 1)
            self.n_output_features_ = self._count(*self._degrees)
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

    def _count(self, low: int, high: int) -> int:
        n, low = self.n_features_in_, max(low, 1)
        if self.interaction_only:
            terms = sum(math.comb(n, k) for k in range(low, min(high, n) + 1))
        else:
            terms = math.comb(n + high, n) - math.comb(n + low - 1, n)
        return terms + bool(self.include_bias)

    def _check_size(self, X: Matrix, n_rows: int) -> None:
        """Refuse output that is too large, and say what would fit."""
        (low, high), dense = self._degrees, isinstance(X, np.ndarray)
        row_bytes = n_rows * X.dtype.itemsize * dense

        def too_large(degree: int) -> bool:
            columns = self._count(min(low, degree), degree)
            # Lower terms are computed even when they are not kept. Above degree 3, sparse ones go column by column.
            wide = (dense or degree > 3) and max(columns, self._count(0, degree) // 100) > _MOST_COLUMNS
            # Asking the system takes longer than a small transform.
            return wide or (columns * row_bytes > 2**27 and columns * row_bytes > psutil.virtual_memory().total)

        if too_large(high):
            columns = self._count(low, high)
            fitting = bisect.bisect_left(range(high), True, key=too_large) - 1
            size = f" ({columns * X.shape[0] * X.dtype.itemsize / 1e9:,.1f} GB)" if dense and columns < 1e100 else ""
            raise ValueError(
                f"degree={self.degree} on {self.n_features_in_} columns makes {columns:,} columns{size}. The limits "
                f"are {_MOST_COLUMNS:,} columns and this machine's memory. The highest degree that fits is {fitting}."
            )

    def _expand(self, X: Data) -> Matrix:
        X = as_matrix(X)
        self._check_size(X, X.shape[0])
        if isinstance(X, np.ndarray):
            settings = (bool(self.interaction_only), bool(self.include_bias), self.n_output_features_, self.order)
            terms, finite = expand(X, self._degrees[1], *settings)
        else:
            X = X.copy()
            X.sum_duplicates()
            assert_all_finite(X, input_name="X", estimator_name="MapFeature")
            with np.errstate(over="ignore", invalid="ignore"):  # Reported below.
                terms = type(X)(self._reference().transform(X)).astype(X.dtype, copy=False)
            finite = bool(np.isfinite(terms.data).all())
        if not finite:
            assert_all_finite(X, input_name="X", estimator_name="MapFeature")
            sizes = abs(X).max(axis=0)
            column = column_label(int(sizes.argmax()), getattr(self, "feature_names_in_", None))
            raise ValueError(
                f"Column {column} of X reaches {sizes.max():.3g}, so its terms of degree {self._degrees[1]} overflow "
                f"{X.dtype}. Scale the columns first, for example with StandardScaler."
            )
        return terms
