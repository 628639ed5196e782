"""Scores and probabilities of unlabelled rows."""

import numpy as np

from sklogreg._rows.block import UNWEIGHTED
from sklogreg._rows.checks import refuse_non_finite
from sklogreg._rows.plain import loss
from sklogreg._rows.source import pass_cost, spans
from sklogreg._rows.threads import parallel_sum
from sklogreg._types import Array, Floats, Matrix, Span

_NO_LABELS = np.empty(0, np.int32)

#: A prediction is a single pass, so the kernels save a millisecond only once a fit's pass would cost this much.
_SMALL_PREDICTION = 2e6
#: Picking out one coefficient costs as much as copying this many, and a new sparse matrix as much as that many.
_PICK_COST, _MATRIX_COST = 8, 20_000
#: A probability whose logarithm is above this rounds to 1 in float32.
_LOG_OF_ROUNDED_ONE = -(2.0**-25)


def check_width(n_features: int, coef: Matrix) -> None:
    if n_features != coef.shape[1]:
        raise ValueError(f"X has {n_features} features, but coef_ has {coef.shape[1]}.")


def _plain(X: Matrix, coef: Floats, intercept: Floats, method: str) -> tuple[Floats, bool]:
    """The rows' scores or probabilities, and whether all the scores were finite."""
    with np.errstate(all="ignore"):
        scores = np.add(coef @ X.T if isinstance(X, np.ndarray) else (X @ coef.T).T, intercept[:, None], order="C")
        formula = {"predict_proba": loss.probabilities, "predict_log_proba": loss.log_probabilities}.get(method)
        return (formula(np, scores) if formula else scores).T, bool(np.isfinite(scores).all())


def _compiled(X: Matrix, coef: Floats, intercept: Floats, method: str, cost: float) -> tuple[Floats, bool]:
    """`_plain`, by the kernels and on every thread."""
    from sklogreg._rows.compiled import passes
    from sklogreg._rows.compiled.block import CompiledBlock

    task = {"predict_proba": passes.PROBABILITIES, "predict_log_proba": passes.LOG_PROBABILITIES}.get(
        method, passes.SCORES
    )
    theta, centre, n_classes = np.empty((X.shape[1] + 1, len(coef))), np.zeros(X.shape[1]), max(len(coef), 2)
    theta[:-1], theta[-1] = coef.T, intercept
    out = np.empty((X.shape[0], len(coef) if task == passes.SCORES else n_classes))

    def count_faults(span: Span) -> int:
        return not CompiledBlock(X, _NO_LABELS, UNWEIGHTED, n_classes, centre, span).fill(
            task, theta, out[slice(*span)]
        )

    return out, not parallel_sum(count_faults, spans(len(out), cost / 2))


def answer(X: Matrix, coef: Matrix, intercept: Floats, classes: Array, method: str) -> Array:
    """What the estimator's method of this name returns, for coefficients in scikit-learn's shapes."""
    check_width(X.shape[1], coef)
    sparse = not isinstance(X, np.ndarray)
    if sparse and 0 < _PICK_COST * X.nnz < coef.shape[0] * X.shape[1] - _MATRIX_COST:
        # A few rows of a wide model: copy only the coefficients that they use.
        used = X.indices[: X.nnz]
        X, coef = type(X)((X.data[: X.nnz], np.arange(X.nnz), X.indptr), shape=(X.shape[0], X.nnz)), coef[:, used]
    coef = coef if isinstance(coef, np.ndarray) else coef.toarray()
    cost = pass_cost(X.shape[0], X.size, len(classes), sparse)
    if cost <= _SMALL_PREDICTION:
        out, finite = _plain(X, coef, intercept, method)
    else:
        out, finite = _compiled(X, coef, intercept, method, cost)
    if not finite:
        refuse_non_finite(X)
        raise ValueError("Some scores are not finite: X is too large for these coefficients, or they hold NaN or inf.")
    if method == "predict":
        return classes.take((out[:, 0] > 0).view(np.uint8) if out.shape[1] == 1 else out.argmax(axis=1))
    out = (out[:, 0] if out.shape[1] == 1 else out).astype(X.dtype, order="C", copy=False)
    if method == "predict_log_proba" and out.dtype == np.float32:
        # Where `predict_proba` rounds to 1, the logarithm is 0, so that the two agree as scikit-learn requires.
        np.putmask(out, out > _LOG_OF_ROUNDED_ONE, 0.0)
    return out
