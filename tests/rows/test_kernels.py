"""Each compiled loop against its plain version, and both against formulas written out here."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit

from oracles import cost, dense_data, loss_gradient, sparse_data
from sklogreg import GDLogisticRegression, MapFeature
from sklogreg._objective.objective import Objective
from sklogreg._rows import entries, expansion, prediction, sampling
from sklogreg._rows.block import Terms, width_for
from sklogreg._rows.compiled.algebra import CompiledAlgebra
from sklogreg._rows.plain.algebra import Algebra
from sklogreg._rows.plain.block import DenseBlock
from sklogreg._rows.source import gathered, make_block

SHAPES = [(5, 1, 2), (1031, 7, 2), (130, 66, 2), (9, 530, 2), (259, 5, 3), (70, 9, 13)]


def objective_for(X, y, weight):
    rows = gathered(X, y.astype(np.int32), weight, y.max() + 1)
    return Objective.of(rows, fit_intercept=True).penalised(2.0, 0.0)


def answers(block, theta, v, factors, rows, columns):
    """The result of every call in the contract."""
    return [
        block.scores(theta),
        block.scores(theta[:, :1], squared=True),
        block.probabilities(theta),
        block.loss(theta),
        *block.loss_and_gradient(theta),
        block.hessian_product(theta, v),
        *block.survey(with_leverage=False),
        *block.moments(factors),
        block.take(rows, factors[:3, 0], columns),
        block.take(slice(0, 3), factors[:3, 0], columns),
    ]


def arguments(n, d, n_classes):
    rng, width = np.random.default_rng(n), width_for(n_classes)
    theta, v = rng.normal(size=(2, d + 1, width)) / np.sqrt(d)
    return theta, v, rng.random((n, width)), rng.integers(n, size=3), np.arange(0, d, 2)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sp.csr_array])
@pytest.mark.parametrize(("n", "d", "n_classes"), SHAPES)
def test_compiled_blocks_match_plain_ones(form, n, d, n_classes):
    X, y = dense_data(n + 2, d, n_classes)
    X[:, 1:] *= X[:, 1:] > 1
    weight, centre = np.random.default_rng(0).random(n + 2 if n % 2 else 0), np.eye(d)[0]
    rows = form(X), y.astype(np.int32), weight, n_classes, centre, (1, n + 1)
    plain, compiled = (make_block(*rows, small=small) for small in (True, False))
    given = arguments(n, d, n_classes)
    for found, expected in zip(answers(compiled, *given), answers(plain, *given), strict=True):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-12)
    terms = [Terms(given[2].T[[0, -1]], np.arange(2)), Terms(given[2][:3, 0], np.array([0, 1, 1]), given[3])]
    assert_allclose(*(block.outer_products(terms, given[4], 2) for block in (compiled, plain)), atol=1e-11)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_compiled_leverage_is_near_the_plain(form, n_classes):
    X, y = dense_data(8000, 5, n_classes)
    rows = form(X), y.astype(np.int32), np.empty(0), n_classes, np.zeros(5), (0, 8000)
    assert_allclose(*(make_block(*rows, small=small).leverage() for small in (False, True)), rtol=0.15)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_dense_block_uses_only_the_array_api(n_classes):
    X, y = dense_data(40, 5, n_classes)
    data, given = (X, y.astype(np.int32), np.linspace(1, 2, 40), X[0]), arguments(40, 5, n_classes)

    def results(convert):
        *rows, centre = map(convert, data)
        return answers(DenseBlock(*rows, n_classes, centre, (0, 40)), *map(convert, given))

    for found, expected in zip(results(array_api_strict.asarray), results(np.asarray), strict=True):
        assert_allclose(np.from_dlpack(found), expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d", "n_classes"), SHAPES)
def test_the_objective_and_its_derivatives(form, n, d, n_classes):
    rng = np.random.default_rng(n)
    X, y = dense_data(n, d, n_classes)
    X, weight = X * (X > -0.5), rng.uniform(0.5, 2, n)
    objective = objective_for(form(X), y, weight)
    objective = replace(objective, free=np.ones_like(objective.free))
    theta, v = rng.normal(size=(2, *objective.shape)) / np.sqrt(d)
    model, raw = GDLogisticRegression(), objective.uncentre(theta)
    model.coef_, model.intercept_ = raw[:-1].T, raw[-1]

    point = objective.uncentred().evaluate(raw)
    g, g0 = loss_gradient(model.coef_, model.intercept_, X, y, weight)
    assert point.loss == pytest.approx(cost(model, X, y, 2.0, sample_weight=weight), rel=1e-13)
    assert objective.value(theta) == pytest.approx(point.loss, rel=1e-13)
    assert_allclose(point.gradient, np.vstack([g.T + objective.penalty.l2 * raw[:-1], g0]), atol=1e-14)

    plain = objective.penalised(0.0, 0.0)
    losses, gradients = plain.evaluate_path(np.array([theta + 1e-5 * v, theta - 1e-5 * v]), with_gradients=True)
    expected = (gradients[0] - gradients[1]) / 2e-5
    assert losses[1] == pytest.approx(plain.value(theta - 1e-5 * v), rel=1e-13)
    hessian, root = plain.hessian(theta, plain.columns), plain.hessian_root(theta, plain.columns)
    _, diagonal, product = plain.linearise(theta)
    assert_allclose(product(v), expected, atol=1e-9)
    assert_allclose(hessian @ v.ravel(), expected.ravel(), atol=1e-9)
    assert_allclose(root.T @ root, hessian, atol=1e-13)
    assert_allclose(diagonal.ravel(), hessian.diagonal(), atol=1e-13)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sampled_hessian_sees_outliers_and_rare_dummies(n_classes):
    X, y = dense_data(60_000, 4, n_classes)
    X[:, 0], X[777, 1] = np.arange(60_000) % 5000 == 9, 1e4
    objective = objective_for(X, y, np.empty(0))
    theta, columns = np.zeros(objective.shape), objective.columns
    sampled = objective.on_sample().hessian(theta, columns, 2500)
    assert_allclose(sampled.diagonal(), objective.hessian(theta, columns).diagonal(), rtol=0.25)


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_keeps_its_size_and_its_total_beside_outliers(seed):
    importance = np.random.default_rng(seed).lognormal(size=20_000)
    importance[:seed] *= 1e7
    drawn, multiple = sampling.draw(chances := importance * sampling.sampling_rate(importance, 1000))
    block = make_block(np.eye(2), np.int32([0, 1]), np.empty(0), 2, np.zeros(2), (0, 2), small=False)
    assert_allclose(block.draw(chances), (drawn, multiple), rtol=1e-15)
    assert 500 < len(drawn) < 1100
    assert_array_equal(drawn[:seed], range(seed))
    assert importance[drawn[seed:]] @ multiple[seed:] == pytest.approx(importance[seed:].sum(), rel=0.01)


@pytest.mark.parametrize("limit", [0, np.inf], ids=["compiled", "plain"])
def test_exp_and_log_are_accurate_in_both_tails(limit, monkeypatch):
    monkeypatch.setattr(prediction, "_SMALL_PREDICTION", limit)
    scores = np.r_[np.linspace(-590, 590, 20001), np.geomspace(1e-20, 1, 100)]
    model = GDLogisticRegression()
    model.classes_, model.coef_, model.intercept_ = np.arange(2), np.ones((1, 1)), np.zeros(1)
    both = np.column_stack([-scores, scores])
    assert_allclose(model.predict_proba(scores[:, None]), expit(both), rtol=2e-15)
    assert_allclose(model.predict_log_proba(scores[:, None]), log_expit(both), rtol=2e-15)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_compiled_predictions_match_plain_ones(form, n_classes, monkeypatch):
    X, y = dense_data(301, 6, n_classes)
    model, damaged = GDLogisticRegression().fit(X, y), np.where(X[200, 3] == X, np.nan, X)
    methods = model.predict, model.decision_function, model.predict_proba, model.predict_log_proba
    expected = [method(form(X)) for method in methods]
    monkeypatch.setattr(prediction, "_SMALL_PREDICTION", 0)
    for method, right in zip(methods, expected, strict=True):
        assert_allclose(method(form(X)), right, atol=1e-13)
        with pytest.raises(ValueError, match="NaN"):
            method(form(damaged))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(12))
def test_compiled_terms_match_plain_ones(form, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, degree = form(rng.normal(size=(23, 4)) * (rng.random((23, 4)) < 0.7)), (rng.integers(3), rng.integers(2, 5))
    mapper = MapFeature(degree, interaction_only=seed % 2 == 0, include_bias=seed % 3 > 0, order="CF"[seed % 4 == 0])
    expected = mapper.fit_transform(X)
    for name in ("_SMALL_DENSE", "_SMALL_SPARSE"):
        monkeypatch.setattr(expansion, name, 0)
    assert (sp.csr_array(mapper.transform(X)) != sp.csr_array(expected)).nnz == 0
    with pytest.raises(ValueError, match="overflow"):
        mapper.transform(X * 1e200)


@pytest.mark.parametrize("width", [1, 3, 6])
def test_the_compiled_algebra_matches_the_plain(width):
    rng, both = np.random.default_rng(width), (Algebra(), CompiledAlgebra())
    g, inverse, mean = rng.random((3, 9, width))
    mean[-1] = 0.0
    for balanced in (True, False):
        assert_allclose(*(algebra.solve_diagonal(g, inverse, mean, balanced) for algebra in both), atol=1e-14)
    H, states = np.cov(rng.normal(size=(9, 20))), np.tile(rng.normal(size=(2, 9)), (2, 1, 1))
    gains = [
        a.coordinate_descent(H, *state, np.full(9, 0.7), np.arange(1, 9), 3, 0.0, 0.0)
        for a, state in zip(both, states, strict=True)
    ]
    assert_allclose(*states, atol=1e-13)
    assert gains[0] == pytest.approx(gains[1])


def test_the_search_for_repeated_entries(monkeypatch):
    monkeypatch.setattr(entries, "_QUICKLY_SORTED", 0)
    X = sparse_data(50, 30, 5)[0]
    X.indices[:2] = X.indices[1::-1].copy()
    assert not entries.is_sorted(X)
    assert not entries.may_repeat(X)
    X.indices[0] = X.indices[1]
    assert entries.may_repeat(X)
