"""Mini-batches with alpha="auto"."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from oracles import cost, dense_data, minimum, sparse_data
from sklogreg import GDLogisticRegression, MapFeature


@pytest.mark.parametrize("batch_size", [1, 32, 256])
@pytest.mark.parametrize("name", ["credit_default", "spambase", "flights", "a9a", "sms_spam", "letter"])
@pytest.mark.slow
def test_raw_real_data(real, name, batch_size):
    X, y = real(name)
    model = GDLogisticRegression(batch_size=batch_size, random_state=0).fit(X, y)
    assert cost(model, X, y) <= (1 + 1e-3) * GDLogisticRegression().fit(X, y).loss_


@pytest.mark.parametrize("seed", range(16))
def test_random_raw_data(seed):
    rng = np.random.default_rng(seed)
    X, y = dense_data(600, 8, rng.choice([2, 4]), raw=True, seed=seed)
    weight = rng.integers(0, 9, 600) if seed % 2 else None
    model = GDLogisticRegression(batch_size=rng.choice([1, 7, 500]), shuffle=seed % 3 > 0, random_state=seed)
    model.fit(sp.csr_array(X) if seed % 4 < 2 else X, y, weight)
    assert cost(model, X, y, sample_weight=weight) <= (1 + 1e-3) * minimum(X, y, sample_weight=weight)
    assert np.all(np.diff(model.loss_curve_) < 0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_wide_sparse_rows(n_classes, l1_ratio):
    X, y = sparse_data(2000, 5000, 10, n_classes)
    model = GDLogisticRegression(batch_size=8, l1_ratio=l1_ratio, random_state=0).fit(X, y)
    assert cost(model, X, y, l1_ratio=l1_ratio) <= (1 + 1e-3) * GDLogisticRegression(l1_ratio=l1_ratio).fit(X, y).loss_


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_tiny_data_ends_at_the_optimum_unless_a_tolerance_is_given(n_classes, batch_size):
    X, y = dense_data(40, 5, n_classes, raw=True)
    model, best = GDLogisticRegression(batch_size=batch_size, keep_path=True), GDLogisticRegression().fit(X, y)
    model.set_params(random_state=0).fit(X, y)
    assert (model.solver_, model.stop_reason_, model.loss_) == ("svrg", "optimum", model.loss_curve_[-1])
    assert model.predict_proba(X) == pytest.approx(best.predict_proba(X), rel=1e-8)
    assert model.coef_path_[-1] == pytest.approx(model.coef_, rel=1e-14)
    assert 1e-6 < model.set_params(tol=0.01).fit(X, y).loss_ / best.loss_ - 1 < 0.01


@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_automatic_steps_end_promptly_on_separated_classes(batch_size):
    X, y = load_iris(return_X_y=True)
    X = MapFeature().fit_transform(scale(X))
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = GDLogisticRegression(reg_lambda=0, batch_size=batch_size, random_state=0).fit(X, y)
    assert (model.stop_reason_, model.score(X, y)) == ("separation", 1)
    assert cost(model, X, y, 0) == pytest.approx(model.loss_, abs=1e-12)
    assert model.loss_ <= 1e-6
    assert model.n_iter_[0] < 50


def test_counting_updates(base):
    options = {"batch_size": 30, "stop": "iter", "random_state": 0}
    updates = GDLogisticRegression(**options, iter_unit="update", max_iter=20).fit(*base)
    epochs = GDLogisticRegression(**options, max_iter=2).fit(*base)
    assert updates.loss_curve_[::10] == pytest.approx(epochs.loss_curve_, rel=1e-12)
