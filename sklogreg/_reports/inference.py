"""The covariance of a maximum-likelihood fit, or the reason why it has none."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import TargetEncoder

from sklogreg._objective.costs import LARGEST_FACTOR
from sklogreg._objective.objective import Objective, Point
from sklogreg._reports.pipelines import Parts, resamples
from sklogreg._rows.block import ONE_GROUP, Block, Terms
from sklogreg._solvers.advice import by_columns
from sklogreg._solvers.minimise import PROMISED_GAP, accuracy_for, minimise
from sklogreg._solvers.newton.convergence import SETTLED
from sklogreg._solvers.newton.factor import Factor, TooDependent
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Reason
from sklogreg._types import Array, Floats

#: The estimated gap up to which a fit counts as the maximum of the likelihood.
_AT_OPTIMUM = 1e-6
#: A step that moves no margin by more than this changes no standard error in its sixth digit.
_NEGLIGIBLE_MOVE = 1e-6
#: Each Newton step doubles the correct digits, so from so near the optimum this many reach any that rounding allows.
_MOST_STEPS = 5

_COLLINEAR = "some columns are collinear. Drop one of each dependent group, as OneHotEncoder(drop='first') does."
_UNCONVERGED = (
    'the fit has not converged to the optimum. Refit with alpha="auto", batch_size=None and the default stop.'
)


class InvalidInference(Exception):
    """Standard errors would be wrong. The message gives the cause and the remedy."""


def _score_products(block: Block, theta: Floats) -> Floats:
    """Σ weight·g·gᵀ over the rows' own gradients g."""
    residual = block.probabilities(theta)
    residual[np.arange(block.n_rows), block.y] -= 1
    residual = residual[:, 1:] if block.n_classes == 2 else residual
    total, terms = (
        np.zeros((theta.size, theta.size)),
        Terms((block.weight if block.weight.size else np.ones(block.n_rows))[None], ONE_GROUP),
    )
    for _, rows in block.scaled_rows(terms, np.arange(block.n_features), residual.shape[1]):
        gradients = (rows[:, :, None] * residual[: len(rows), None, :]).reshape(len(rows), -1)
        total += gradients.T @ gradients
        residual = residual[len(rows) :]
    return total


class Estimate(NamedTuple):
    """The maximum of the likelihood. θ is for the columns as given, and the covariance in the order of its entries."""

    theta: Floats
    covariance: Floats
    log_likelihood: float


def _check_settings(parts: Parts, n_coefficients: int) -> None:
    """Raise for a way of fitting that leaves no likelihood to work from, whatever the rows are."""
    model = parts.classifier
    for step in parts.every_step():
        name = type(step).__name__
        if resamples(step):
            raise InvalidInference(f"{name} changes the rows, which distorts the likelihood. Refit without it.")
        if isinstance(step, TargetEncoder):
            raise InvalidInference(f"{name} makes its columns from y. Refit with OneHotEncoder(drop='first') instead.")
    if parts.reg_lambda:
        raise InvalidInference(f"the fit is penalised (reg_lambda={parts.reg_lambda:g}). Refit with reg_lambda=0.")
    if model.class_weight is not None:
        raise InvalidInference("class weights distort the likelihood. Refit with class_weight=None.")
    if getattr(model, "stop", None) == "validation":
        raise InvalidInference('stop="validation" held some rows out of the fit. Refit with stop="auto".')
    if n_coefficients > 2 * LARGEST_FACTOR:
        raise InvalidInference(f"there are more than {2 * LARGEST_FACTOR} coefficients. Use fewer columns.")


def _separated(objective: Objective, point: Point, names: Array) -> InvalidInference:
    """The model does not record which columns separate the classes, so the default method finds them again."""
    columns = minimise(objective, point, accuracy_for(objective, None), Curvature()).verdict.columns
    return InvalidInference(
        f"some classes are separated{by_columns(columns, names)}, so the likelihood has no maximum. Drop the "
        f"column{'s' * (len(columns) != 1)} responsible, or merge the category with another, and refit."
    )


def _newton_step(objective: Objective, point: Point) -> tuple[Factor, Floats]:
    try:
        factor = Factor(objective, point, math.inf)
    except TooDependent:
        raise InvalidInference(_COLLINEAR) from None
    return factor, -factor.solve(point.gradient)


def _check_optimum(parts: Parts, objective: Objective, point: Point, step: Floats) -> None:
    """Raise unless these are the training rows, and the model is at their optimum."""
    model = parts.classifier
    at_optimum = -np.vdot(step, point.gradient) / 2 <= _AT_OPTIMUM * point.loss
    if not at_optimum and not getattr(model, "converged_", False):
        raise InvalidInference(_UNCONVERGED)
    # The gradient vanishes only on the training rows, or on copies of them, which their total weight gives away.
    trained_on = getattr(model, "_stream", {}).get("weight", objective.total_weight)
    if not math.isclose(trained_on, objective.total_weight) or not (
        at_optimum or math.isclose(point.loss, model.loss_, rel_tol=PROMISED_GAP)
    ):
        steps = " If they are, a step of the pipeline gives other values now than it did in the fit."
        raise ValueError(
            "These are not the rows that the model was fitted on, so its standard errors cannot be found from them. "
            f"Pass the training X, y and sample_weight.{steps if parts.transformers else ''}"
        )
    if not at_optimum:
        raise InvalidInference(_UNCONVERGED)


def estimate(parts: Parts, objective: Objective, raw: Floats, names: Array, robust: bool) -> Estimate:
    """Finish the fit whose θ is ``raw``, and find its covariance. Raise `InvalidInference` if it has none."""
    _check_settings(parts, raw.size)
    if not objective.rows.class_totals.all():
        raise InvalidInference("a class has no weight in these rows. Refit without it.")
    point = objective.evaluate(objective.centre(raw))
    if getattr(parts.classifier, "stop_reason_", None) == Reason.SEPARATION:
        raise _separated(objective, point, names)
    factor, step = _newton_step(objective, point)
    _check_optimum(parts, objective, point, step)

    # A gap that is negligible in J is not so against a standard error, which shrinks as the rows grow. Exact Newton
    # steps close it. Only separation keeps them from shrinking.
    for _ in range(_MOST_STEPS):
        moved = objective.movement(point.theta, step, _NEGLIGIBLE_MOVE)
        if moved <= _NEGLIGIBLE_MOVE or (factor.singular and moved <= SETTLED):
            break
        point = objective.evaluate(point.theta + step)
        factor, step = _newton_step(objective, point)
    if moved > SETTLED:
        raise _separated(objective, point, names)
    if factor.singular:
        raise InvalidInference(_COLLINEAR)

    result = factor.inverse() / objective.total_weight
    if robust:
        result = result @ objective.rows.sum(_score_products, point.theta) @ result
    for _ in range(2):
        result = objective.uncentre(result.reshape(-1, *raw.shape)).reshape(raw.size, -1).T
    return Estimate(objective.uncentre(point.theta + step), result, -point.loss * objective.total_weight)
