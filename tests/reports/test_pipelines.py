"""Every function that takes a pipeline copes with every kind of step."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PowerTransformer, StandardScaler, TargetEncoder

from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, compare_with_sklearn, plot, summarize


@pytest.fixture
def table(base):
    X, y = base
    return pd.DataFrame({"size": np.exp(X[:, 0]), "age": np.exp(X[:, 1])}), y


def log():
    return FunctionTransformer(np.log)


STEPS = {
    "log": log,
    "log of a column": lambda: make_column_transformer((log(), ["size"]), remainder="passthrough"),
    "nested log": lambda: make_pipeline(log(), StandardScaler()),
    "union": lambda: make_union(log(), StandardScaler()),
    "Box-Cox": lambda: PowerTransformer("box-cox"),
    "passthrough": lambda: "passthrough",
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_steps_that_name_no_columns_or_need_positive_ones(table, step):
    X, y = table
    model = Pipeline([("step", step()), ("model", GDLogisticRegression(reg_lambda=0))]).fit(X, y)
    summary, features = summarize(model, X, y), np.asarray(model[:-1].transform(X))
    assert_allclose(summary.std_err, sm.Logit(y, sm.add_constant(features)).fit(disp=0).bse, rtol=1e-6)
    assert len(set(summary.names)) == features.shape[1] + 1
    assert compare_with_sklearn(model, X, y).sklogreg.loss == pytest.approx(model[-1].loss_)

    ax = plot.plot_decision_boundary(model, X, y, shade=True)
    on_line = np.concatenate([path.vertices for lines in ax.collections for path in lines.get_paths()])
    assert np.median(np.abs(model.predict_proba(pd.DataFrame(on_line, columns=X.columns)) - 0.5)) < 0.01
    assert ax.get_xlim()[0] < X["size"].min()
    assert plot.plot_decision_surface(model, X).collections

    chosen = Pipeline([("step", step()), ("model", GDLogisticRegressionCV(reg_lambdas=[1]))]).fit(X, y)
    assert len(plot.plot_regularization_path(chosen).get_legend().get_texts()) == features.shape[1] + 1


def test_a_boundary_over_categories(base):
    X, y = base[0][:, :2].round().clip(-1, 1), base[1]
    model = make_pipeline(OneHotEncoder(), GDLogisticRegression()).fit(X, y)
    image = plot.plot_decision_boundary(model, X, y, shade=True).images[0].get_array()
    assert len(np.unique(image.reshape(-1, 4), axis=0)) == 9


def test_a_separated_category_is_named_and_dropping_it_gives_a_table(base):
    X, y = base
    town = np.where(y & (np.arange(300) < 12), "Ely", np.array(["Ayr", "Bath"])[np.arange(300) % 2])
    X = pd.DataFrame({"x": X[:, 0], "town": town})
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["town"]), remainder="passthrough")
    model = make_pipeline(columns, StandardScaler(), GDLogisticRegression(reg_lambda=0))
    with pytest.warns(ConvergenceWarning, match="For standard errors, drop the columns .* summarize"):
        model.fit(X, y)
    assert "by column 'onehotencoder__town_Ely', so" in str(summarize(model, X, y))
    merged = X.replace("Ely", "Ayr")
    assert np.isfinite(summarize(model.fit(merged, y), merged, y).std_err).all()


def test_target_encoding_is_named_as_the_cause(table):
    X, y = table[0].round(), table[1]
    columns = make_column_transformer((TargetEncoder(), ["size"]), remainder="passthrough")
    model = make_pipeline(columns, GDLogisticRegression(reg_lambda=0)).fit(X, y)
    summary = summarize(model, X, y)
    assert "No standard errors: TargetEncoder makes its columns from y" in str(summary)
    assert_allclose(summary.coef[1:], model[-1].coef_[0])


class EveryOtherRow(BaseEstimator):
    """A resampler, with imbalanced-learn's interface."""

    def fit_resample(self, X, y):
        return X[::2], y[::2]


def test_a_resampler(table):
    X, y = table
    model = Pipeline([("thin", EveryOtherRow()), ("model", GDLogisticRegression(reg_lambda=0).fit(X[::2], y[::2]))])
    summary = summarize(model, X, y)
    assert "No standard errors: EveryOtherRow changes the rows" in str(summary)
    assert summary.names == ["intercept", "size", "age"]
    assert compare_with_sklearn(model, X, y).sklogreg.loss == pytest.approx(model[-1].loss_)


def test_a_step_that_transforms_differently_each_time_is_suggested_as_the_cause(base):
    rng = np.random.default_rng(0)
    noisy = FunctionTransformer(lambda X: X + rng.normal(size=X.shape))
    with pytest.raises(ValueError, match="a step of the pipeline gives other values now"):
        summarize(make_pipeline(noisy, GDLogisticRegression(reg_lambda=0)).fit(*base), *base)


def test_a_comparison_keeps_the_fitted_steps_of_an_unseeded_pipeline(base):
    model = make_pipeline(RBFSampler(n_components=5), GDLogisticRegression()).fit(*base)
    assert compare_with_sklearn(model, *base).sklogreg.loss == pytest.approx(model[-1].loss_)
