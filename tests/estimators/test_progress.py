import itertools
import re
import time

import numpy as np
import pytest
import sklearn
from sklearn import callback
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from sklogreg import GDLogisticRegression
from sklogreg._compat import RELEASE

METHODS = [{}, {"l1_ratio": 1}, {"batch_size": 8}, {"alpha": 0.5}, {"alpha": 0.05, "batch_size": 8}]


def test_the_report_is_one_line(base, capsys, monkeypatch):
    # On a real clock, compiling the kernels would add a line of progress.
    monkeypatch.setattr(time, "perf_counter", itertools.count(0, 1e-3).__next__)
    model = GDLogisticRegression(alpha=0.5, reg_lambda=2, stop="cost", tol=1e-4, verbose=1).fit(*base)
    start = f"batch, α=0.5, λ=2, stop=cost < 0.0001: θ=[{model.intercept_[0]:.6g}, "
    assert re.fullmatch(
        re.escape(start) + rf".*\], {model.n_iter_[0]} epochs, J=0\.\d+, [\d.e-]+ s\n", capsys.readouterr().out
    )


def test_a_long_fit_shows_progress(base, capsys, monkeypatch):
    clock = itertools.count(0, 0.25)
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    GDLogisticRegression(alpha=0.5, stop="iter", max_iter=10, verbose=1).fit(*base)
    assert re.findall(r"epoch (\d+): J=", capsys.readouterr().out) == ["4", "8"]


def training_monitor():
    return callback.ScoringMonitor(**{"scoring_train" if RELEASE >= (1, 10) else "scoring": "neg_log_loss"})


def training_scores(monitor):
    return getattr(monitor.get_logs(), "train_scores" if RELEASE >= (1, 10) else "data")


@pytest.mark.parametrize("options", METHODS)
def test_scikit_learns_callbacks(base, options, capsys):
    monitor = training_monitor()
    model = GDLogisticRegression(**options, stop="iter", max_iter=3)
    model.set_callbacks(monitor, callback.ProgressBar()).fit(*base)
    log = training_scores(monitor)
    assert [row["task_name"] for row in log] == ["fit", *["iteration"] * 3]
    assert -log[-1]["neg_log_loss"] == pytest.approx(log_loss(base[1], model.predict_proba(base[0])))
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize("routing", [False, True])
def test_callbacks_get_the_weights(base, routing):
    if routing and RELEASE < (1, 10):
        pytest.skip("metadata is routed to callbacks from scikit-learn 1.10")
    (X, y), weight, monitor = base, np.linspace(0.1, 3, 300), training_monitor()
    with sklearn.config_context(enable_metadata_routing=routing):
        model = GDLogisticRegression().set_callbacks(monitor, callback.ProgressBar()).fit(X, y, weight)
    expected = log_loss(y, model.predict_proba(X), sample_weight=weight)
    assert -training_scores(monitor)[-1]["neg_log_loss"] == pytest.approx(expected)


@pytest.mark.skipif(RELEASE < (1, 10), reason="metadata is routed to callbacks from scikit-learn 1.10")
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
def test_validation_rows_are_routed_to_callbacks(base, wrap):
    (X, y), weight = base, np.linspace(0.1, 3, 200)
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = callback.ScoringMonitor(scoring_val="neg_log_loss")
        model = wrap(GDLogisticRegression().set_callbacks(monitor))
        model.fit(X[:200], y[:200], sample_weight=weight, X_val=X[200:], y_val=y[200:])
    expected = log_loss(y[200:], model.predict_proba(X[200:]))
    assert -monitor.get_logs().val_scores[-1]["neg_log_loss"] == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
def test_an_argument_that_nothing_requested_is_refused(base, routing):
    with sklearn.config_context(enable_metadata_routing=routing), pytest.raises(TypeError, match="sample_weights"):
        GDLogisticRegression().fit(*base, sample_weights=np.ones(300))


class StopAtTheSecond:
    def setup(self, estimator, context):
        self.open = 0

    def teardown(self, estimator, context):
        assert self.open == 0

    def on_fit_task_begin(self, estimator, context):
        self.open += 1

    def on_fit_task_end(self, estimator, context):
        self.open -= 1
        return context.task_id == 1


@pytest.mark.parametrize("options", METHODS)
def test_a_callback_can_stop_the_fit(base, options):
    class Stopper(StopAtTheSecond, callback.FitCallback):
        pass

    model = GDLogisticRegression(**options, tol=1e-9).set_callbacks(Stopper()).fit(*base)
    assert (model.n_iter_[0], model.stop_reason_, model.converged_) == (2, "callback", False)
