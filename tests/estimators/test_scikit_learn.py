"""scikit-learn's checks, and the estimators inside its tools."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn import ensemble, feature_selection, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning, SkipTestWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks, get_tags

from oracles import dense_data
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature
from sklogreg._compat import RELEASE, penalty_parameters

BATCHES_DIFFER = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeating a row changes the batches"
    for kind in ("dense", "sparse")
}
RATES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]
# One fixed rate cannot suit all the checks' data, nor one grid, and it is right to say so.
ABOUT_THE_RATE = "alpha is the learning rate"


def slow_unless(quick):
    return [] if quick else [pytest.mark.slow]


class ExpectedToScoreWell(GDLogisticRegression):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = False
        return tags


@pytest.mark.parametrize(
    ("estimator", "failures", "expected_warning"),
    [
        (GDLogisticRegression(), None, None),
        (MapFeature(), None, None),
        (GDLogisticRegression(l1_ratio=0.5), None, None),
        *((GDLogisticRegression(batch_size=size), None, "partial_fit ignores batch_size") for size in (1, 4, 10, 16)),
        *(
            pytest.param(GDLogisticRegression(alpha=a), None, ABOUT_THE_RATE, marks=slow_unless(a == 0.1))
            for a in RATES
        ),
        *(
            pytest.param(
                GDLogisticRegression(alpha=alpha, batch_size=size),
                BATCHES_DIFFER,
                ABOUT_THE_RATE,
                marks=slow_unless(alpha == 0.1),
            )
            for alpha in (0.001, 0.1, 10)
            for size in (1, 16)
        ),
        (ExpectedToScoreWell(alpha=0.01), None, ABOUT_THE_RATE),
        (ExpectedToScoreWell(alpha=0.01, batch_size=4), BATCHES_DIFFER, ABOUT_THE_RATE),
        (GDLogisticRegressionCV(), None, "edge of the grid|least populated class"),
    ],
    ids=str,
)
def test_check_estimator(estimator, failures, expected_warning):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping check check_array_api", SkipTestWarning)
        warnings.filterwarnings("ignore", "Can't check dok sparse matrix")
        if expected_warning:
            warnings.filterwarnings("ignore", f".*({expected_warning})", UserWarning)
        estimator_checks.check_estimator(estimator, expected_failed_checks=failures)


@pytest.mark.parametrize(("options", "excused"), [({}, False), ({"batch_size": 8}, False), ({"alpha": 0.1}, True)])
def test_only_a_fixed_rate_is_excused_from_scoring_well(options, excused):
    assert get_tags(GDLogisticRegression(**options)).classifier_tags.poor_score is excused


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")  # The checks mix frames and arrays.
def test_names_and_output_of_the_transformer(check):
    getattr(estimator_checks, check)("MapFeature", MapFeature(2))


@pytest.mark.parametrize("estimator", [GDLogisticRegression(), GDLogisticRegressionCV(reg_lambdas=[1.0])], ids=str)
def test_names_of_the_classifiers(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


TOOLS = {
    "columns": lambda model: make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler()), model
    ),
    "calibration": CalibratedClassifierCV,
    "rfe": lambda model: feature_selection.RFE(model, n_features_to_select=3),
    "selection": lambda model: make_pipeline(feature_selection.SelectFromModel(model), model),
    "one-vs-rest": OneVsRestClassifier,
    "bagging": lambda model: ensemble.BaggingClassifier(model, random_state=0),
    "stacking": lambda model: ensemble.StackingClassifier([("a", model)], final_estimator=model),
    "threshold": model_selection.TunedThresholdClassifierCV,
}


@pytest.mark.parametrize("tool", TOOLS)
def test_stands_in_for_logistic_regression(tool):
    X, y = dense_data(300, 6, 2 if tool == "threshold" else 3)
    X = pd.DataFrame(X).add_prefix("x").assign(kind=np.arange(300) % 4)
    ours = TOOLS[tool](GDLogisticRegression(reg_lambda=2)).fit(X, y)
    theirs = TOOLS[tool](LogisticRegression(**penalty_parameters(2), solver="newton-cg", tol=1e-10)).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize(
    "make",
    [
        model_selection.GridSearchCV,
        lambda *args, **options: model_selection.RandomizedSearchCV(*args, n_iter=6, random_state=0, **options),
        lambda *args, **options: model_selection.HalvingGridSearchCV(*args, random_state=0, **options),
    ],
    ids=["grid", "randomised", "halving"],
)
@pytest.mark.slow
def test_searches_in_two_processes(base, make):
    pipeline = make_pipeline(
        StandardScaler(), MapFeature(2), GDLogisticRegression(stop="iter", max_iter=30, random_state=0)
    )
    grid = {"alpha": ["auto", 0.1], "reg_lambda": [1, 100], "batch_size": [None, 32]}
    grid = {f"gdlogisticregression__{name}": values for name, values in grid.items()}
    one, two = (
        make(pipeline, grid, cv=3, scoring="neg_log_loss", n_jobs=n, error_score="raise").fit(*base) for n in (1, 2)
    )
    assert_allclose(two.cv_results_["mean_test_score"], one.cv_results_["mean_test_score"], rtol=1e-12)
    assert two.best_params_["gdlogisticregression__reg_lambda"] == 1


def test_metadata_routing(base):
    weight = np.linspace(0.1, 3, 300)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(MapFeature(1), GDLogisticRegression().set_fit_request(sample_weight=True))
        routed.fit(*base, sample_weight=weight)
    assert routed[-1].loss_ == pytest.approx(GDLogisticRegression().fit(*base, weight).loss_)


@pytest.mark.skipif(RELEASE < (1, 10), reason="estimators request weights by default from scikit-learn 1.10")
def test_weights_are_routed_with_no_request_as_for_logistic_regression(base):
    params = {"sample_weight": np.linspace(0.1, 3, 300) ** 3}
    models = [
        LogisticRegression(solver="newton-cholesky", tol=1e-12),
        GDLogisticRegression(),
        GDLogisticRegressionCV(reg_lambdas=[1.0]),
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        theirs, *ours = (model_selection.cross_val_score(make_pipeline(m), *base, params=params) for m in models)
    assert_allclose(ours, [theirs, theirs], rtol=1e-12)
    assert not np.allclose(theirs, model_selection.cross_val_score(models[1], *base))


def test_weights_passed_directly_are_used_whatever_was_requested(base):
    weight = np.linspace(0.1, 3, 300)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GDLogisticRegression().set_fit_request(sample_weight=False).fit(*base, weight)
    assert model.loss_ == GDLogisticRegression().fit(*base, weight).loss_


def test_a_warning_turned_into_an_error_leaves_the_estimator_unfitted(base):
    model = GDLogisticRegression(max_iter=1)
    with pytest.raises(ConvergenceWarning):
        model.fit(*base)
    assert vars(model) == model.get_params()


@pytest.mark.parametrize(
    "lasso", [GDLogisticRegression(l1_ratio=1), GDLogisticRegressionCV(l1_ratio=1, reg_lambdas=[1])]
)
def test_select_from_model_keeps_what_the_lasso_keeps(lasso):
    X, y = load_breast_cancer(return_X_y=True)
    selector = feature_selection.SelectFromModel(lasso).fit(StandardScaler().fit_transform(X), y)
    assert selector.get_support().tolist() == (selector.estimator_.coef_[0] != 0).tolist()
    assert selector.get_support().sum() == 16
    assert selector.set_params(estimator__l1_ratio=0.5).fit(X, y).threshold_ == np.abs(selector.estimator_.coef_).mean()


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="this release has no such setting")
@pytest.mark.parametrize(("interface", "kind"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)])
def test_sparsify_follows_the_sparse_interface(base, interface, kind):
    model = GDLogisticRegression().fit(*base)
    expected = model.predict_proba(base[0])
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.sparsify().coef_) is kind
    assert_allclose(model.predict_proba(base[0]), expected)
