import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import accuracy_score, f1_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from oracles import dense_data, with_warnings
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


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", make_scorer(f1_score, pos_label="no")])
@pytest.mark.parametrize("weight", [None, np.linspace(0, 2, 300)])
def test_score_follows_scoring(base, scoring, weight):
    X, y = pd.DataFrame(base[0], columns=list("abc")), np.where(base[1], "yes", "no")
    model = GDLogisticRegressionCV(reg_lambdas=[1], scoring=scoring).fit(X, y)
    expected = get_scorer(scoring)(model, X, y, sample_weight=weight)
    assert model.score(X, y, weight) == pytest.approx(expected, rel=1e-12)


def test_the_default_score_is_accuracy(base):
    model = GDLogisticRegressionCV(reg_lambdas=[1]).fit(*base)
    assert model.score(*base) == accuracy_score(base[1], model.predict(base[0]))


def test_a_callable_scorer_gets_the_rows_as_passed_and_a_whole_model(base):
    X, y = pd.DataFrame(base[0], columns=list("abc")).convert_dtypes(), pd.Series(np.where(base[1], "yes", "no"))
    seen = []

    def scorer(model, X, y):
        seen.append((model, X, y))
        return model.score(X, y) - abs(model.reg_lambda - 3)

    search = GDLogisticRegressionCV(reg_lambdas=[30, 3, 0.3], cv=KFold(2), scoring=scorer).fit(X, y)
    assert [model.reg_lambda for model, _, _ in seen] == [30, 3, 0.3] * 2
    for model, rows, labels in seen[:3]:
        assert rows.equals(X[:150])
        assert labels.equals(y[:150])
        alone = clone(model).fit(X[150:], y[150:])
        assert {name for name in vars(model) if name.endswith("_")} == {n for n in vars(alone) if n.endswith("_")}
        assert (model.converged_, model.loss_) == (True, pytest.approx(alone.loss_, rel=1e-7))
    assert search.score(X, y) == accuracy_score(y, search.predict(X))


def test_weights_reach_a_scorer_that_takes_them_among_its_keywords(base):
    def scorer(model, X, y, **options):
        return options["sample_weight"].sum()

    model = GDLogisticRegressionCV(reg_lambdas=[1], cv=3, scoring=scorer).fit(*base, np.full(300, 2.0))
    assert model.scores_.sum() == 600


@pytest.mark.parametrize("scoring", ["neg_brier_score", "f1", "average_precision"])
def test_named_scorers_take_any_labels(base, scoring):
    X, y = base
    strings, numbers = (
        GDLogisticRegressionCV(reg_lambdas=[1], scoring=scoring).fit(X, labels)
        for labels in (np.where(y, "yes", "no"), y * 1)
    )
    assert_allclose(strings.scores_, numbers.scores_)
    assert strings.score(X, np.where(y, "yes", "no")) == pytest.approx(numbers.score(X, y * 1))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_test_fold_that_lacks_a_class(n_classes):
    X, y = dense_data(120, 3, n_classes)
    y[:40] = y[:40].clip(1)
    scoring = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba")
    own, quick = (GDLogisticRegressionCV(reg_lambdas=[1], cv=KFold(3), scoring=s).fit(X, y) for s in (scoring, "auto"))
    assert_allclose(own.scores_, quick.scores_)
    brier = GDLogisticRegressionCV(reg_lambdas=[1], cv=KFold(3), scoring="neg_brier_score").fit(X, y)
    errors = GDLogisticRegression().fit(X[40:], y[40:]).predict_proba(X[:40]) - np.eye(n_classes)[y[:40]]
    assert -brier.scores_[0, 0] == pytest.approx((errors**2).sum() / 40 / (2 if n_classes == 2 else 1), rel=1e-5)


def test_a_fold_with_no_test_weight_is_left_out(base):
    X, y = base
    weight, splits = 1.0 * (np.arange(300) >= 100), list(KFold(3).split(X))
    every, others = (GDLogisticRegressionCV(reg_lambdas=[1], cv=cv).fit(X, y, weight) for cv in (splits, splits[1:]))
    assert_allclose(every.scores_, others.scores_)


def test_a_fold_that_trains_on_one_class_is_left_out(base):
    X, y = base[0][:120], base[1][:120]
    y[:25] = 0
    splits = list(TimeSeriesSplit(5).split(X))
    every, others = (GDLogisticRegressionCV(reg_lambdas=[1], cv=cv).fit(X, y) for cv in (splits, splits[1:]))
    assert_allclose(every.scores_, others.scores_)
    with pytest.raises(ValueError, match="Fold 0 is left out because its training rows hold fewer than 2 classes"):
        GDLogisticRegressionCV(cv=splits[:1]).fit(X, y)


def test_a_used_up_generator_is_named(base):
    model = GDLogisticRegressionCV(reg_lambdas=[1], cv=KFold(3).split(base[0])).fit(*base)
    with pytest.raises(ValueError, match="A generator is used up"):
        model.fit(*base)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"reg_lambdas": [0]}, "leave 0 out"), ({"reg_lambdas": [1], "max_iter": 1}, "Raise max_iter")],
)
def test_unfinished_folds_get_the_remedy_for_their_cause(base, options, remedy):
    _, warned = with_warnings(GDLogisticRegressionCV(**options).fit, base[0], base[0][:, 0] > 0)
    (about_folds,) = [text for text in warned if text.startswith("Some folds")]
    assert remedy in about_folds
