import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oracles import dense_data
from sklogreg import GDLogisticRegression, MapFeature, summarize


def fitted(X, y, weight=None, **options):
    return GDLogisticRegression(**{"reg_lambda": 0} | options).fit(X, y, weight)


def test_south_african_heart_disease(real_file):
    data = pd.read_csv(real_file("saheart.csv"))
    X = (
        data[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
        .replace({"Present": "1", "Absent": "0"})
        .astype(float)
    )
    summary = summarize(fitted(X, data["chd"]), X, data["chd"])
    coef = [-4.1295997, 0.0057607, 0.0795256, 0.1847793, 0.9391855, -0.0345434, 0.0006065, 0.0425412]
    errors = [0.9641558, 0.0056326, 0.0262150, 0.0574115, 0.2248691, 0.0291053, 0.0044550, 0.0101749]
    assert_allclose(summary.coef, coef, atol=5e-8, rtol=1e-6)
    assert_allclose(summary.std_err, errors, atol=5e-8, rtol=5e-5)  # R stops early, by up to this much.
    assert (summary.names, round(summary.aic, 2)) == (["intercept", *X], 499.17)


def test_ucla_admissions(real_file):
    data = pd.read_csv(real_file("ucla_admissions.csv"))
    X = pd.get_dummies(data[["gre", "gpa", "rank"]], columns=["rank"], drop_first=True)
    summary = summarize(fitted(X, data["admit"]), X, data["admit"])
    assert_allclose(
        summary.coef, [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464], atol=5e-7, rtol=1e-6
    )
    assert_allclose(summary.std_err, [1.139951, 0.001094, 0.331819, 0.316490, 0.345306, 0.417832], atol=5e-7, rtol=5e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_statsmodels(n_classes, robust, form, fit_intercept):
    X, y = dense_data(400, 3, n_classes, raw=True)
    counts = np.arange(400) % 3
    model = fitted(form(X), y, counts, fit_intercept=fit_intercept, tol=1e-16)
    ours = summarize(model, form(X), y, counts, level=0.9, robust=robust)
    design = (sm.add_constant(X) if fit_intercept else X).repeat(counts, axis=0)
    kind = sm.Logit if n_classes == 2 else sm.MNLogit
    theirs = kind(y.repeat(counts), design).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    pairs = {"coef": theirs.params, "std_err": theirs.bse, "z": theirs.tvalues, "p_value": theirs.pvalues}
    for name, expected in pairs.items():
        assert_allclose(getattr(ours, name), expected.T, rtol=1e-5, atol=1e-10)
    assert_allclose(ours.conf_int, theirs.conf_int(0.1), rtol=1e-5)
    assert_allclose([ours.log_likelihood, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic])
    assert_allclose(ours.to_frame()["odds_ratio"], np.exp(theirs.params.T).ravel(), rtol=1e-5)


def test_names_pass_through_a_searched_pipeline_and_stay_text(base):
    X, y = pd.DataFrame(base[0][:, :2], columns=["<i>", "b"]), base[1]
    pipeline = make_pipeline(StandardScaler(), MapFeature(), GDLogisticRegression(reg_lambda=0))
    summary = summarize(GridSearchCV(pipeline, {"mapfeature__degree": [2]}).fit(X, y), X, y)
    assert summary.names == list(summary.to_frame().index) == ["intercept", "<i>", "b", "<i>^2", "<i> b", "b^2"]
    assert "per standard deviation" in str(summary)
    assert "<i>" not in summary._repr_html_()
    assert "&lt;i&gt; b" in summary._repr_html_()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reg_lambda": 1}, "penalised.*reg_lambda=0"),
        ({"class_weight": "balanced"}, "class_weight=None"),
        ({"alpha": 0.1, "stop": "iter", "max_iter": 5}, "not converged"),
        ({"alpha": 0.5}, "not converged"),
        ({}, "collinear"),
        ({}, "separated"),
        ({"stop": "cost"}, "separated"),
        ({"stop": "validation", "random_state": 0}, "held some rows out"),
    ],
)
def test_invalid_inference_is_withheld(base, options, words):
    X, y = base
    if words == "collinear":
        X = np.column_stack([X, X[:, 0] - X[:, 1]])
    elif words == "separated":
        X = np.column_stack([X, y & (np.arange(300) < 9)])
    if words == "separated":
        with pytest.warns(ConvergenceWarning):
            model = fitted(X, y, **options)
    else:
        model = fitted(X, y, **options)
    summary = summarize(model, X, y)
    assert_allclose(summary.odds_ratio, np.exp(np.r_[model.intercept_, model.coef_[0]]))
    assert {summary.std_err, summary.z, summary.p_value, summary.conf_int, summary.aic, summary.bic} == {None}
    assert pd.Series([str(summary)]).str.contains(words).all()
    assert list(summary.to_frame()) == ["coef", "odds_ratio"]


def test_other_rows_are_refused(base):
    X, y = base
    model = fitted(X, y)
    for other in [(X[:200], y[:200]), dense_data(300, 3, seed=1), (np.tile(X, (2, 1)), np.tile(y, 2)), (X, y, 0.5 + y)]:
        with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
            summarize(model, *other)
    assert_allclose(summarize(model, X[::-1], y[::-1]).std_err, summarize(model, X, y).std_err)


@pytest.mark.parametrize(("n", "n_classes"), [(10_000, 2), (300_000, 2), (20_000, 3)])
def test_a_default_fit_gives_statsmodels_figures_in_every_digit(n, n_classes):
    X, y = dense_data(n, 3, n_classes, raw=True)
    X = np.column_stack([X, np.random.default_rng(1).random(n) < 0.3])
    ours = summarize(fitted(X, y), X, y)
    theirs = (sm.Logit if n_classes == 2 else sm.MNLogit)(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(ours.coef, theirs.params.T, rtol=1e-7)
    assert_allclose(ours.std_err, theirs.bse.T, rtol=1e-6)
    assert_allclose(ours.p_value, theirs.pvalues.T, rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize("robust", ["cluster", "HC3", "HC0", None, 1])
def test_robust_is_true_or_false(base, robust):
    with pytest.raises(ValueError, match="'robust' parameter of summarize must be True or False"):
        summarize(fitted(*base), *base, robust=robust)


@pytest.mark.parametrize("n_classes", [3, 4, 5])
def test_a_full_set_of_dummies_is_called_collinear_for_more_classes(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(k)[rng.integers(k, size=600)] for k in (2, 3, 5)])
    y = rng.integers(n_classes, size=600)
    assert "collinear" in str(summarize(fitted(X, y), X, y))
