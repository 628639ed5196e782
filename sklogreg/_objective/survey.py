"""The first pass over the rows: it checks the values, measures the columns and draws a sample."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklogreg._rows import sampling
from sklogreg._rows.block import Block
from sklogreg._rows.checks import column_label, refuse_non_finite
from sklogreg._rows.source import MemoryRows, Rows, gathered, select_rows
from sklogreg._types import Array, Floats, Integers, Matrix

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
    """What one pass tells of the rows. Each array ends with an entry for the intercept."""

    #: What has been subtracted from the columns, so that large offsets do not cancel. The intercept's entry is zero.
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


#: The rows that one block adds to the sample, with their class numbers and weights.
_Drawn = tuple[Matrix, Integers, Floats]


def _draw(block: Block, share: float, favour: Floats) -> _Drawn:
    """Copy about this share of the block's rows, weighted so that sums over them estimate the block's."""
    chances = favour.take(block.y)
    chances *= block.leverage()
    if block.weight.size:
        chances *= block.weight
    chances *= sampling.sampling_rate(chances, share * block.n_rows + 1)
    rows, multiple = block.draw(chances)
    weight = block.weight[rows] * multiple if block.weight.size else multiple
    return select_rows(block.X, rows + block.span[0]), block.y[rows], weight


def _survey_block(block: Block, share: float, favour: Floats | None) -> tuple[Floats, Floats, list[_Drawn]]:
    sums, squares = block.survey(with_leverage=favour is not None)
    if not np.isfinite(squares).all():
        refuse_non_finite(block.X)
        return np.zeros(len(sums)), squares, []
    return sums, squares, [] if favour is None else [_draw(block, share, favour)]


def _join(drawn: list[_Drawn], rows: Rows) -> MemoryRows:
    """The blocks' samples as one set of rows."""
    parts, labels, weights = zip(*drawn, strict=True)
    X = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)
    sample = gathered(X, np.concatenate(labels), np.concatenate(weights), rows.n_classes)
    sample.small = rows.small  # Kernels that have been compiled for the rows may as well serve their sample.
    return sample.centred(rows.centre)


def survey(rows: Rows, *, sampled: bool, names: Array | None = None) -> Survey:
    """Measure the rows about their centre. Raise `ValueError` for a value whose square is not finite."""
    size = _sample_size(rows) if sampled else 0
    # Rare classes are favoured half way to equality: their rows say most, but curvature lies in all.
    favour = np.maximum(rows.class_totals / rows.class_totals.sum(), 1e-300) ** -0.5 if size else None
    with np.errstate(all="ignore"):
        sums, squares, drawn = rows.sum(_survey_block, size / rows.n_rows, favour)
    # Sums of squares need some room below overflow: the solvers add them up, and multiply them by steps.
    if not squares.max() < 1e300:
        column = column_label(int(np.argmin(squares[:-1] < 1e300)), names)
        raise ValueError(
            f"Column {column} of X has values so large that their weighted squares overflow. "
            "Scale it down, for example with MaxAbsScaler."
        )
    centre = np.concatenate([rows.centre, [0.0]])
    return Survey(centre, sums / sums[-1], squares / sums[-1], _join(drawn, rows) if size else None)


def refuse_unsound(rows: MemoryRows, names: Array | None) -> None:
    """Raise what `survey` would, for a caller that needs no measures. On sound rows this costs one dot product."""
    values = rows.X.data if rows.sparse else rows.X.ravel("K")
    if not np.vdot(values, values) * (rows.weight.max() if rows.weight.size else 1.0) < 1e300:
        survey(rows, sampled=False, names=names)
