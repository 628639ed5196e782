"""Parameters, fitted state and predictions."""

import pickle
import pickletools
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning

from oracles import cost, dense_data, loss_gradient, sparse_data
from sklogreg import GDLogisticRegression


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("alpha", value) for value in (0, np.nan, "fast", None, True)),
        *(("reg_lambda", value) for value in (-1, np.inf, "1")),
        *(("batch_size", value) for value in (0, 2.5)),
        ("stop", "gradient"), ("tol", -1.0), ("max_iter", 0), ("iter_unit", "step"), ("schedule", 1),
        ("shuffle", "yes"), ("validation_fraction", 1.0), ("n_iter_no_change", 0), ("l1_ratio", 1.5),
        ("fit_intercept", 1), ("class_weight", "auto"), ("class_weight", {0: -1}), ("warm_start", None),
        ("keep_path", 0), ("random_state", "seed"), ("verbose", -1),
    ],
)  # fmt: skip
def test_a_bad_parameter_is_named(base, name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of GDLogisticRegression must be") as error:
        GDLogisticRegression(**{name: value}).fit(*base)
    assert f"Got {value!r}" in str(error.value)


@pytest.mark.parametrize(
    ("options", "solver"),
    [
        ({}, "quasi-newton"),
        ({"batch_size": 300}, "quasi-newton"),
        ({"l1_ratio": 0.5}, "proximal-newton"),
        ({"batch_size": 8}, "svrg"),
        ({"alpha": 1.0}, "batch"),
        ({"alpha": 0.2, "batch_size": 50}, "mini-batch"),
        ({"alpha": 0.003, "batch_size": 1}, "stochastic"),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_fitted_state(options, solver, n_classes):
    X, y = dense_data(300, 4, n_classes)
    X += 0.5
    model = GDLogisticRegression(**options, keep_path=True, random_state=0).fit(X, y)
    width, length = 1 if n_classes == 2 else 3, model.n_iter_[0] + 1
    assert (model.solver_, model.converged_, model.coef_.shape) == (solver, True, (width, 4))
    assert (model.coef_path_.shape, model.intercept_path_.shape) == ((length, width, 4), (length, width))
    assert model.loss_ == model.loss_curve_[-1]
    assert_array_equal(model.coef_path_[-1], model.coef_)
    steps = zip(model.coef_path_, model.intercept_path_, model.loss_curve_, strict=True)
    for model.coef_, model.intercept_, J in steps:
        assert cost(model, X, y, l1_ratio=model.l1_ratio) == pytest.approx(J, rel=1e-12)
    assert not hasattr(model.set_params(keep_path=False).fit(X, y), "coef_path_")


def test_stop_rules_of_the_default_method(base):
    X, y = base[0] + 5, base[1]
    model = GDLogisticRegression(stop="grad", tol=1e-2, reg_lambda=0).fit(X, y)
    assert model.stop_reason_ == "grad"
    assert np.linalg.norm(np.append(*loss_gradient(model.coef_, model.intercept_, X, y))) < 1e-2
    changes = -np.diff(GDLogisticRegression(stop="cost", tol=1e-3).fit(X, y).loss_curve_)
    assert changes[-1] < 1e-3 <= changes[:-1].min()
    assert GDLogisticRegression(stop="iter", max_iter=2).fit(X, y).stop_reason_ == "iter"
    assert GDLogisticRegression(stop="iter").fit(X, y).stop_reason_ == "optimum"
    assert GDLogisticRegression(stop="grad", tol=0).fit(X, y).stop_reason_ == "optimum"


def test_max_iter_warns_only_if_it_cut_the_run_short(base):
    needed = GDLogisticRegression().fit(*base).n_iter_[0]
    assert GDLogisticRegression(max_iter=needed).fit(*base).converged_
    with pytest.warns(ConvergenceWarning, match="max_iter=2 ended the run"):
        model = GDLogisticRegression(max_iter=2).fit(*base)
    assert (model.converged_, model.stop_reason_, model.n_iter_[0]) == (False, "max_iter", 2)


def test_warm_start(base):
    X, y = pd.DataFrame(base[0], columns=list("abc")), base[1]
    model = GDLogisticRegression(warm_start=True).fit(X, y)
    reached = model.loss_
    assert model.sparsify().fit(X, y).loss_curve_[0] == pytest.approx(reached, rel=1e-14)
    with pytest.raises(ValueError, match="number of features changed from 3 to 2"):
        model.fit(X[["a", "b"]], y)
    with pytest.raises(ValueError, match="column names changed"):
        model.fit(X[["b", "a", "c"]], y)
    with pytest.raises(ValueError, match=r"classes changed from \[False, True\] to \[1, 2\]"):
        model.fit(X, y + 1)


def by_hand(coef, intercept, classes):
    model = GDLogisticRegression()
    model.coef_, model.intercept_, model.classes_ = coef, intercept, classes
    return model


def test_extreme_scores():
    model = by_hand([[1000]], 0, ["a", "b"])
    assert model.predict([[1], [0], [-1]]).tolist() == ["b", "a", "a"]
    assert model.predict_log_proba([[1], [-1]]).tolist() == [[-1000, 0], [0, -1000]]
    model = by_hand(np.array([[1000], [0], [-1.0]]), np.full(3, -5000), np.arange(3))
    X = np.array([[1], [-1], [0.0]])
    assert_allclose(model.predict_log_proba(X), log_softmax(model.decision_function(X), axis=1))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    with pytest.raises(ValueError, match=r"coef_ must have shape \(3, n_features\)"):
        by_hand([[1.0]], 0, np.arange(3)).predict(X)


@pytest.mark.parametrize("coef", [[[1.0]], [[1.0], [0], [-1]]])
def test_float32_logarithms_agree_with_the_rounded_probabilities(coef):
    model, X = by_hand(coef, 0, np.arange(max(2, len(coef)))), np.linspace(-40, 40, 801, dtype=np.float32)[:, None]
    logs, probabilities = model.predict_log_proba(X), model.predict_proba(X)
    assert_array_equal(logs == 0, probabilities == 1)
    assert_allclose(logs, model.predict_log_proba(X.astype(np.float64)), rtol=1e-7, atol=3e-8)


@pytest.mark.parametrize("n_rows", [1, 4000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_sparse_predictions(n_rows, n_classes):
    X, _ = sparse_data(4000, 50_000, 10)
    X, rng = X[:n_rows], np.random.default_rng(0)
    coef = rng.normal(size=(1 if n_classes == 2 else 3, 50_000))
    model, expected = by_hand(coef, coef[:, 0], np.arange(n_classes)), X @ coef.T + coef[:, 0]
    assert_allclose(model.sparsify().decision_function(X).reshape(expected.shape), expected)
    assert sp.issparse(model.coef_)
    assert_allclose(model.densify().decision_function(X).reshape(expected.shape), expected)


def test_html_view_escapes_names(base):
    model = GDLogisticRegression(class_weight={"<b>": 2}).fit(base[0], np.where(base[1], "<b>", "x"))
    assert "GDLogisticRegression" in model._repr_html_()
    assert "'<b>'" not in model._repr_html_()


def test_pickles_name_nothing_private(base):
    model = GDLogisticRegression(keep_path=True).fit(*base).partial_fit(*base)
    saved = pickle.dumps(model)
    texts = {argument for _, argument, _ in pickletools.genops(saved) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith(("sklogreg", "sklearn"))} == {"sklogreg"}
    assert_array_equal(pickle.loads(saved).predict_proba(base[0]), model.predict_proba(base[0]))


@pytest.mark.parametrize(
    ("version", "scoring"), [(1, "auto"), (2, "neg_log_loss"), (3, "neg_log_loss"), (4, "neg_log_loss")]
)
def test_models_saved_in_each_format_still_work(base, version, scoring):
    saved = pickle.loads((Path(__file__).parents[1] / "saved" / f"format-{version}.pickle").read_bytes())
    X, y = base
    terms = saved["map"].transform(X)
    for name in ("fit", "stream", "descent", "cv"):
        assert_allclose(saved[name].predict_proba(terms[:5]), saved["probabilities"][name], rtol=1e-12)
    for name in ("fit", "stream", "descent"):
        before = cost(saved[name], terms, y)
        assert cost(saved[name].partial_fit(terms, y, total_weight=300), terms, y) < 1.01 * before
    assert saved["map"].get_feature_names_out()[-1] == "x2^2"
    # All were saved with scoring="neg_log_loss", under which the first format's score was the accuracy.
    assert (saved["cv"].scoring, saved["cv"].score(terms, y) > 0) == (scoring, version == 1)


def extra_memory(X, y):
    GDLogisticRegression().fit(X, y)
    tracemalloc.start()
    GDLogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sp.csr_array])
def test_x_is_not_copied(form):
    X, y = dense_data(150_000, 60)
    X = form(X)
    assert extra_memory(X, y) < (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 4 + 16 * len(y)


@pytest.mark.slow
def test_a_million_columns_or_200_classes_take_linear_memory():
    assert extra_memory(*sparse_data(5000, 1_000_000, 10)) < 30 * 8 * 1_000_000
    X, y = dense_data(3000, 30, 200)
    assert extra_memory(X, y) < 8 * 8 * 3000 * 200 < 8 * (200 * 31) ** 2 / 5
