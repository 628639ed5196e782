"""The pipeline's grid search, as a new user types it."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oracles import with_warnings
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature

GRID = {"alpha": [0.001, 0.01, 0.1, 1, 10], "reg_lambda": [0, 0.01, 1, 100], "batch_size": [1, 16, None]}
IN_A_FOLD = "Later folds with this cause will not warn."


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("name", "seed", "n_jobs"),
    [
        ("chips", 0, 1),
        pytest.param("marks", 0, 1, marks=pytest.mark.slow),
        *(pytest.param("chips", seed, 1, marks=pytest.mark.slow) for seed in range(1, 5)),
        *(pytest.param(*case, 2, marks=pytest.mark.slow) for case in [("chips", 0), ("marks", 1), ("iris", 0)]),
    ],
)
def test_the_naive_search_has_a_sensible_winner(request, name, seed, n_jobs):
    X, y = request.getfixturevalue(name)
    pipeline = make_pipeline(StandardScaler(), MapFeature(), GDLogisticRegression(random_state=seed))
    grid = {f"gdlogisticregression__{key}": values for key, values in GRID.items()}
    search, texts = with_warnings(GridSearchCV(pipeline, grid, n_jobs=n_jobs).fit, X, y)
    winner = search.best_estimator_[-1]
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert winner.loss_ < winner.loss_curve_[0]
    assert search.score(X, y) >= 0.8
    # Python prints each warning's text, and then the line that gave it.
    assert sum(len(text.splitlines()) + 1 for text in texts) <= 25


@pytest.mark.parametrize("search_type", [GridSearchCV, HalvingGridSearchCV])
@pytest.mark.parametrize("nested", [False, True])
def test_each_cause_is_shown_once_for_each_search_and_the_refit_warns(base, search_type, nested):
    model, name = GDLogisticRegression(), "alpha"
    if nested:
        model, name = make_pipeline(make_pipeline(model)), "pipeline__gdlogisticregression__alpha"
    search = search_type(model, {name: [1e-6, 1e-5, 1e3, 1e4]}, cv=2, scoring="neg_log_loss")
    for _ in range(2):
        _, (small, diverged, refit) = with_warnings(search.fit, *base)
        assert ("alpha=1e-06 is too small" in small, "Descent diverged" in diverged) == (True, True)
        assert [text.endswith(IN_A_FOLD) for text in (small, diverged, refit)] == [True, True, False]


def test_the_cv_estimator_is_as_quiet(base):
    search = GridSearchCV(GDLogisticRegressionCV(reg_lambdas=[1e3, 1e4]), {"l1_ratio": [0, 1e-3]}, cv=3)
    _, texts = with_warnings(search.fit, *base)
    assert [("edge of the grid" in text, text.endswith(IN_A_FOLD)) for text in texts] == [(True, True), (True, False)]


def test_a_lone_fit_or_pipeline_always_warns_at_the_callers_line(base):
    model = GDLogisticRegression(alpha=1e3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for each in (model, model, make_pipeline(model), make_pipeline(model)):
            each.fit(*base)
    assert [warning.filename == __file__ for warning in caught] == [True, True, False, False]
    assert len({str(warning.message) for warning in caught}) == 1


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_filter_fails_every_cell_that_falls_short(base, n_jobs):
    search = GridSearchCV(GDLogisticRegression(), {"alpha": [1e-6, 1e-5, 1, 1e3, 1e4]}, cv=3, n_jobs=n_jobs)
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("error", ConvergenceWarning)
        search.fit(*base)
    assert "12 fits failed" in next(str(each.message) for each in caught if each.category is FitFailedWarning)
    assert search.best_params_ == {"alpha": 1}
