"""Seeded damage to sparse matrices, Dask blocks and fitted models gives an error or the right answer.

Kernels check no bounds, so a gap in the checks shows here as a wrong answer or a dead process.
"""

import contextlib
import copy
import itertools

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures

from oracles import cost, dense_data, minimum, with_warnings
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature, compare_with_sklearn, summarize

ARRAYS = {
    "csr": ["indices", "indptr", "data"],
    "csc": ["indices", "indptr", "data"],
    "bsr": ["indices", "indptr", "data"],
    "coo": ["row", "col", "data"],
}


def damage(values, rng):
    """The array with one of the accidents that happen to indices."""
    values = values.copy()
    place = rng.integers(len(values))
    match rng.integers(8):
        case 0:
            values[place] = rng.choice([-1, -(2**30), 2**30])
        case 1:
            values[place] += rng.choice([-1, 1, 6])
        case 2:
            values %= rng.integers(1, 4)
        case 3:
            values = values[:place]
        case 4:
            values = np.concatenate([values, values[: place + 1]])
        case 5:
            values = rng.permutation(values)
        case 6:
            values = values.astype(rng.choice([np.int16, np.uint32, np.int64, ">i4"]))
        case 7:
            values = np.repeat(values, 2, axis=0)[::2]
    return values


def meaning(X):
    """The dense array that a matrix's own arrays describe, read in plain Python, or None if they describe none."""
    if X.format == "coo":
        rows, columns = X.row.tolist(), X.col.tolist()
    else:
        starts, columns = X.indptr.tolist(), X.indices.tolist()
        if len(starts) != X.shape[X.format == "csc"] + 1 or starts[0] or sorted(starts) != starts:
            return None
        if not starts[-1] <= len(columns) == len(X.data):
            return None
        rows = [i for i, (first, last) in enumerate(itertools.pairwise(starts)) for _ in range(first, last)]
        columns = columns[: len(rows)]
        rows, columns = (columns, rows) if X.format == "csc" else (rows, columns)
    values = X.data.ravel()[: None if X.format == "coo" else len(rows)]
    inside = all(0 <= i < X.shape[0] for i in rows) and all(0 <= j < X.shape[1] for j in columns)
    if not inside or not len(rows) == len(columns) == len(values):
        return None
    dense = np.zeros(X.shape)
    np.add.at(dense, (np.array(rows, int), np.array(columns, int)), values)
    return dense


def whole_numbers(rng):
    X, y = dense_data(60, 5, rng.choice([2, 3]), seed=rng.integers(1000))
    return np.round(2 * X) * (X > 0), y


@pytest.mark.parametrize("seed", range(200))
def test_damaged_sparse_matrices(seed):
    rng = np.random.default_rng(seed)
    clean, y = whole_numbers(rng)
    X = sp.csr_array(clean.astype(rng.choice([float, int])))
    X = X.tobsr((1, 1)) if seed % 8 == 7 else X.asformat(["csr", "csc", "csr", "coo"][seed % 4])
    X.sum_duplicates()
    name = rng.choice(ARRAYS[X.format])
    values = damage(getattr(X, name), rng)
    setattr(X, name, np.minimum(np.abs(values), 9) if name == "data" else values)
    dense, model = meaning(X), GDLogisticRegression().fit(clean, y)
    descent = GDLogisticRegression(alpha=0.01, batch_size=7, stop="iter", max_iter=2, shuffle=False)
    calls = {
        "fit": lambda X: GDLogisticRegression().fit(X, y).coef_,
        "l1": lambda X: GDLogisticRegression(l1_ratio=1).fit(X, y).loss_,
        "descent": lambda X: clone(descent).fit(X, y).coef_,
        "stream": lambda X: copy.deepcopy(model).set_params(alpha=0.1).partial_fit(X, y).coef_,
        "cv": lambda X: GDLogisticRegressionCV(reg_lambdas=[1], cv=2).fit(X, y).scores_,
        "predict": model.predict_proba,
        "summary": lambda X: summarize(model, X, y).coef,
        "terms": lambda X: sp.csr_array(MapFeature(3).fit(clean).transform(X)).toarray(),
    }
    for call in calls.values():
        if dense is None:
            with pytest.raises(ValueError, match="damaged sparse matrix"):
                call(X)
        else:
            assert_allclose(with_warnings(call, X)[0], with_warnings(call, dense)[0], atol=1e-5)
    if dense is not None:
        assert_array_equal(calls["terms"](X), PolynomialFeatures(3).fit_transform(dense))


def test_damaged_lists_of_lists(base):
    X, y = base
    for part, row in [("rows", [0, 1, 2**30]), ("rows", [0]), ("data", [1.0] * 5000)]:
        damaged = sp.lil_array(X)
        getattr(damaged, part)[7] = row
        for call in (GDLogisticRegression().fit, lambda X, y: compare_with_sklearn(GDLogisticRegression(), X, y)):
            with pytest.raises(ValueError, match="damaged sparse matrix"):
                call(damaged, y)


@pytest.mark.parametrize("seed", range(60))
def test_dask_blocks_that_are_not_as_declared(seed):
    rng = np.random.default_rng(seed)
    X, y = whole_numbers(rng)
    form, weight = [np.asarray, sp.csr_array][seed % 2], rng.integers(1, 4, len(y)) * 1.0
    culprit, place, honest_reads = rng.integers(4), rng.integers(3), rng.choice([0, 0, 1, 2])
    accidents = [lambda a: np.resize(a, (5000, *a.shape[1:])), lambda a: a[:-1], lambda a: a[:0]]
    accidents += [lambda a: np.tile(a, 400), lambda a: a[..., :-1]]
    accident, spoilt = accidents[rng.integers(5)], []

    def lazily(values, which, form=np.asarray):
        reads = itertools.count()

        def read(k):
            block = values[20 * k : 20 * k + 20]
            if (which, k) == (culprit, place) and next(reads) >= honest_reads:
                spoilt.append(block := accident(block))
            return form(block)

        shape = (20 if seed % 3 else np.nan, *values.shape[1:])
        return da.concatenate([da.from_delayed(dask.delayed(read)(k), shape, meta=form(values[:0])) for k in range(3)])

    model, errors = GDLogisticRegression(), []
    try:
        model.fit(lazily(X, 0, form), lazily(y, 1), lazily(weight, 2))
    except ValueError as error:
        errors.append(str(error))
    assert bool(errors) == bool(spoilt)
    if errors:
        assert any(words in errors[0] for words in ("Dask was told", "changed between", "inconsistent numbers"))
    else:
        assert cost(model, X, y, sample_weight=weight) == pytest.approx(minimum(X, y, 1, weight), rel=1e-7)


def edit(model, rng):
    """Change a fitted model in one of the ways that a user might."""
    match rng.integers(9):
        case 0 | 1:
            width = rng.choice([1, 4, 6, 3000])
            model.coef_ = rng.normal(size=(len(model.intercept_), width))
            if rng.random() < 0.7:
                model.n_features_in_ = width
        case 2:
            n_classes = rng.choice([1, 2, 3, 4, 9])
            model.classes_ = np.arange(n_classes)
            if rng.random() < 0.7:
                model.intercept_ = np.zeros(1 if n_classes == 2 else n_classes)
                model.coef_ = rng.normal(size=(len(model.intercept_), 5))
        case 3:
            vars(model).pop(rng.choice(["coef_", "n_features_in_", "loss_curve_", "n_iter_"]), None)
        case 4:
            model.intercept_ = np.ones(rng.choice([1, 2, 3, 50]))
        case 5:
            model.coef_ = sp.csr_array(rng.normal(size=(len(model.intercept_), 5)))
            model.coef_.indices = damage(model.coef_.indices, rng)
        case 6:
            model.coef_ = rng.normal(size=(5, len(model.intercept_))).astype(np.float32).T
        case 7:
            model.coef_ = np.full((len(model.intercept_), 5), np.nan)
        case 8:
            model.n_features_in_ = rng.choice([1, 3000])


@pytest.mark.parametrize("seed", range(200))
def test_models_edited_by_hand(seed):
    rng = np.random.default_rng(seed)
    X, y = whole_numbers(rng)
    form, options = [np.asarray, sp.csr_array][seed % 2], [{}, {}, {"alpha": 0.01}][seed % 3]
    model = GDLogisticRegression(**options, max_iter=50, warm_start=True)
    with_warnings(model.fit if rng.random() < 0.5 else lambda X, y: model.partial_fit(X, y, np.unique(y)), form(X), y)
    for _ in range(rng.integers(1, 3)):
        edit(model, rng)
    X = rng.normal(size=(60, getattr(model, "n_features_in_", 5))).clip(0)
    y = np.resize(model.classes_, 60)

    def outcome(call):
        with contextlib.suppress(ValueError):
            return with_warnings(call, copy.deepcopy(model))[0]
        return None

    for rows in (form(X), da.from_array(X, chunks=25)):
        if (found := outcome(lambda model, rows=rows: np.asarray(model.predict_proba(rows)))) is not None:
            scores = X @ (meaning(model.coef_) if sp.issparse(model.coef_) else model.coef_).T + model.intercept_
            expected = softmax(scores if len(model.classes_) > 2 else scores * [0, 1], axis=1)
            assert_allclose(found, expected, atol=1e-9)
    if found := outcome(lambda model: summarize(model, form(X), y)):
        assert np.isfinite(found.coef).all()
    for call in (lambda model: model.partial_fit(form(X), y, y), lambda model: model.fit(form(X), y)):
        if (first := outcome(call)) is not None:
            assert np.isfinite(first.coef_).all()
            assert first.coef_.shape[1] == X.shape[1]
            assert_array_equal(outcome(call).coef_, first.coef_)  # Memory from beyond an array would differ.
