"""The course's functions, with the course's conventions.

The first column of X is the ones, ``theta[0]`` is the intercept and is not penalised, and y holds 0 and 1.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import check_X_y

from sklogreg._estimators.parameters import NON_NEGATIVE
from sklogreg._inputs.features import as_matrix
from sklogreg._inputs.labels import check_lengths, number_among
from sklogreg._objective.objective import Objective
from sklogreg._rows.block import UNWEIGHTED
from sklogreg._rows.source import gathered
from sklogreg._types import Floats, Integers

__all__ = ["cost_and_gradient", "hypothesis", "normal_equation", "predict", "sigmoid"]


def sigmoid(z: ArrayLike) -> Floats:
    """Compute 1 / (1 + e⁻ᶻ), without overflow.

    Examples
    --------
    >>> from sklogreg.textbook import sigmoid
    >>> sigmoid([-1000, 0, 1000])
    array([0. , 0.5, 1. ])
    """
    return expit(np.asarray(z, dtype=np.float64))  # type: ignore[no-any-return]


def _checked_theta(theta: ArrayLike, n_columns: int) -> Floats:
    vector = np.asarray(theta, dtype=np.float64).ravel()
    if len(vector) != n_columns:
        raise ValueError(f"theta has {len(vector)} entries, but X has {n_columns} columns. Its first must be the ones.")
    return vector


def hypothesis(theta: ArrayLike, X: ArrayLike) -> Floats:
    """Compute h = sigmoid(θᵀx), the probability of class 1, for one row or for each of many."""
    rows = np.asarray(X, dtype=np.float64)
    return sigmoid(rows @ _checked_theta(theta, rows.shape[-1]))


def predict(theta: ArrayLike, X: ArrayLike) -> Integers:
    """Predict 1 where the hypothesis is 0.5 or more, and 0 elsewhere."""
    return (hypothesis(theta, X) >= 0.5).astype(np.intp)


def cost_and_gradient(theta: ArrayLike, X: ArrayLike, y: ArrayLike, reg_lambda: float = 0.0) -> tuple[float, Floats]:
    """Compute J(θ) and its gradient, in the form that ``scipy.optimize.minimize(jac=True)`` takes.

    Parameters
    ----------
    theta : array-like of shape (n_columns,)
        The intercept and then the coefficients.
    X : array-like of shape (n_samples, n_columns)
        The rows, each starting with a 1.
    y : array-like of shape (n_samples,)
        Their classes, 0 or 1.
    reg_lambda : float, default=0.0
        λ in the penalty λ/2m · Σ θⱼ², for j ≥ 1.

    Returns
    -------
    cost : float
        J(θ). With no penalty, the log-likelihood is −m·J.
    gradient : ndarray of shape (n_columns,)
        ∇J(θ).

    Examples
    --------
    >>> from sklogreg.textbook import cost_and_gradient
    >>> cost, gradient = cost_and_gradient([0, 0], [[1, 2], [1, -2]], [1, 0])
    >>> round(cost, 3), gradient
    (0.693, array([ 0., -1.]))
    """
    NON_NEGATIVE.check("reg_lambda", reg_lambda, "cost_and_gradient")
    matrix, codes = as_matrix(X, for_fitting=True), number_among(np.ravel(y), np.array([0, 1]))
    check_lengths(matrix.shape[0], len(codes))
    vector = _checked_theta(theta, matrix.shape[1])
    # The ones stay an ordinary column, so the penalty on theta[0] is the part to leave out.
    objective = Objective.of(gathered(matrix, codes, UNWEIGHTED, 2), fit_intercept=False, sampled=False)
    with np.errstate(all="ignore"):
        point = objective.evaluate(np.append(vector, 0.0)[:, None])
    penalty, weights = objective.penalised(reg_lambda, 0.0).penalty, np.r_[0.0, vector[1:], 0.0][:, None]
    return point.loss + penalty.value(weights), (point.gradient + penalty.gradient(weights))[:-1, 0]


def normal_equation(X: ArrayLike, y: ArrayLike, reg_lambda: float = 0.0) -> Floats:
    """Compute θ = (XᵀX + λL)⁻¹Xᵀy, where L is the identity with its first entry zero.

    This solves least squares, not the logistic model. With the rows weighted by h·(1 − h), it is the system
    that a Newton step solves. If XᵀX + λL is singular, the result is one of the best solutions.
    """
    NON_NEGATIVE.check("reg_lambda", reg_lambda, "normal_equation")
    matrix, targets = check_X_y(X, np.ravel(y), dtype=np.float64, y_numeric=True)
    # As extra rows, the penalty gives the same θ without squaring X's condition number.
    stacked = np.vstack([matrix, np.sqrt(reg_lambda) * np.eye(matrix.shape[1])[1:]])
    sizes = np.abs(stacked).max(axis=0)
    sizes[sizes == 0] = 1.0
    return np.asarray(np.linalg.lstsq(stacked / sizes, np.r_[targets, np.zeros(matrix.shape[1] - 1)])[0] / sizes)
