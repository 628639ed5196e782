"""Scores and probabilities of unlabelled rows."""

import numpy as np

from sklogreg._objective.survey import refuse_non_finite
from sklogreg._rows.compiled import passes
from sklogreg._rows.compiled.block import NOTHING, Block, class_axis, unpad
from sklogreg._rows.source import pass_cost, spans
from sklogreg._rows.threads import parallel_sum
from sklogreg._types import Array, Floats, Matrix

_NO_LABELS = np.empty(0, np.int32)

#: Picking out one coefficient costs as much as copying this many, and a new sparse matrix as much as that many.
_PICK_COST, _MATRIX_COST = 8, 20_000
#: A probability whose logarithm is above this rounds to 1 in float32.
_LOG_OF_ROUNDED_ONE = -(2.0**-25)


def check_width(n_features: int, coef: Matrix) -> None:
    if n_features != coef.shape[1]:
        raise ValueError(f"X has {n_features} features, but coef_ has {coef.shape[1]}.")


def predict(X: Matrix, coef: Matrix, intercept: Floats, what: int) -> Floats:
    """One of the outputs that `passes.predict` offers, for coefficients in scikit-learn's shapes."""
    check_width(X.shape[1], coef)
    sparse = not isinstance(X, np.ndarray)
    n_rows, n_classes = X.shape[0], max(coef.shape[0], 2)
    if sparse and 0 < _PICK_COST * X.nnz < coef.shape[0] * X.shape[1] - _MATRIX_COST:
        # A few rows of a wide model: copy only the coefficients that they use.
        used = X.indices[: X.nnz]
        X, coef = type(X)((X.data[: X.nnz], np.arange(X.nnz), X.indptr), shape=(n_rows, X.nnz)), coef[:, used]
    W = np.zeros((X.shape[1] + 1, *class_axis(n_classes)))
    theta = unpad(W, n_classes)
    theta[:-1], theta[-1] = (coef if isinstance(coef, np.ndarray) else coef.toarray()).T, intercept
    shift = NOTHING if sparse else np.zeros(X.shape[1] + 4)
    out = np.empty((n_rows, theta.shape[1] if what == passes.SCORES else n_classes))

    def count_faults(rows: tuple[int, int]) -> int:
        return not Block(X, _NO_LABELS, NOTHING, n_classes, rows).fill(W, shift, what, out[rows[0] : rows[1]])

    if parallel_sum(count_faults, spans(n_rows, pass_cost(n_rows, X.size, n_classes, sparse) / 2)):
        refuse_non_finite(X)
        raise ValueError("Some scores are not finite: X is too large for these coefficients, or they hold NaN or inf.")
    return out


def answer(X: Matrix, coef: Matrix, intercept: Floats, classes: Array, method: str) -> Array:
    """What the estimator's method of this name returns."""
    what = {"predict_proba": passes.PROBABILITIES, "predict_log_proba": passes.LOG_PROBABILITIES}
    out = predict(X, coef, intercept, what.get(method, passes.SCORES))
    if method == "predict":
        return classes.take((out[:, 0] > 0).view(np.uint8) if out.shape[1] == 1 else out.argmax(axis=1))
    out = (out[:, 0] if out.shape[1] == 1 else out).astype(X.dtype, copy=False)
    if method == "predict_log_proba" and out.dtype == np.float32:
        # Where `predict_proba` rounds to 1, the logarithm is 0, so that the two agree as scikit-learn requires.
        np.putmask(out, out > _LOG_OF_ROUNDED_ONE, 0.0)
    return out
