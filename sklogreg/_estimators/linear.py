"""What both classifiers do once they have coefficients."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sklogreg._compat import AutoRequestMixin, preferred_csr
from sklogreg._inputs.features import check_features, is_dask
from sklogreg._inputs.sparse import sound_csr
from sklogreg._pickling import VersionedPickle
from sklogreg._rows.block import width_for
from sklogreg._rows.prediction import answer, check_width
from sklogreg._types import Array, Data, Floats, Matrix


@contextlib.contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Put the estimator's attributes back if the block fails or is interrupted."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class LinearClassifier(VersionedPickle, AutoRequestMixin, ClassifierMixin, BaseEstimator):
    """Predictions from ``coef_``, ``intercept_`` and ``classes_``, which users may also set by hand."""

    classes_: Array
    coef_: Matrix
    intercept_: Floats

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def penalty(self) -> str:
        """The kind of penalty that ``l1_ratio`` gives: "l2", "elasticnet" or "l1". ``SelectFromModel`` reads it."""
        return {0: "l2", 1: "l1"}.get(self.l1_ratio, "elasticnet")

    def _coefficients(self) -> tuple[Matrix, Floats]:
        """``coef_`` and ``intercept_``, checked against each other and against the classes."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        coef, intercept = self.coef_, np.asarray(self.intercept_, dtype=np.float64).ravel()
        if isinstance(coef, np.ndarray) or not sp.issparse(coef):
            coef = np.array(coef, dtype=np.float64, ndmin=2, copy=None)
        else:
            coef = sound_csr(coef, "coef_")
        if len(self.classes_) < 2:
            raise ValueError(f"classes_ must hold at least 2 classes. Got {self.classes_!r}.")
        width = width_for(len(self.classes_))
        if coef.ndim != 2 or coef.shape[0] != width or intercept.size not in (1, width):
            raise ValueError(
                f"For {len(self.classes_)} classes, coef_ must have shape ({width}, n_features) and intercept_ "
                f"shape ({width},). They have {coef.shape} and {intercept.shape}."
            )
        return coef, intercept

    def _theta(self, n_features: int | None = None) -> Floats:
        """A dense copy of the coefficients, with a column for each score and the intercepts in the last row."""
        coef, intercept = self._coefficients()
        check_width(coef.shape[1] if n_features is None else n_features, coef)
        theta = np.empty((coef.shape[1] + 1, coef.shape[0]))
        theta[:-1], theta[-1] = (coef if isinstance(coef, np.ndarray) else coef.toarray()).T, intercept
        if not np.isfinite(theta).all():
            raise ValueError("coef_ or intercept_ contains NaN or infinity.")
        return theta

    def _answer(self, X: Data, method: str) -> Array:
        coef, intercept = self._coefficients()
        if is_dask(X):
            from sklogreg._inputs.lazy import lazy_answer

            return lazy_answer(self, X, coef, intercept, method)  # type: ignore[no-any-return]
        return answer(check_features(self, X, reset=False), coef, intercept, np.asarray(self.classes_), method)

    def decision_function(self, X: Data) -> Array:
        """Compute the scores θᵀx.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. Here and in the other predictions, Dask input gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of ``classes_[1]``.
        """
        return self._answer(X, "decision_function")

    def predict(self, X: Data) -> Array:
        """Predict each row's likeliest class. A tie goes to the first.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        return self._answer(X, "predict")

    def predict_proba(self, X: Data) -> Array:
        """Compute each class's probability.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``, and float32 if X is.
        """
        return self._answer(X, "predict_proba")

    def predict_log_proba(self, X: Data) -> Array:
        """Compute the logarithm of each class's probability, which is finite however large the scores.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``, and float32 if X is.
        """
        return self._answer(X, "predict_log_proba")

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        float
            The share of the weight that is classified correctly.
        """
        if is_dask(X):
            from sklogreg._inputs.lazy import lazy_accuracy

            return lazy_accuracy(self, X, y, sample_weight, *self._coefficients())
        return float(super().score(X, y, sample_weight))

    def sparsify(self) -> Self:
        """Store ``coef_`` as CSR, in the class that scikit-learn's ``sparse_interface`` names, to save memory."""
        self.coef_ = preferred_csr(self._coefficients()[0])
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again."""
        coef, _ = self._coefficients()
        if sp.issparse(coef):
            self.coef_ = coef.toarray()
        return self
