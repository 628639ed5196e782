import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from sklogreg import MapFeature


def test_default_is_the_courses_28_terms():
    expected = [2 ** (total - j) * 3**j for total in range(7) for j in range(total + 1)]
    assert MapFeature().fit_transform([[2, 3]]).tolist() == [expected]


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_polynomial_features(seed):
    rng = np.random.default_rng(seed)
    n, d, high = rng.choice([1, 7, 3000]), rng.integers(1, 6), int(rng.integers(1, 6))
    options = {
        "degree": (int(rng.integers(min(high, d) + 1)), high) if seed % 2 else high,
        "interaction_only": seed % 3 == 0,
        "include_bias": seed % 5 > 1,
        "order": "CF"[rng.integers(2)],
    }
    X = rng.normal(size=(n, d)).astype(rng.choice([np.float32, np.float64]), order="CF"[rng.integers(2)])
    ours, theirs = MapFeature(**options).fit(X), PolynomialFeatures(**options).fit(X)
    terms = ours.transform(X)
    assert_array_equal(terms, theirs.transform(X), strict=True)
    assert terms.flags[options["order"]]
    holes = X * (rng.random(X.shape) < 0.6)
    sparse = ours.transform(sp.csr_array(holes))
    assert_array_equal(sparse.toarray(), theirs.transform(holes), strict=True)
    assert sparse.has_canonical_format
    assert_array_equal(ours.powers_, theirs.powers_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_sparse_columns_past_32_bits():
    X = sp.csr_array(([2.0, 3.0, 5.0], [7, 99_999, 50_000], [0, 2, 2, 3]), shape=(3, 100_000))
    ours, theirs = MapFeature(3).fit_transform(X), PolynomialFeatures(3).fit_transform(X)
    assert ours.shape == theirs.shape
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(ours, part), getattr(theirs, part))


def test_sparse_output_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="highest degree that fits is 2"):
        MapFeature(3).fit_transform(sp.csr_array(np.ones((2, 20_000))))


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array, sp.coo_matrix])
@pytest.mark.parametrize("degree", [2, 4])
def test_sparse_stays_sparse(base, kind, degree):
    X = base[0] * (base[0] > 0)
    terms = MapFeature(degree).fit_transform(kind(X))
    assert_allclose(terms.toarray(), MapFeature(degree).fit_transform(X))


def test_unsorted_read_only_csr():
    X = sp.csr_matrix(([5.0, 2.0, 3.0], [2, 0, 1], [0, 3]))
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    assert MapFeature(2).fit_transform(X).toarray().tolist() == [[1, 2, 3, 5, 4, 6, 10, 9, 15, 25]]


def test_frames_keep_their_names():
    out = MapFeature(2).set_output(transform="pandas").fit_transform(pd.DataFrame({"a": [1], "b": [2]}, index=[7]))
    assert (list(out), list(out.index)) == (["1", "a", "b", "a^2", "a b", "b^2"], [7])


def test_integers_go_through_float64():
    assert MapFeature().fit_transform(np.array([[10**6]]))[0, -1] == pytest.approx(1e36)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_overflow_names_the_column(kind):
    with pytest.raises(ValueError, match=r"Column 1 .* overflow float32.*Scale"):
        MapFeature().fit_transform(kind(np.float32([[1, 1e7]])))


def test_too_many_columns_are_refused_at_fit():
    with pytest.raises(ValueError, match=r"1,947,792 columns \(8.9 GB\).*highest degree that fits is 5"):
        MapFeature().fit(np.zeros((569, 30)))


def test_output_larger_than_memory_is_refused():
    X = np.zeros((3_000_000, 2))
    with pytest.raises(ValueError, match=r"501,501 columns \(12,036.0 GB\).*highest degree that fits is \d+"):
        MapFeature(1000).fit_transform(X)


@pytest.mark.parametrize("options", [{"degree": -1}, {"degree": 2.0}, {"degree": (3, 2)}, {"order": "K"}])
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter of MapFeature must be"):
        MapFeature(**options).fit([[1.0]])


@pytest.mark.parametrize("limit", ["150000000\n", "max\n"])
def test_a_containers_limit_counts(monkeypatch, tmp_path, limit):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(
        "sklogreg._estimators.map_feature._CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"]
    )
    X = np.zeros((700_000, 2))
    if limit == "max\n":
        assert MapFeature().fit_transform(X).shape == (700_000, 28)
    else:
        with pytest.raises(ValueError, match="highest degree that fits is 5"):
            MapFeature().fit_transform(X)
