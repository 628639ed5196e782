"""Data as users hold it gives the clean array's result, and bad data a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from oracles import dense_data
from sklogreg import GDLogisticRegression, MapFeature

METHODS = {
    "default": {},
    "batch": {"alpha": 0.5, "stop": "iter", "max_iter": 20},
    "mini-batch": {"alpha": 0.1, "batch_size": 16, "stop": "iter", "max_iter": 3, "random_state": 0},
    "l1": {"l1_ratio": 1.0},
}
every_method = pytest.mark.parametrize("options", METHODS.values(), ids=METHODS)


def assert_same(a, b, atol=1e-6):
    assert_allclose(a.coef_, b.coef_, atol=atol)
    assert_allclose(a.intercept_, b.intercept_, atol=atol)


def frozen(X):
    for part in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
        part.flags.writeable = False
    return X


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted(X):
    X = sp.csr_matrix(X[:, ::-1])
    return frozen(sp.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), shape=X.shape))


def duplicated(X):
    X = sp.csr_matrix(X)
    return frozen(sp.csr_matrix((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), shape=X.shape))


FORMS = {
    "list": np.ndarray.tolist,
    "read-only": lambda X: frozen(X.copy()),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": np.float32,
    "float16": np.float16,
    "int8": np.int8,
    "object": lambda X: X.astype(object),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes().add_prefix("c"),
    "polars": pl.DataFrame,
    "csc": sp.csc_matrix,
    "coo": lambda X: sp.coo_array(X.astype(int)),
    "lil": sp.lil_matrix,
    "unsorted": unsorted,
    "duplicates": duplicated,
    "sparse frame": lambda X: pd.DataFrame.sparse.from_spmatrix(sp.csr_matrix(X.astype(int))),
    "sparse frame that omits ones": lambda X: pd.DataFrame(X).apply(pd.arrays.SparseArray, fill_value=1.0),
}


def whole_numbers(n_classes=2):
    X, y = dense_data(200, 5, n_classes)
    X = np.round(2 * X) * (X > -0.3)
    X[::9] = 0
    return X, y


@every_method
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_x(options, form):
    X, y = whole_numbers()
    clean, model = GDLogisticRegression(**options).fit(X, y), GDLogisticRegression(**options).fit(form(X), y)
    assert_same(model, clean)
    assert model.coef_.dtype == np.float64
    assert model.predict_proba(form(X)).dtype == (np.float32 if form is np.float32 else np.float64)
    assert_allclose(model.predict_proba(form(X)), clean.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, int])
@pytest.mark.parametrize("with_floats", [False, True])
def test_sparse_frames_of_dummies(dtype, with_floats):
    X, y = whole_numbers()
    frame = pd.get_dummies(pd.Series(X[:, 0]), prefix="is", sparse=True, dtype=dtype)
    frame = frame.assign(x=pd.arrays.SparseArray(X[:, 1] / 3, fill_value=0.0)) if with_floats else frame
    dense = np.float64(frame.sparse.to_dense())
    clean, model = GDLogisticRegression().fit(dense, y), GDLogisticRegression().fit(frame, y)
    assert_same(model, clean)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert_allclose(model.predict_proba(frame), clean.predict_proba(dense), atol=1e-6, strict=True)
    terms = MapFeature(2).fit_transform(frame)
    assert_array_equal(sp.csr_array(terms).toarray(), MapFeature(2).fit_transform(dense), strict=True)


@every_method
def test_indices_edited_after_scipy_has_called_them_canonical(options):
    X, y = whole_numbers()
    X = sp.csr_array(X)
    X.sum_duplicates()
    X.indices %= 2
    assert X.has_canonical_format
    assert_same(GDLogisticRegression(**options).fit(X, y), GDLogisticRegression(**options).fit(X.toarray(), y))
    assert_array_equal(MapFeature(3).fit_transform(X).toarray(), MapFeature(3).fit_transform(X.toarray()))


def test_int64_indices():
    X, y = whole_numbers()
    assert_same(GDLogisticRegression().fit(wide_indices(X), y), GDLogisticRegression().fit(X, y))


def test_read_only_memory_map(base, tmp_path):
    np.save(tmp_path / "X.npy", base[0])
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(GDLogisticRegression().fit(mapped, base[1]), GDLogisticRegression().fit(*base), atol=0)


def test_float32_year(base):
    X, y = base
    X = np.float32(X * [3, 1, 1] + [2020, 0, 0])
    assert_same(GDLogisticRegression().fit(X, y), GDLogisticRegression().fit(np.float64(X), y), atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "holder"),
    [
        ([False, True], np.asarray),
        ([-7, 2**60 + 1], np.asarray),
        ([1.0, 5.0], list),
        (["no", "yes"], list),
        (["a", "b", "c"], lambda y: np.array(y, dtype=object)),
        (["a", "b", "c"], pd.Series),
        (["a", "b", "c"], lambda y: pd.Series(pd.Categorical(y, ["c", "z", "a", "b"]))),
        ([3, 8], lambda y: pd.Series(y, dtype="category")),
        ([3, 8], lambda y: pd.Series(y, dtype="Int64")),
        ([False, True], lambda y: pd.Series(y, dtype="boolean")),
        (["no", "yes"], pl.Series),
    ],
)
def test_labels_come_back_as_given(labels, holder):
    X, y = dense_data(100, 3, len(labels))
    model, clean = (GDLogisticRegression().fit(X, holder([labels[k] for k in y])), GDLogisticRegression().fit(X, y))
    predicted = model.predict(X).tolist()
    assert predicted == [labels[k] for k in clean.predict(X)]
    assert type(predicted[0]) is type(labels[0])
    assert model.score(X, holder([labels[k] for k in y])) == clean.score(X, y)


def test_a_class_too_rare_to_be_guessed():
    X, y = dense_data(5000, 2)
    y = 3 * y
    y[1] = 1
    assert GDLogisticRegression().fit(X, y).classes_.tolist() == [0, 1, 3]


@pytest.mark.parametrize("options", [METHODS[name] for name in ("default", "batch", "l1")])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_are_repeats(options, class_weight, n_classes):
    X, y = dense_data(150, 3, n_classes)
    counts = np.random.default_rng(0).integers(0, 4, 150)
    X[counts == 0] *= 1e30
    options = options | {"class_weight": class_weight}
    repeated = GDLogisticRegression(**options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same(GDLogisticRegression(**options).fit(X, y, counts), repeated)
    assert_same(GDLogisticRegression(**options, reg_lambda=1e6).fit(X, y, 1e6 * counts), repeated)


def test_class_weights_for_labels_that_look_like_numbers(base):
    X, y = base
    ours = GDLogisticRegression(class_weight={"1": 1, "2": 5}).fit(X, np.where(y, "2", "1"))
    assert_same(ours, LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y, 1 + 4 * y))
    with pytest.raises(ValueError, match=r"class_weight names \[2\]"):
        GDLogisticRegression(class_weight={"1": 1, 2: 5}).fit(X, np.where(y, "2", "1"))


@every_method
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_with_no_weight(options, class_weight, n_classes):
    X, y = dense_data(200, 3, n_classes)
    model = GDLogisticRegression(**options, class_weight=class_weight).fit(X, y, y != 1)
    without = GDLogisticRegression(**options, class_weight=class_weight).fit(X[y != 1], y[y != 1])
    assert model.predict_proba(100 * X)[:, 1].max() < 1e-40
    assert_allclose(np.delete(model.predict_proba(X), 1, axis=1), without.predict_proba(X), atol=1e-6)


def spoilt(X, value):
    X = X.copy()
    X[17, 1] = value
    return X


BAD = {
    "contains NaN": lambda X, y: (spoilt(X, np.nan), y),
    "contains infinity": lambda X, y: (sp.csr_array(spoilt(X, -np.inf)), y),
    "Column 1 .* overflow": lambda X, y: (spoilt(X, 1e200), y),
    "Column 'b' .* overflow": lambda X, y: (pd.DataFrame(spoilt(X, 1e200), columns=list("abc")), y),
    "Column 1 .* underflow": lambda X, y: (X * [1, 1e-200, 1], y),
    "one class": lambda X, y: (X, np.ones(300)),
    "continuous": lambda X, y: (X, X[:, 0]),
    "y contains NaN": lambda X, y: (X, np.where(y, 1, np.nan)),
    "none missing": lambda X, y: (X, pd.Series(np.where(y, "a", None))),
    "0 sample": lambda X, y: (X[:0], y[:0]),
    "inconsistent numbers": lambda X, y: (X, y[1:]),
    "Expected 2D": lambda X, y: (X[:, 0], y),
    "negative weight": lambda X, y: (X, y, X[:, 0]),
    "sample_weight contains NaN": lambda X, y: (X, y, np.where(y, 1, np.nan)),
    "zero weight": lambda X, y: (X, y, np.zeros(300)),
    "2 classes need weight": lambda X, y: (X, y, y),
    "damaged": lambda X, y: (sp.csr_matrix((X[:, 0], np.full(300, 3), np.arange(301)), shape=X.shape), y),
    "coef_init must have shape": lambda X, y: (X, y, None, [1, 2]),
}


@every_method
@pytest.mark.parametrize("words", BAD)
def test_bad_data_is_refused_and_nothing_is_lost(base, options, words):
    X, y = base
    model = GDLogisticRegression(**options, reg_lambda=0).fit(X[:, :2], y)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=words):
        model.fit(*BAD[words](X, y))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
def test_bad_rows_at_prediction(base, method):
    X, y = base
    model = GDLogisticRegression().fit(X, y)
    model.coef_[0, 1] = 0
    with pytest.raises(ValueError, match="contains infinity"):
        getattr(model, method)(spoilt(X, np.inf))
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 3"):
        getattr(model, method)(X[:, :2])


def test_assume_finite_does_not_hide_the_cause(base):
    X, y = base
    model = GDLogisticRegression().fit(X, y)
    for call in [
        lambda: GDLogisticRegression().fit(spoilt(X, np.nan), y),
        lambda: GDLogisticRegression().fit(X, np.where(y, 1, np.nan)),
        lambda: model.partial_fit(spoilt(X, np.nan), y),
        lambda: model.predict(spoilt(X, np.nan)),
        lambda: MapFeature().fit(X).transform(spoilt(X, np.nan)),
    ]:
        with sklearn.config_context(assume_finite=True), pytest.raises(ValueError, match="contains NaN"):
            call()


@every_method
def test_the_callers_arrays_are_not_written_to(base, options):
    arrays = [base[0], base[1].astype(np.int32), np.linspace(0, 2, 300), np.ones((1, 3)), np.ones(1)]
    copies = [array.copy() for array in arrays]
    GDLogisticRegression(**options, class_weight="balanced").fit(*arrays)
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
