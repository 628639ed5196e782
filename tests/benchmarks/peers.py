"""The other libraries, and the search for each one's quickest settings that reach the minimum."""

import importlib.util
import math
import signal
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks.measure import timed
from sklogreg._compat import penalty_parameters

TOLERANCES = [10.0 ** (-k / 2) for k in range(2, 29)]
#: A peer that has not arrived after this long is listed as never getting there.
PATIENCE = 25.0
#: Settings are found on one thread. Peers within this factor of the quickest then enter the race.
CONTENDER = 2.2


def _installed(module):
    return importlib.util.find_spec(module) is not None


def _scikit_learn(kind, solver, case, tol, max_iter):
    penalty = penalty_parameters(case.reg_lambda, case.l1_ratio)
    # liblinear penalises the intercept. A large scaling makes that negligible.
    extra = {"intercept_scaling": 100.0} if solver == "liblinear" else {}
    return kind(solver=solver, tol=tol, max_iter=max_iter, random_state=0, **penalty, **extra)


def _glum(solver, case, m, tol, max_iter):
    from glum import GeneralizedLinearRegressor

    settings = {"alpha": case.reg_lambda / m, "l1_ratio": case.l1_ratio, "solver": solver}
    return GeneralizedLinearRegressor(family="binomial", gradient_tol=tol, max_iter=max_iter, **settings)


def _skglm(case, m, tol, max_iter):
    from skglm import SparseLogisticRegression

    return SparseLogisticRegression(alpha=case.reg_lambda / m, l1_ratio=case.l1_ratio, tol=tol, max_iter=max_iter)


def sgd(case, m, tol, max_iter, **settings):
    penalty = {"alpha": case.reg_lambda / m, "penalty": "elasticnet" if case.l1_ratio else "l2"}
    return SGDClassifier(
        "log_loss", tol=tol, max_iter=max_iter, l1_ratio=case.l1_ratio, random_state=0, **penalty, **settings
    )


def peers_for(case, X, n_classes, m):
    """Each peer that can solve this problem, likely winners first, as a function of `tol` and `max_iter`."""
    small, binary = X.shape[1] * (1 if n_classes == 2 else n_classes) <= 4100, n_classes == 2
    solvers = [] if case.l1_ratio else ["newton-cholesky"] * small + ["newton-cg", "lbfgs"]
    solvers += ["liblinear"] * (binary and case.l1_ratio in (0, 1) and case.reg_lambda > 0)
    peers = {solver: partial(_scikit_learn, LogisticRegression, solver, case) for solver in solvers}
    if _installed("sklearnex") and not case.l1_ratio:
        from sklearnex.linear_model import LogisticRegression as Accelerated

        peers |= {f"intelex {s}": partial(_scikit_learn, Accelerated, s, case) for s in ["lbfgs", "newton-cg"]}
    if binary and case.l1_ratio and _installed("skglm"):
        peers["skglm"] = partial(_skglm, case, m)
    if binary and _installed("glum") and (small or (case.l1_ratio and X.shape[1] <= 10_000)):
        peers["glum"] = partial(_glum, "irls-cd" if case.l1_ratio else "irls-ls", case, m)
    for solver in ["saga"] if case.l1_ratio else ["sag", "saga"]:
        peers[solver] = partial(_scikit_learn, LogisticRegression, solver, case)
    if binary and case.reg_lambda:
        peers["SGDClassifier"] = partial(sgd, case, m)
        peers["averaged SGDClassifier"] = partial(sgd, case, m, average=True, learning_rate="constant", eta0=0.005)
    return peers


def fit_call(name, X, y, weight):
    """A function that fits this peer's estimator, on the data in the form that it likes best."""
    if name in ("glum", "skglm"):
        X, y = X.tocsc() if sp.issparse(X) else X, np.unique(np.asarray(y), return_inverse=True)[1]
    options = {} if weight is None else {"sample_weight": weight}

    def fit(model):
        # A peer that stops short warns. Its J, not its own opinion, is what gets judged.
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X, y, **options)

    return fit


def _within(seconds, call):
    """The call's time and result, or infinity and None if an alarm ends it first. Compiled code ignores alarms."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return timed(call)
    # SystemError is how an alarm comes out of skglm's kernels. glum gives up on a singular Hessian.
    except TimeoutError, SystemError, np.linalg.LinAlgError:
        return math.inf, None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _tune(make, fit, J, target, budget, max_iter):
    """The loosest `tol` that reaches `target`, as (seconds, tol, max_iter), or None if a fit outlasts `budget`."""
    level, loosest, found = 0, 0, None
    while level < len(TOLERANCES):
        seconds, model = _within(1.2 * budget, partial(fit, make(TOLERANCES[level], max_iter)))
        if model is not None and J(model) <= target:
            found = min(found or (math.inf,), (seconds, TOLERANCES[level], max_iter))
            # Tolerances are tried in strides, so step back through those passed over.
            if level == loosest:
                break
            level -= 1
        elif seconds > budget and level > loosest:
            level -= 1
        elif found or seconds > budget:
            break
        elif np.max(getattr(model, "n_iter_", 0)) >= max_iter:
            max_iter = math.ceil(max_iter * min(8, max(1.5, 1.3 * budget / seconds)))
        else:
            loosest, level = level + 1, level + (2 if seconds < budget / 2 else 1)
    return found


def search(peers, X, y, weight, J, target):
    """For each peer that gets to `target` in time, its seconds, `tol` and `max_iter`."""
    arrived = {}
    for name, make in peers.items():
        budget = min([PATIENCE, *(CONTENDER * found[0] + 0.02 for found in arrived.values())])
        fit = fit_call(name, X, y, weight)
        if budget < 0.5 or name == "skglm":
            fit(make(0.1, 1))  # Compile and warm up.
        # A solver that loops in compiled code is held to the budget by raising `max_iter` gradually.
        max_iter = 10_000 if name in ("newton-cholesky", "newton-cg", "lbfgs", "glum", "skglm") else 2
        with threadpool_limits(1):
            if found := _tune(make, fit, J, target, budget, max_iter):
                arrived[name] = found
    return arrived
