"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
#: A start and a stop.
Span: TypeAlias = tuple[int, int]

#: An array of any library that follows the array API standard, which has no type of its own.
Tensor: TypeAlias = Any
#: Whatever users hold: an array, a list, a frame, a sparse matrix or a Dask collection.
Data: TypeAlias = Any
#: Checked features: a contiguous float32 or float64 array, or a CSR matrix of those types.
Matrix: TypeAlias = Any
#: The types that kernels read. Any other is converted to the first.
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
