import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oracles import dense_data
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature, plot


def legend_of(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_boundary_is_in_the_users_units(frame, n_classes):
    points, codes = dense_data(200, 2, n_classes, seed=1)
    points = points * [1e4, 0.01] + [5e5, 3]
    names, labels = [r"$\bad{$", "b"], ["$1 or $2", "_hidden", "c"][:n_classes]
    X, y = frame(dict(zip(names, points.T, strict=True))), np.array(labels)[codes]
    pipeline = make_pipeline(StandardScaler(), MapFeature(2), GDLogisticRegression())
    model = GridSearchCV(pipeline, {"gdlogisticregression__reg_lambda": [3]}).fit(X, y)
    ax = plot.plot_decision_boundary(model, X, y, shade=True)

    on_line = np.concatenate([path.vertices for lines in ax.collections for path in lines.get_paths()])
    top = np.sort(model.predict_proba(frame(dict(zip(names, on_line.T, strict=True)))), axis=1)
    assert_allclose(top[:, -1], top[:, -2], atol=0.01)
    assert (ax.get_xlabel(), ax.get_title(), legend_of(ax)) == (names[0], "λ = 3", labels)
    assert len({line.get_marker() for line in ax.lines}) == len({line.get_color() for line in ax.lines}) == n_classes
    assert ax.get_xlim()[0] < points[:, 0].min() < ax.get_xlim()[0] + 1e4
    assert len(ax.images) == 1


def test_another_librarys_model_gets_no_made_up_title(base):
    X, y = base[0][:, :2], base[1]
    model = LogisticRegression().fit(X, y)
    assert (
        plot.plot_decision_boundary(model, X, y).get_title() == plot.plot_decision_surface(model, X).get_title() == ""
    )


def test_data_on_given_axes(base):
    X, y = base
    ax = pyplot.subplot()
    assert plot.plot_data(X[:, :2], y, ax=ax) is ax
    assert_allclose(ax.lines[1].get_xydata(), X[y, :2])


def test_the_legend_keeps_clear_of_the_points():
    X = np.random.default_rng(0).random((3000, 2))
    X = X[(X[:, 0] > 0.3) | (X[:, 1] > 0.3)]
    ax = plot.plot_data(X, X[:, 0] > 0.5)
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().count_contains(ax.transData.transform(X)) == 0


def test_a_model_with_no_boundary_in_sight(base):
    X, y = base[0][:, :2], base[1]
    assert not plot.plot_decision_boundary(GDLogisticRegression(reg_lambda=1e9).fit(X, y), X, y).collections


def test_more_columns_get_advice(base):
    with pytest.raises(ValueError, match=r"exactly 2 columns, but X has 3. Choose two"):
        plot.plot_decision_boundary(GDLogisticRegression().fit(*base), *base)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_surface(n_classes):
    X, y = dense_data(100, 2, n_classes)
    model = GDLogisticRegression().fit(X, y)
    ax = plot.plot_decision_surface(model, X)
    ax.figure.canvas.draw()
    assert ax.get_zlim()[0] < model.decision_function(X).min() < model.decision_function(X).max() < ax.get_zlim()[1]
    with pytest.raises(ValueError, match="3-D axes"):
        plot.plot_decision_surface(model, X, ax=pyplot.figure().add_subplot())


def test_long_loss_curves_are_thinned_but_keep_their_extremes(base):
    X, y = base[0][:30], base[1][:30]
    long = GDLogisticRegression(
        alpha=0.05, batch_size=1, stop="iter", max_iter=100_000, iter_unit="update", random_state=0
    )
    ax = plot.plot_loss_curve(long.fit(X, y), GDLogisticRegression(reg_lambda=2).fit(X, y))
    steps, costs = ax.lines[0].get_data()
    assert len(steps) < 5000
    assert (steps[-1], costs.min(), costs[steps > 50_000].max()) == (
        100_000,
        long.loss_curve_.min(),
        long.loss_curve_[50_001:].max(),
    )
    assert legend_of(ax) == [
        "stochastic, α=0.05, λ=1, stop=iter, in updates",
        "quasi-newton, α=auto, λ=2, stop=auto, in epochs",
    ]
    assert legend_of(plot.plot_loss_curve(long, labels=["mine"])) == ["mine"]


def test_regularization_path(base):
    X = pd.DataFrame(base[0], columns=["a", "b", "c"])
    model = make_pipeline(MapFeature(3), GDLogisticRegressionCV(l1_ratio=1)).fit(X, base[1])
    ax = plot.plot_regularization_path(model)
    sizes = np.abs(model[-1].coefs_paths_.mean(axis=0)[model[-1].reg_lambdas_ == model[-1].reg_lambda_]).ravel()
    assert legend_of(ax)[:3] == model[0].get_feature_names_out()[np.argsort(-sizes)[:3]].tolist()
    assert (len(ax.lines), ax.lines[-1].get_xdata()[0], ax.get_xscale()) == (12, model[-1].reg_lambda_, "log")
    assert np.isfinite(ax.lines[0].get_ydata()).sum() == 10 * len(model[-1].reg_lambdas_)


def test_without_matplotlib(base, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match="pip install matplotlib"):
            plot.plot_data(base[0][:, :2], base[1])


def test_each_of_nine_classes_has_its_own_shade():
    y = np.arange(180) % 9
    X = np.column_stack(np.divmod(y, 3)) + np.random.default_rng(0).normal(0, 0.1, (180, 2))
    ax = plot.plot_decision_boundary(GDLogisticRegression().fit(X, y), X, y, shade=True)
    shades = {to_hex(colour) for colour in np.unique(ax.images[0].get_array()[..., :3].reshape(-1, 3), axis=0)}
    assert shades == {to_hex(line.get_color()) for line in ax.lines}
    assert len(shades) == 9
