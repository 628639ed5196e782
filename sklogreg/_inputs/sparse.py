"""Sparse input of any format, as CSR whose indices can be trusted.

Neither the kernels nor SciPy's conversions check bounds, and a matrix's arrays can be edited after it is made. So
nothing is taken on trust here, not even SciPy's cached flags such as ``has_canonical_format``.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sklogreg._rows.entries import in_bounds, is_sorted, may_repeat
from sklogreg._types import FLOATS, Data, Matrix

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))


def is_sparse_frame(X: Data) -> bool:
    """Whether this is a pandas frame whose columns are all sparse."""
    return hasattr(X, "columns") and hasattr(getattr(X, "sparse", None), "to_coo")


def frame_to_sparse(frame: Data) -> Any:
    """A sparse frame as a CSC matrix. pandas' own conversion needs every column to have one type, and to omit zeros."""
    places, values = [], []
    for _, series in frame.items():
        column = series.array
        if column.fill_value in {0}:  # Unlike ==, this also answers for pandas.NA.
            places.append(column.sp_index.indices)
            values.append(column.sp_values)
        else:
            dense = np.asarray(column)
            places.append(np.flatnonzero(dense))
            values.append(dense[places[-1]])
    starts = np.cumsum([0, *map(len, places)])
    return sp.csc_matrix((np.concatenate(values), np.concatenate(places), starts), shape=frame.shape)


def _damaged(name: str) -> ValueError:
    return ValueError(f"{name} is a damaged sparse matrix: its indices point outside it.")


def _checked_compressed(X: Any, name: str) -> Any:
    """A CSR, CSC or BSR matrix with every index in bounds, and with arrays that kernels can read."""
    data, indices, starts = X.data, X.indices, X.indptr
    if not indices.ndim == starts.ndim == 1 or data.ndim != (3 if X.format == "bsr" else 1):
        raise _damaged(name)
    n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, n_minor = n_major // data.shape[1], n_minor // data.shape[2]
    if len(starts) != n_major + 1 or len(data) != len(indices):
        raise _damaged(name)
    readable = all(part.flags.c_contiguous and part.flags.aligned for part in (data, indices, starts))
    if not readable or indices.dtype != starts.dtype or indices.dtype not in _INDEX_TYPES:
        X = type(X)((data.copy(), indices.astype(np.int64), starts.astype(np.int64)), shape=X.shape)
    if not in_bounds(X.indices, X.indptr, n_minor):
        raise _damaged(name)
    return X


def _to_csr(X: Any, name: str) -> Any:
    """Convert from another format, after checking whatever the conversion will index."""
    if X.format in ("csc", "bsr"):
        return _checked_compressed(X, name).tocsr()
    if X.format == "lil":
        if not len(X.rows) == len(X.data) == X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            raise _damaged(name)
        return X.tocsr()
    # The constructors of the other formats check the arrays that they are given.
    X = X.tocoo() if X.format == "dok" else X
    try:
        return type(X)((X.data, X.offsets if X.format == "dia" else X.coords), shape=X.shape).tocsr()
    except ValueError as error:
        raise _damaged(name) from error


def sound_csr(X: Any, name: str = "X", *, distinct: bool = False, ordered: bool = False) -> Matrix:
    """A sparse matrix as CSR with every index in bounds, copied only if need be. Real values become floats.

    With ``distinct``, no entry is stored twice. With ``ordered``, each row's entries are sorted as well.
    """
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, but {name} is a sparse array of shape {X.shape}.")
    X = _checked_compressed(X if X.format == "csr" else _to_csr(X, name), name)
    # Repeated entries are added in their own type, as `toarray` does: True and True make True.
    converted = X.dtype not in FLOATS and X.dtype.kind != "c"
    if (ordered or converted or distinct) and not is_sorted(X) and (ordered or converted or may_repeat(X)):
        X = X.copy()
        X.sum_duplicates()
    return type(X)((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape) if converted else X
