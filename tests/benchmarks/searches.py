"""Choosing λ."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from benchmarks import cases
from benchmarks.measure import each, quietly, race
from oracles import cost, dense_data
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature
from sklogreg._compat import penalty_parameters


def _tight_enough(make, X, y, least, reg_lambda):
    """The loosest `tol` at which this peer comes within 1e-6 of the minimum."""
    for tol in (10.0**-k for k in range(2, 12)):
        if cost(quietly(make(tol=tol).fit, X, y), X, y, reg_lambda) <= least * (1 + 1e-6):
            break
    return tol


def _solvers(X, y, reg_lambda):
    least = GDLogisticRegression(reg_lambda=reg_lambda).fit(X, y).loss_
    names = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * (X.shape[1] < 1000)
    penalty = penalty_parameters(reg_lambda)
    makers = {name: partial(LogisticRegression, **penalty, solver=name, max_iter=1000) for name in names}
    return {name: _tight_enough(make, X, y, least, reg_lambda) for name, make in makers.items()}


def searches(settings):
    """The whole pipeline's grid search, and the CV estimator. Peers get the `tol` that the middle λ needs."""
    lambdas = np.array([100, 10, 1, 0.1, 0.01])

    def grid(n_rows, n_jobs):
        X, y = dense_data(n_rows, 8, raw=True)

        def search(terms, model, values):
            pipeline = Pipeline([("scale", StandardScaler()), ("terms", terms), ("model", model)])
            return partial(quietly, GridSearchCV(pipeline, values, scoring="neg_log_loss", n_jobs=n_jobs).fit, X, y)

        tolerances = _solvers(MapFeature(2).fit_transform(StandardScaler().fit_transform(X)), y, 1.0)
        peers = {
            name: search(
                PolynomialFeatures(2),
                LogisticRegression(solver=name, tol=tol, max_iter=1000),
                [{f"model__{key}": [value] for key, value in penalty_parameters(v).items()} for v in lambdas],
            )
            for name, tol in tolerances.items()
        }
        ours = search(MapFeature(2), GDLogisticRegression(), {"model__reg_lambda": lambdas})
        return race(f"GridSearchCV, raw {n_rows:,}×8, degree 2, n_jobs={n_jobs}", ours, peers, rounds=2)

    def path(case):
        X, y, _ = case.data()
        ours = GDLogisticRegressionCV()
        values = quietly(ours.fit, X, y).reg_lambdas_
        options = {"Cs": 1 / values, "scoring": "neg_log_loss", "max_iter": 1000}
        peers = {
            name: partial(quietly, LogisticRegressionCV(solver=name, tol=tol, **options).fit, X, y)
            for name, tol in _solvers(X, y, values[len(values) // 2]).items()
        }
        return race(f"CV estimator, {case.name}", partial(quietly, ours.fit, X, y), peers, rounds=2)

    group = [
        cases.bundled("breast_cancer", cases.scaled),
        *cases.real("credit_default", cases.scaled),
        *cases.real("sms_spam"),
    ]
    grids = {f"grid {n} {jobs}": partial(grid, n, jobs) for n in (30_000, 50_000, 200_000) for jobs in (1, 2)}
    return grids | each(path, [*group, cases.dense(100_000, 50), cases.dense(20_000, 20, 5)])
