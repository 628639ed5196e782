import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import accuracy_score, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline

from oracles import dense_data
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV


@pytest.mark.parametrize(
    ("n_classes", "l1_ratio", "scoring", "form"),
    [
        (2, 0, "neg_log_loss", np.asarray),
        (3, 0, "neg_log_loss", sp.csr_array),
        (2, 1, "roc_auc", np.asarray),
        (3, 0.5, "neg_log_loss", np.asarray),
    ],
)
def test_picks_what_a_grid_search_picks(n_classes, l1_ratio, scoring, form):
    X, y = dense_data(200, 30, n_classes)
    X, y = form(X * (np.arange(30) % 3 + 1)), np.array(list("abc"))[y]
    options = {"l1_ratio": l1_ratio, "class_weight": "balanced"}
    cv = KFold(3, shuffle=True, random_state=0)
    model = GDLogisticRegressionCV(**options, cv=cv, scoring=scoring, n_jobs=2).fit(X, y)
    search = GridSearchCV(
        GDLogisticRegression(**options), {"reg_lambda": model.reg_lambdas_}, cv=cv, scoring=scoring
    ).fit(X, y)
    assert model.reg_lambda_ == search.best_params_["reg_lambda"]
    assert_allclose(model.scores_.mean(axis=0), search.cv_results_["mean_test_score"], rtol=2e-3)
    assert_allclose(model.predict_proba(X), search.predict_proba(X), atol=1e-4)
    assert model.coefs_paths_.shape == (3, 10, *model.coef_.shape)


def test_the_l1_grid_starts_where_the_first_coefficient_appears(base):
    model = GDLogisticRegressionCV(l1_ratio=1).fit(*base)
    counts = [
        np.count_nonzero(GDLogisticRegression(reg_lambda=model.reg_lambdas_[0] * k, l1_ratio=1).fit(*base).coef_)
        for k in (1.001, 0.999)
    ]
    assert counts == [0, 1]


def test_the_grid_follows_the_datas_scale(base):
    X, y = base
    small, large = (GDLogisticRegressionCV().fit(X * factor, y) for factor in (1e-3, 1e3))
    assert small.scores_.mean(axis=0).max() == pytest.approx(large.scores_.mean(axis=0).max(), abs=1e-3)


def test_weights_and_groups(base):
    X, y = base
    weight, groups = np.linspace(0.1, 3, 300), np.arange(300) % 7
    options = {"reg_lambdas": [1.0], "cv": GroupKFold(3)}
    model = GDLogisticRegressionCV(**options).fit(X, y, weight, groups)
    train, test = next(GroupKFold(3).split(X, y, groups))
    fold = GDLogisticRegression().fit(X[train], y[train], weight[train])
    assert -model.scores_[0, 0] == pytest.approx(
        log_loss(y[test], fold.predict_proba(X[test]), sample_weight=weight[test])
    )
    with sklearn.config_context(enable_metadata_routing=True):
        for weighs in (True, False):
            scorer = make_scorer(accuracy_score).set_score_request(sample_weight=weighs)
            routed = GDLogisticRegressionCV(**options, scoring=scorer).set_fit_request(sample_weight=True)
            make_pipeline(routed).fit(X, y, sample_weight=weight, groups=groups)
            assert routed.scores_[0, 0] == pytest.approx(fold.score(X[test], y[test], weight[test] if weighs else None))


@pytest.mark.parametrize(("values", "advice"), [([1e3, 1e4], "smaller"), ([1e-3, 1e-2], "larger")])
def test_the_edge_of_the_grid_warns(base, values, advice):
    with pytest.warns(UserWarning, match=f"edge of the grid. A {advice}"):
        GDLogisticRegressionCV(reg_lambdas=values).fit(*base)


@pytest.mark.parametrize(
    "options", [{"reg_lambdas": 0}, {"reg_lambdas": [1, -1]}, {"cv": 1}, {"scoring": 3}, {"n_jobs": 0}]
)
def test_bad_parameters(base, options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter of GDLogisticRegressionCV"):
        GDLogisticRegressionCV(**options).fit(*base)
