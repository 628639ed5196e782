"""Arrays as the kernels take them. This module does not import numba."""

import numpy as np

from sklogreg._types import Array, Floats, Integers, Matrix

#: A CSR matrix's values, their columns, and where each row starts.
type Csr = tuple[Array, Integers, Integers]
type Stored = Array | Csr

_UNSIGNED = {4: np.uint32, 8: np.uint64}


def unsigned(indices: Integers) -> Integers:
    """A view of CSR indices that spares each look-up the test for a negative index."""
    return indices.view(_UNSIGNED[indices.itemsize])


def csr_form(X: Matrix) -> Csr:
    """A CSR matrix as its three arrays."""
    return X.data, unsigned(X.indices), unsigned(X.indptr)


def kernel_form(X: Matrix) -> Stored:
    """An array as it is, and otherwise `csr_form`."""
    return X if isinstance(X, np.ndarray) else csr_form(X)


def shift_for(X: Matrix, centre: Floats) -> Floats:
    """What the kernels subtract from X's stored values."""
    return np.concatenate([centre, np.zeros(4)]) if isinstance(X, np.ndarray) or centre.any() else np.empty(0)


def class_axis(n_classes: int, width: int) -> tuple[int, ...]:
    """The trailing shape that holds ``width`` scores in the kernels for so many classes."""
    return () if n_classes == 2 else (-(-width // 4) * 4,)


def pad(theta: Floats, n_classes: int) -> Floats:
    """θ as the kernels for so many classes take it. This may be a view."""
    if n_classes == 2 or theta.shape[1] % 4 == 0:
        theta = theta if theta.flags.carray else theta.copy()
        return theta.ravel() if n_classes == 2 else theta
    padded = np.zeros((len(theta), *class_axis(n_classes, theta.shape[1])))
    padded[:, : theta.shape[1]] = theta
    return padded


def unpad(W: Floats, n_classes: int, width: int) -> Floats:
    """A view of what `pad` made, or of a stack of those, in the shape of θ."""
    return W[..., None] if n_classes == 2 else W[..., :width]
