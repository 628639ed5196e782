from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oracles import cost, dense_data, minimum
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature, compare_with_sklearn
from sklogreg._compat import RELEASE


@pytest.mark.parametrize(
    "options",
    [{}, {"reg_lambda": 0}, {"reg_lambda": 5, "l1_ratio": 0.5}, {"class_weight": "balanced", "fit_intercept": False}],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_both_sides_solve_the_same_problem(options, n_classes):
    model = GDLogisticRegression(**options)
    result = compare_with_sklearn(model, *dense_data(300, 3, n_classes))
    assert 0 < result.sklearn.loss - result.sklogreg.loss < 1e-6
    assert 0 < result.max_coef_difference < 0.01
    assert 0 < result.max_proba_difference < 0.01
    assert result.sklearn.warnings == result.sklogreg.warnings == ()
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(("shape", "solver"), [((200, 5), "newton-cd-gram"), ((40, 60), "newton-cd")])
@pytest.mark.skipif(RELEASE < (1, 10), reason="these solvers arrived in scikit-learn 1.10")
def test_l1_goes_to_the_solver_that_scikit_learn_would_choose(shape, solver):
    result = compare_with_sklearn(GDLogisticRegression(l1_ratio=1), *dense_data(*shape))
    assert (result.sklearn.model.solver_, result.sklearn.warnings) == (solver, ())
    assert result.sklearn.loss == pytest.approx(result.sklogreg.loss, rel=1e-4)


def test_raw_columns_show_the_difference():
    X, y = load_breast_cancer(return_X_y=True)
    result = compare_with_sklearn(GDLogisticRegression(), X, y)
    assert result.sklearn.loss == pytest.approx(cost(result.sklearn.model, X, y))
    assert result.sklearn.loss > 1.05 * result.sklogreg.loss
    lines = str(result).splitlines()
    assert lines[5].split() == ["converged", "yes", "no"]
    assert lines[-1].startswith("scikit-learn warned: lbfgs failed to converge")


def test_searches_stand_for_their_best_model(base):
    pipeline = make_pipeline(StandardScaler(), MapFeature(2), GDLogisticRegression())
    search = GridSearchCV(pipeline, {"gdlogisticregression__reg_lambda": [4, 1e6]}).fit(*base)
    theirs = compare_with_sklearn(search, *base).sklearn.model
    chosen = compare_with_sklearn(GDLogisticRegressionCV(reg_lambdas=[4]).fit(*base), *base).sklearn.model
    name, value = ("alpha", 4) if RELEASE >= (1, 10) else ("C", 0.25)
    assert (getattr(theirs, name), getattr(chosen, name), theirs.n_features_in_) == (value, value, 10)
    with pytest.raises(TypeError, match="Expected a GDLogisticRegression"):
        compare_with_sklearn(theirs, *base)


@pytest.mark.parametrize("stop", ["iter", "validation"])
@pytest.mark.parametrize("coef_init", [None, [3, 3, 3]])
def test_a_fitted_unseeded_descent_is_reported_as_it_is(base, stop, coef_init):
    model = GDLogisticRegression(alpha=0.3, batch_size=4, stop=stop, max_iter=3 if stop == "iter" else 1000)
    model.fit(*base, coef_init=coef_init if stop == "iter" else None)
    assert compare_with_sklearn(model, *base).sklogreg.loss == pytest.approx(cost(model, *base), rel=1e-12)


@pytest.mark.parametrize("other", [dense_data(300, 3), dense_data(300, 4), dense_data(300, 3, 3)])
def test_a_model_fitted_on_other_rows_is_fitted_again(base, other):
    result = compare_with_sklearn(GDLogisticRegression().fit(*base), *other)
    assert result.sklogreg.loss == pytest.approx(minimum(*other), rel=1e-7)


def test_l1_with_int64_indices(base):
    X = sp.csr_array(base[0])
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    result = compare_with_sklearn(GDLogisticRegression(l1_ratio=1), X, base[1])
    assert result.sklearn.loss == pytest.approx(result.sklogreg.loss, rel=1e-2)


def test_the_manuals_alpha_for_sgd_classifier_counts_rows_and_not_weight(base):
    manual = " ".join((Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text("utf-8").split())
    assert "| `alpha=a / n` | **`reg_lambda=a`** |" in manual
    assert "n is the number of training rows" in manual
    (X, y), weight = base, np.linspace(1, 9, 300)
    sgd = SGDClassifier("log_loss", alpha=200 / len(y), max_iter=2000, tol=None, random_state=0)
    sgd.fit(X, y, sample_weight=weight)
    assert_allclose(sgd.coef_, GDLogisticRegression(reg_lambda=200).fit(X, y, weight).coef_, rtol=0.02)
