"""Type aliases shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Array = NDArray[Any]
#: A start and a stop.
type Span = tuple[int, int]

#: An array of any library that follows the array API standard, which has no type of its own.
type Tensor = Any
#: Whatever users hold: an array, a list, a frame, a sparse matrix or a Dask collection.
type Data = Any
#: Checked features: a contiguous float32 or float64 array, or a CSR matrix of those types.
type Matrix = Any
#: The types that kernels read. Any other is converted to the first.
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
