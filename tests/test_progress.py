import itertools
import re
import time

import pytest
from sklearn.metrics import log_loss

from sklogreg import GDLogisticRegression

METHODS = [{}, {"l1_ratio": 1}, {"batch_size": 8}, {"alpha": 0.5}, {"alpha": 0.05, "batch_size": 8}]


def test_the_report_is_one_line(base, capsys):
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


@pytest.fixture
def callback():
    return pytest.importorskip("sklearn.callback", reason="callbacks need scikit-learn 1.9")


@pytest.mark.parametrize("options", METHODS)
def test_scikit_learns_callbacks(base, callback, options, capsys):
    monitor = callback.ScoringMonitor(scoring="neg_log_loss")
    model = GDLogisticRegression(**options, stop="iter", max_iter=3)
    model.set_callbacks(monitor, callback.ProgressBar()).fit(*base)
    log = monitor.get_logs().data
    assert [row["task_name"] for row in log] == ["fit", *["iteration"] * 3]
    assert -log[-1]["neg_log_loss"] == pytest.approx(log_loss(base[1], model.predict_proba(base[0])))
    assert "100%" in capsys.readouterr().out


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
def test_a_callback_can_stop_the_fit(base, callback, options):
    model = GDLogisticRegression(**options, tol=1e-9).set_callbacks(StopAtTheSecond()).fit(*base)
    assert (model.n_iter_[0], model.stop_reason_, model.converged_) == (2, "callback", False)
