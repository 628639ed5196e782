"""Data and independent reference computations, shared by the tests and the benchmarks."""

import itertools
import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from scipy.optimize import linprog
from scipy.special import expit, logsumexp, softmax
from threadpoolctl import threadpool_limits


def data_file(name):
    """The path of a real data file, or None if $SKLOGREG_DATA does not hold it."""
    folder = os.environ.get("SKLOGREG_DATA")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def read_npz(path):
    with np.load(path) as file:
        if "X" in file:
            return file["X"].astype(np.float64), file["y"]
        parts = file["data"].astype(np.float64), file["indices"], file["indptr"]
        return sp.csr_matrix(parts, shape=file["shape"]), file["y"]


def with_warnings(call, *args, **options):
    """The call's result, and the text of each warning that it gave."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        return call(*args, **options), [str(warning.message) for warning in caught]


def feed(model, X, y, size, weight=None, classes=None, **options):
    classes = np.unique(y) if classes is None else classes
    for first in range(0, len(y), size):
        part = slice(first, first + size)
        model.partial_fit(X[part], y[part], classes, None if weight is None else weight[part], **options)
    return model


def base_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    return X, rng.random(300) < expit(X @ [1.5, -2, 1] + 0.5)


def draw_labels(rng, scores):
    """Labels from the softmax of the scores, with every class present."""
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[: scores.shape[1]] = np.arange(scores.shape[1])
    return y


def intercepts_cost(y):
    """J of the model that predicts the class shares."""
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return -shares @ np.log(shares)


def dense_data(n, d, n_classes=2, *, raw=False, seed=0):
    """Standard normal columns, or if `raw`, correlated ones with scales and offsets as in a real table."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    if raw:
        X += rng.standard_normal((n, 3)) @ rng.standard_normal((3, d))
    y = draw_labels(rng, X @ rng.standard_normal((d, n_classes)) * (1.5 / np.sqrt(d * (1 + 3 * raw))))
    if raw:
        X += 3 * rng.standard_normal(d)
        X *= 10 ** rng.uniform(-1, 3, d)
    return X, y


def sparse_data(n, d, per_row, n_classes=2, *, seed=0):
    """Counts of words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(seed)
    words = np.minimum((d + 10) ** rng.uniform(np.log(10) / np.log(d + 10), 1, n * per_row) - 10, d - 1)
    starts = np.arange(0, n * per_row + 1, per_row)
    X = sp.csr_matrix((np.ones(n * per_row), words.astype(np.int32), starts), shape=(n, d))
    X.sum_duplicates()
    return X, draw_labels(rng, X @ rng.standard_normal((d, n_classes)) * (1.5 / np.sqrt(per_row)))


def grouped_data(seed):
    """A few rows in each of many groups, with a dummy for every group and a measurement that nearly gives the class."""
    rng = np.random.default_rng(seed)
    n_groups, n_classes = rng.integers(6, 20), rng.integers(4, 9)
    group, y = np.divmod(np.arange(n_groups * n_classes), n_classes)
    measure = np.exp(rng.normal(size=n_groups)[group] + y / 2 + rng.uniform(0.1, 1) * rng.normal(size=len(y)))
    kept = (rng.random(len(y)) < (0.7 if seed % 2 else 1)) | (group == 0)
    return np.column_stack([np.eye(n_groups)[group], measure])[kept], y[kept]


def skewed_data(seed):
    """Many classes, and amounts of money that are often zero and otherwise anything from units to billions."""
    rng = np.random.default_rng(seed)
    y = np.arange(200) % 8
    sizes = rng.normal(size=(8, 30))[y] + rng.normal(size=(200, 1)) + rng.normal(size=(200, 30))
    return np.exp(10 + 3 * sizes).round() * (rng.random((200, 30)) < 0.5), y


def _class_scores(coef, intercept, X):
    scores = np.asarray(X @ np.atleast_2d(coef).astype(np.float64).T) + intercept
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def cost(model, X, y, reg_lambda=1.0, l1_ratio=0.0, sample_weight=None):
    """J at a model's coefficients, in float64."""
    codes = np.unique(np.asarray(y), return_inverse=True)[1]
    scores = _class_scores(model.coef_, model.intercept_, X if sp.issparse(X) else np.asarray(X, np.float64))
    losses = logsumexp(scores - scores[np.arange(len(codes)), codes, None], axis=1)
    weight = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight)
    coef = np.asarray(model.coef_, np.float64)
    penalty = (1 - l1_ratio) / 2 * np.sum(coef**2) + l1_ratio * np.abs(coef).sum() if reg_lambda else 0.0
    return (weight @ losses + reg_lambda * penalty) / weight.sum()


def loss_gradient(coef, intercept, X, y, sample_weight=None):
    """The gradient of the mean loss, for the coefficients and for the intercept."""
    residual = softmax(_class_scores(coef, intercept, X), axis=1)
    residual[np.arange(len(y)), np.asarray(y, int)] -= 1
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    residual = (residual * (weight / weight.sum())[:, None])[:, -len(coef) :]
    return (X.T @ residual).T, residual.sum(axis=0)


def _weighted_rows(X, y, sample_weight):
    """The rows that have weight, as a dense X, class numbers and weights."""
    X = X.toarray().astype(np.float64) if sp.issparse(X) else np.asarray(X, np.float64)
    weight = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    return X[weight > 0], np.unique(np.asarray(y)[weight > 0], return_inverse=True)[1], weight[weight > 0]


def _softmax_loss(A, theta, y, weight):
    scores = A @ theta
    return weight @ logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)


def _softmax_derivatives(A, scores, y, weight):
    """The gradient of `_softmax_loss` at these scores, and its Hessian in the order of ``theta.ravel()``."""
    P, identity, shape = softmax(scores, axis=1), np.eye(scores.shape[1]), (A.shape[1], scores.shape[1])
    hessian = np.empty((*shape, *shape))
    for k, unit in enumerate(identity):
        # 1 − p is summed from the other classes, since it would round to 0 where p is near 1.
        mixing = (weight * P[:, k])[:, None] * (unit * (P @ (1 - unit))[:, None] - P * (1 - unit))
        hessian[:, k] = (A.T @ (A[:, :, None] * mixing[:, None, :]).reshape(len(A), -1)).reshape(-1, *shape)
    wrong = P * (1 - identity[y])
    residual = wrong - identity[y] * wrong.sum(axis=1, keepdims=True)
    return A.T @ (weight[:, None] * residual), hessian.reshape(shape[0] * shape[1], -1)


@threadpool_limits.wrap(1)  # On many small products, BLAS's threads only get in each other's way.
def minimum(X, y, reg_lambda=1.0, sample_weight=None, fit_intercept=True):
    """The least J under an L2 penalty, by damped Newton steps in an orthonormal basis of the columns."""
    X, y, weight = _weighted_rows(X, y, sample_weight)
    n, d, n_classes = *X.shape, y.max() + 1
    # Two classes are a softmax whose coefficients are ±w/2, which halves the penalty.
    ridge = np.sqrt(reg_lambda * (2 if n_classes == 2 else 1)) * np.eye(d, d + fit_intercept)
    stacked = np.vstack([np.column_stack([X - X[0], np.ones(n)]) if fit_intercept else X, ridge])
    stacked = stacked[:, stacked.any(axis=0)]
    basis, values, _ = np.linalg.svd(stacked / np.linalg.norm(stacked, axis=0), full_matrices=False)
    A, B = np.split(basis[:, values > 1e-12], [n])

    def total(theta):
        return _softmax_loss(A, theta, y, weight) + np.sum((B @ theta) ** 2) / 2

    theta = np.zeros((A.shape[1], n_classes))
    for _ in range(300):
        gradient, hessian = _softmax_derivatives(A, A @ theta, y, weight)
        gradient += B.T @ B @ theta
        hessian += np.kron(B.T @ B, np.eye(n_classes))
        step = np.linalg.lstsq(hessian, gradient.ravel(), rcond=1e-15)[0].reshape(theta.shape)
        if np.vdot(step, gradient) < 1e-13 * total(theta):
            break
        theta = min((theta - 0.5**k * step for k in range(12)), key=total)
    return total(theta) / weight.sum()


@threadpool_limits.wrap(1)
def penalised_minimum(X, y, reg_lambda=1.0, l1_ratio=0.0, sample_weight=None, start=None):
    """The least J under any penalty, by damped Newton steps and a barrier method for L1.

    λ·|w| becomes the least of λ·u − μ·log(u² − w²) over u, which is smooth. Its minimiser is within 2μ of the true
    minimum for each coefficient, so the steps follow it while μ falls. They begin at zero, or at the model `start`.
    """
    X, y, weight = _weighted_rows(X, y, sample_weight)
    centre, varying = np.median(X, axis=0), np.ptp(X, axis=0) > 0
    # With the largest rows first, QR's rounding does not swamp the small ones.
    order = np.argsort(-np.abs(X - centre).max(axis=1))
    X, y, weight = (X - centre)[order][:, varying], y[order], weight[order]
    A, n_classes = np.column_stack([X, np.ones(len(X))]), y.max() + 1
    # The first class's scores stay at zero if there are two, and otherwise only its intercept does.
    free = np.ones((A.shape[1], n_classes), bool)
    free[slice(None) if n_classes == 2 else -1, 0] = False
    strength = np.append(np.full(X.shape[1], reg_lambda), 0.0)[:, None]
    l1, l2, (Q, R) = strength * l1_ratio, strength * (1 - l1_ratio), np.linalg.qr(A)

    def total(theta, mu):
        smooth = mu + np.hypot(mu, l1 * theta)
        barrier = smooth - 2 * mu - mu * np.log(smooth / (2 * mu)) if mu else smooth
        return _softmax_loss(A, theta, y, weight) + np.sum(barrier + l2 * theta**2 / 2)

    def newton_step(theta, mu):
        # The Hessian is formed in an orthonormal basis and then kept as a root, so that nearly dependent columns count.
        gradient, hessian = _softmax_derivatives(Q, A @ theta, y, weight)
        radius, ridge = np.hypot(mu, l1 * theta), np.diag(1e-13 * hessian.diagonal() + 1e-300)
        gradient = (R.T @ gradient + l1**2 * theta / (mu + radius) + l2 * theta)[free]
        loss_root = np.linalg.cholesky(hessian + ridge).T @ np.kron(R, np.eye(n_classes))[:, free.ravel()]
        penalty_root = np.diag(np.sqrt(l1**2 * mu / radius / (mu + radius) + l2)[free])
        step = np.zeros(free.shape)
        step[free] = cho_solve((np.linalg.qr(np.vstack([loss_root, penalty_root]), mode="r"), False), gradient)
        return step, step[free] @ gradient

    theta = np.zeros(free.shape)
    if start is not None:
        theta[:, -len(start.coef_) :] = np.vstack([start.coef_.T[varying], start.coef_ @ centre + start.intercept_])
    mu = total(theta, 0) / theta.size
    while 2 * mu * theta.size > 1e-11 * total(theta, 0):
        mu /= 8
        for _ in range(100):
            (step, fall), before = newton_step(theta, mu), total(theta, mu)
            lengths = (t for t in 0.5 ** np.arange(60) if total(theta - t * step, mu) < before - t * fall / 4)
            if fall < mu or not (length := next(lengths, 0)):
                break
            theta = theta - length * step
    return total(theta, 0) / weight.sum()


def is_separated(X, y):
    """Whether some direction raises a margin and lowers none, by a linear program.

    It maximises the sum of the margins, with none negative and every coefficient between −1 and 1. In an orthonormal
    basis of the columns, that sum is 0 unless there is such a direction, and at least 1 if there is.
    """
    X, y, _ = _weighted_rows(X, y, None)
    # Neither shifting and scaling a column nor scaling a row changes the answer, and they tame the outliers.
    X = (X - np.sort(X, axis=0)[len(X) // 2])[:, np.ptp(X, axis=0) > 0]
    sizes = np.nanmedian(np.where(X == 0, np.nan, np.abs(X)), axis=0)
    rows = np.unique(np.column_stack([X / sizes, np.ones(len(X)), y]), axis=0)
    A, y, identity = rows[:, :-1], rows[:, -1].astype(int), np.eye(y.max() + 1)
    A = A / np.abs(A).max(axis=1, keepdims=True)
    basis, values, _ = np.linalg.svd(A / np.linalg.norm(A, axis=0), full_matrices=False)
    A = sp.csr_array(basis[:, values > 1e-12] * np.sqrt(len(A)))
    pairs = itertools.permutations(range(len(identity)), 2)
    margins = sp.vstack([sp.kron(A[y == own], (identity[[own]] - identity[[other]])[:, 1:]) for own, other in pairs])
    result = linprog(-np.ravel(margins.sum(axis=0)), -margins, np.zeros(margins.shape[0]), bounds=(-1, 1))
    assert result.success, result.message
    return bool(-result.fun > 0.5)


def naive_descent(X, y, orders, *, alpha, reg_lambda, batch_size, l1_ratio=0.0, weight=None, schedule="constant"):
    """The course's descent in plain NumPy. Yields (coef, intercept, J, the gradient's norm) after each update."""
    weight = np.ones(len(y)) if weight is None else weight
    width, m = 1 if y.max() == 1 else y.max() + 1, weight.sum()
    model = SimpleNamespace(coef_=np.zeros((width, X.shape[1])), intercept_=np.zeros(width))
    moving = np.ptp(X[weight > 0], axis=0) > 0
    l1, l2 = reg_lambda * l1_ratio / m, reg_lambda * (1 - l1_ratio) / m
    updates, lowest, stale = 0, np.log(max(width, 2)), 0
    for order in orders:
        for first in range(0, len(order), batch_size):
            batch = order[first : first + batch_size]
            g, g0 = loss_gradient(model.coef_, model.intercept_, X[batch], y[batch], weight[batch])
            share = weight[batch].mean() / weight[weight > 0].mean()
            g, g0 = (share * g + l2 * model.coef_) * moving, share * g0
            least = np.where(model.coef_ == 0, g - np.clip(g, -l1, l1), g + l1 * np.sign(model.coef_))
            updates += 1
            rate = alpha / np.sqrt(updates) if schedule == "invscaling" else alpha
            coef = model.coef_ - rate * g
            model.coef_ = np.sign(coef) * np.maximum(np.abs(coef) - rate * l1, 0)
            model.intercept_ = model.intercept_ - rate * g0
            J = cost(model, X, y, reg_lambda, l1_ratio, weight)
            yield model.coef_, model.intercept_, J, np.sqrt(np.sum(least**2) + np.sum(g0**2))
        lowest, stale = (J, 0) if lowest > J else (lowest, stale + 1)
        if schedule == "adaptive" and stale == 5:
            alpha, stale = alpha / 5, 0
