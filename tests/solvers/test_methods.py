"""Every way to step, forced onto every kind of problem that it takes, with plain and with compiled passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from oracles import cost, dense_data, loss_gradient, minimum, sparse_data
from sklogreg import GDLogisticRegression
from sklogreg._objective import costs, survey
from sklogreg._objective.objective import Objective
from sklogreg._rows import source
from sklogreg._solvers import minimise
from sklogreg._solvers.choose import choose
from sklogreg._solvers.descent import fixed_rate
from sklogreg._solvers.protocol import Solver

pytestmark = pytest.mark.usefixtures("passes")


@pytest.fixture(params=["plain", "compiled"])
def passes(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(source, "_SMALL_SIZE", 0)


@pytest.fixture(params=[(form, k) for form in ("dense", "sparse") for k in (2, 3)], ids=str)
def problem(request):
    form, n_classes = request.param
    X, y = dense_data(400, 12, n_classes)
    X = (X + 0.3) * (X > -0.3)
    return (sp.csr_array(X) if form == "sparse" else X), y, np.random.default_rng(0).integers(0, 3, 400)


def assert_at_the_minimum(problem, l1_ratio=0.0, fit_intercept=True):
    X, y, weight = problem
    model = GDLogisticRegression(reg_lambda=4, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weight)
    assert model.stop_reason_ == "optimum"
    if not l1_ratio:
        least = minimum(X.toarray() if sp.issparse(X) else X, y, 4, weight, fit_intercept)
        assert cost(model, X, y, 4, sample_weight=weight) == pytest.approx(least, rel=1e-7)
        return model
    strength, g = 4 / weight.sum(), loss_gradient(model.coef_, model.intercept_, X, y, weight)[0]
    g, l1 = g + strength * (1 - l1_ratio) * model.coef_, strength * l1_ratio
    assert_allclose(np.where(model.coef_, g + l1 * np.sign(model.coef_), np.maximum(np.abs(g) - l1, 0)), 0, atol=1e-5)
    return model


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("solver", [Solver.QUASI_NEWTON, Solver.NEWTON_CG])
def test_each_l2_method(problem, solver, fit_intercept, monkeypatch):
    monkeypatch.setattr(minimise, "choose", lambda *args, **options: solver)
    assert assert_at_the_minimum(problem, fit_intercept=fit_intercept).solver_ == solver


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_with_no_room_for_a_hessian(problem, l1_ratio, monkeypatch):
    monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)
    monkeypatch.setattr(Objective, "hessian", None)
    assert_at_the_minimum(problem, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_from_a_fit_to_a_sample(problem, l1_ratio, monkeypatch):
    monkeypatch.setattr(survey, "_sample_size", lambda rows: 100)
    assert_at_the_minimum(problem, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_by_columns(l1_ratio, fit_intercept, monkeypatch):
    monkeypatch.setattr(minimise, "choose", lambda *args, **options: Solver.COLUMN_DESCENT)
    assert_at_the_minimum((*sparse_data(400, 30, 5), np.arange(400) % 3), l1_ratio, fit_intercept)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_in_the_row_space(n_classes):
    model = assert_at_the_minimum((*dense_data(30, 220, n_classes), np.arange(30) % 4))
    assert model.n_iter_[0] == 1


@pytest.mark.parametrize("batch_size", [None, 7])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_running_ahead_takes_the_same_steps(problem, batch_size, l1_ratio, monkeypatch):
    options = {"alpha": 0.3, "batch_size": batch_size, "l1_ratio": l1_ratio, "stop": "grad", "tol": 0.02}
    options |= {"schedule": "invscaling" if batch_size else "constant", "shuffle": False, "max_iter": 5000}
    curves = []
    for limit in (0, np.inf):
        monkeypatch.setattr(fixed_rate, "_TINY_PASS", limit)
        curves.append(GDLogisticRegression(**options).fit(*problem).loss_curve_)
    assert_allclose(*curves, rtol=1e-12)


@pytest.mark.parametrize(
    ("shape", "l1_ratio", "options", "solver"),
    [
        ((50, 3), 0, {"alpha": 0.1}, Solver.BATCH),
        ((50, 3), 0, {"alpha": 0.1, "batch_size": 1}, Solver.STOCHASTIC),
        ((50, 3), 1, {"alpha": 0.1, "batch_size": 5}, Solver.MINI_BATCH),
        ((50, 3), 1, {"batch_size": 5}, Solver.SVRG),
        ((50, 3), 1, {}, Solver.PROXIMAL_NEWTON),
        ((50, 3), 0, {}, Solver.QUASI_NEWTON),
        ((10, 3000), 0, {}, Solver.NEWTON_CG),
        ((10, 3000), 0, {"may_reduce": True}, Solver.ROW_SPACE),
    ],
)
def test_the_choice(shape, l1_ratio, options, solver):
    X, y = dense_data(*shape)
    objective = Objective.of(source.gathered(X, y.astype(np.int32), np.empty(0), 2), fit_intercept=True)
    assert choose(objective.penalised(1.0, l1_ratio), **options) is solver
