"""Checking X."""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklogreg._inputs.sparse import frame_to_sparse, is_sparse_frame, sound_csr
from sklogreg._types import FLOATS, Data, Matrix

#: Up to this many rows, a frame converts itself sooner than scikit-learn checks it, even if that takes a copy.
_SMALL_FRAME = 1000


def is_dask(data: Data) -> bool:
    """Whether this is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def refuse_dask(X: Data, what: str, instead: str) -> None:
    """Raise for Dask input where using it would mean gathering it whole."""
    if is_dask(X):
        raise ValueError(f"{what} cannot run on Dask input. {instead}")


def _is_plain(X: Data) -> bool:
    """Whether scikit-learn's checks, which take longer than a small fit, would pass X as it is."""
    known = type(X) is np.ndarray or type(X) is sp.csr_matrix or type(X) is sp.csr_array
    return known and X.ndim == 2 and X.dtype in FLOATS and 0 not in X.shape


def as_matrix(X: Data, *, for_fitting: bool = False, estimator: BaseEstimator | None = None) -> Matrix:
    """X as a `Matrix`. Every container and dtype comes through here.

    A fit squares the values, so ``for_fitting`` adds up any repeated entries of a sparse X.
    """
    if not isinstance(X, np.ndarray):
        X = frame_to_sparse(X) if is_sparse_frame(X) else X
        X = sound_csr(X, distinct=for_fitting) if sp.issparse(X) else X
    if not _is_plain(X):
        # Kernels find NaN and inf on their first pass, which spares a pass here.
        X = check_array(X, "csr", dtype=list(FLOATS), ensure_all_finite=False, estimator=estimator, input_name="X")
    if not isinstance(X, np.ndarray):
        return X
    readable = X.dtype in FLOATS and X.flags.aligned and (X.flags.c_contiguous or X.flags.f_contiguous)
    return np.asarray(X) if readable else np.array(X, X.dtype if X.dtype in FLOATS else np.float64, order="C")


def check_features(estimator: BaseEstimator, X: Data, *, reset: bool, for_fitting: bool = False) -> Matrix:
    """X as a `Matrix`. Records the columns on the estimator or, unless ``reset``, compares them."""
    names = getattr(estimator, "feature_names_in_", None)
    plain = X
    if names is not None:
        same = hasattr(X, "to_numpy") and hasattr(X, "columns") and np.asarray(X.columns).tolist() == names.tolist()
        plain = X.to_numpy() if same and len(X) <= _SMALL_FRAME and not is_sparse_frame(X) else None
    if _is_plain(plain) and (reset or plain.shape[1] == getattr(estimator, "n_features_in_", None)):
        if reset:
            estimator.n_features_in_ = plain.shape[1]
        return as_matrix(plain, for_fitting=for_fitting)
    # A frame's names are compared before its values are converted, since wrong columns explain a wrong type.
    if hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return as_matrix(X, for_fitting=for_fitting, estimator=estimator)
    matrix = as_matrix(X, for_fitting=for_fitting, estimator=estimator)
    validate_data(estimator, matrix, reset=reset, skip_check_array=True)
    return matrix
