"""The first pass over the rows: it checks the values, measures the columns and draws a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.utils import assert_all_finite

from sklogreg._rows.compiled.block import Block
from sklogreg._rows.source import Drawn, MemoryRows, Rows, draw, join
from sklogreg._types import Array, Floats, Matrix

#: The sample takes one row in this many, so that a whole fit to it costs less than one pass over the rest.
_THINNING = 16
#: It wants this many rows for each column and for each class, so that its Hessian describes the whole.
_ROWS_PER_COLUMN, _ROWS_PER_CLASS = 30, 100
#: With under this share of them it is too poor a guide to be worth drawing.
_LEAST_SHARE = 0.6
#: A smaller sample would save nothing: a pass over it already costs less than the Python around it.
_SMALLEST_SAMPLE = 2000
#: Past this many values (128 MB) it would no longer travel cheaply, and is large enough anyway.
_LARGEST_SAMPLE = 2**24


class Survey(NamedTuple):
    """What one pass tells of the rows. Each array but ``shift`` ends with an entry for the intercept."""

    #: What kernels subtract from the columns, so that large offsets do not cancel.
    shift: Floats
    #: The same in full, ending in a zero for the intercept.
    centre: Floats
    #: The weighted means of x − centre and of its square.
    mean: Floats
    mean_square: Floats
    #: Rows that stand for the rest, if the data are tall enough to gain by them.
    sample: MemoryRows | None


def _sample_size(rows: Rows) -> int:
    needed = max(_SMALLEST_SAMPLE, _ROWS_PER_COLUMN * rows.n_features, _ROWS_PER_CLASS * rows.n_classes)
    size = max(needed, min(rows.n_rows // _THINNING, _LARGEST_SAMPLE * rows.n_rows // max(rows.n_values, 1)))
    # Its parts are copied once more to join them, which on large data must stay within a quarter of X's size.
    size = min(size, rows.n_rows // (9 if rows.n_values > 2**21 else 4))
    return size if size >= _LEAST_SHARE * needed else 0


def refuse_non_finite(values: Matrix, name: str = "X", owner: str = "GDLogisticRegression") -> None:
    """Raise scikit-learn's error for NaN or infinity. It explains a failure, so it ignores ``assume_finite``."""
    with config_context(assume_finite=False):
        assert_all_finite(values, input_name=name, estimator_name=owner)


def _survey_block(block: Block, shift: Floats, sampler: tuple[float, Floats] | None) -> tuple[Array, Array, Drawn]:
    sums, squares = block.survey(shift, sampler is not None)
    if not np.isfinite(squares).all():
        refuse_non_finite(block.X)
        return np.zeros_like(sums), squares, []
    return sums, squares, draw(block, shift, *sampler) if sampler else []


def column_label(index: int, names: Sequence[str] | Array | None) -> str:
    """How messages refer to a column."""
    return str(index) if names is None else repr(str(names[index]))


def survey(rows: Rows, centre: Floats, *, sampled: bool, names: Array | None = None) -> Survey:
    """Measure the rows about ``centre``. Raise `ValueError` for a value that is not finite, or too large to square."""
    centre = np.concatenate([centre, np.zeros(4)])
    shift = centre if not rows.sparse or centre.any() else rows.no_shift()
    size = _sample_size(rows) if sampled else 0
    sums, squares, drawn = rows.sum(_survey_block, shift, rows.sampler(size) if size else None)
    # Sums of squares need some room below overflow: the solvers add them up, and multiply them by steps.
    if not squares.max() < 1e300:
        column = column_label(int(np.argmin(squares[:-1] < 1e300)), names)
        raise ValueError(
            f"Column {column} of X has values so large that their weighted squares overflow. "
            "Scale it down, for example with MaxAbsScaler."
        )
    sample = join(drawn, rows.n_classes) if size else None
    return Survey(shift, centre[:-3], sums / sums[-1], squares / sums[-1], sample)
