import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oracles import cost, dense_data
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
