import itertools
import os
import re
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from oracles import cost, dense_data, grouped_data, sparse_data, with_warnings
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV, MapFeature, summarize


def assert_same_fit(lazy, X, y, weight=None, **options):
    expected, model = (GDLogisticRegression(**options).fit(X, y, weight), GDLogisticRegression(**options).fit(*lazy))
    assert_array_equal(model.classes_, expected.classes_)
    assert model.loss_ == pytest.approx(expected.loss_, rel=1e-7)
    assert_allclose(model.coef_ * X.max(), expected.coef_ * X.max(), rtol=0.02, atol=0.02)
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 1, "reg_lambda": 20},
        {"class_weight": "balanced"},
        {"alpha": 0.5, "stop": "iter", "max_iter": 4},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("sparse", [False, True])
def test_uneven_empty_and_one_class_chunks(options, n_classes, sparse):
    X, y = dense_data(9000, 5, n_classes)
    X, y = (X * (X > -0.5))[np.argsort(y)], np.array(["a", "b", "c"])[np.sort(y)]
    weight = np.arange(9000) % 3 * (np.arange(9000) >= 7)
    blocks = da.from_array(X, chunks=((7, 0, 1993, 7000), (2, 3)))
    blocks = blocks.rechunk({1: -1}).map_blocks(sp.csr_matrix) if sparse else blocks
    model = assert_same_fit((blocks, da.from_array(y, chunks=4000), weight), X, y, weight, **options)
    for method in ("predict_proba", "predict_log_proba", "decision_function"):
        lazy = getattr(model, method)(blocks)
        assert (type(lazy), lazy.shape) == (da.Array, getattr(model, method)(X).shape)
        assert_allclose(lazy.compute(), getattr(model, method)(X))
    assert_array_equal(model.predict(blocks).compute(), model.predict(X))
    assert model.score(blocks, y, weight) == pytest.approx(model.score(X, y, weight))


def test_frames_and_unknown_chunks():
    X, y = dense_data(3000, 3)
    frame = pd.DataFrame(X).add_prefix("x").assign(flag=X[:, 0] > 1, label=pd.Categorical(np.where(y, "yes", "no")))
    lazy, kept = (table[table["x1"] > -1] for table in (dd.from_pandas(frame, npartitions=4), frame))
    features, labels = kept.drop(columns="label"), kept["label"]
    model = assert_same_fit(
        (lazy.drop(columns="label"), lazy["label"].repartition(npartitions=3)), features.to_numpy(float), labels
    )
    assert list(model.feature_names_in_) == list(features)
    assert_array_equal(model.predict(lazy.drop(columns="label")).compute(), model.predict(features))

    array = da.from_array(X, chunks=(700, 3))
    mask = array[:, 0] > -1
    assert_same_fit((array[mask], da.from_array(y, chunks=700)[mask]), X[X[:, 0] > -1], y[X[:, 0] > -1])


@pytest.fixture
def tables(tmp_path):
    """Two tables in Parquet files, to be merged on "key". Each has some of the columns."""
    X, y = dense_data(4000, 8)
    frame = pd.DataFrame(X).add_prefix("x").assign(key=np.arange(4000), tied=np.arange(4000) % 7, label=y)
    parts = frame.drop(columns=["x0", "label"]), frame[["key", "x0", "label"]].sample(frac=1, random_state=0)
    for k, part in enumerate(parts):
        dd.from_pandas(part.reset_index(drop=True), npartitions=8 - 2 * k).to_parquet(tmp_path / str(k))
    return frame, dd.read_parquet(tmp_path / "0"), dd.read_parquet(tmp_path / "1")


REORDERINGS = {
    "merge": lambda rows: rows,
    "shuffle": lambda rows: rows.shuffle("x1"),
    "disk shuffle": lambda rows: rows.shuffle("x1", shuffle_method="disk"),
    "sort with ties": lambda rows: rows.sort_values("tied"),
    "index with ties": lambda rows: rows.set_index("tied"),
}


@pytest.mark.slow
@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_keep_their_labels_through_merges_and_shuffles(tables, reorder):
    frame, left, right = tables
    rows, columns = reorder(dd.merge(left, right, on="key")), ["x0", "x1", "x2", "x3", "x4"]
    X, y, weight = frame[columns], frame["label"], frame["key"] % 3
    lazy = rows[columns], rows["label"], rows["key"] % 3
    model = assert_same_fit(lazy, X.to_numpy(), y, weight)
    assert model.score(*lazy) == pytest.approx(model.score(X, y, weight))
    assert_same_fit((MapFeature(2).fit_transform(lazy[0]), lazy[1]), MapFeature(2).fit_transform(X), y)
    assert dask.config.get("dataframe.shuffle.method") is None


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_arguments_that_went_through_a_shuffle_separately_are_refused(tables, method):
    frame, left, right = tables
    with dask.config.set({"dataframe.shuffle.method": method}):
        rows = dd.merge(left, right, on="key")
        X, y = rows[["x0", "x1"]], rows["label"]
        for pair in [(X.to_dask_array(), y), (X, y.to_dask_array()), (X, y.compute()), (X, y.persist())]:
            with pytest.raises(ValueError, match="come out of a merge, sort or shuffle"):
                GDLogisticRegression().fit(*pair)
        rows = rows.persist()
    assert_same_fit(
        (rows[["x0", "x1"]].to_dask_array(), rows["label"].compute()), frame[["x0", "x1"]].to_numpy(), frame["label"]
    )


def test_predictions_can_be_assigned_to_the_frame_that_they_came_from(tables):
    frame, left, _ = tables
    model = GDLogisticRegression().fit(frame[["x1", "x2"]], frame["label"])
    X = left[["x1", "x2"]]
    for rows in (X, left):
        result = rows.assign(p=model.predict(X), q=model.predict_proba(X)[:, 1]).compute()
        assert_array_equal(result["p"], model.predict(result[["x1", "x2"]]))
        assert_allclose(result["q"], model.predict_proba(result[["x1", "x2"]])[:, 1])


def one_value_changed(X):
    X = X.copy()
    X[41, 2] += 1e-9
    return X


@pytest.mark.parametrize("change", [np.flipud, one_value_changed, lambda X: X[:, ::-1]])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("method", ["fit", "score"])
def test_a_block_that_changes_between_passes_is_an_error(base, change, form, method):
    X, y = base
    versions = itertools.chain([form(X)], itertools.repeat(form(change(X))))
    blocks = da.from_delayed(dask.delayed(lambda: next(versions))(), X.shape, meta=form(X[:0]))
    with pytest.raises(ValueError, match="changed between two passes"):
        getattr(GDLogisticRegression().fit(X, y), method)(blocks, y)


@pytest.mark.parametrize("declared", [(200, 3), (400, 3), (300, 2)])
def test_a_block_of_another_shape_than_declared_is_an_error(base, declared):
    X, y = base
    with pytest.raises(ValueError, match="but Dask was told of"):
        GDLogisticRegression().fit(da.from_delayed(dask.delayed(X), declared, float), np.resize(y, declared[0]))


@pytest.mark.parametrize("labels", [["a", "b"], [0.0, np.nan], [0.5, 1.5]])
def test_score_refuses_the_labels_that_it_refuses_in_memory(base, labels):
    X, y = base
    model, y = GDLogisticRegression().fit(X, y * 1), np.array(labels)[y * 1]
    # On the way to its error, scikit-learn warns that it has cast NaN to an integer.
    with pytest.raises(ValueError, match=r"(?i)mix|NaN") as in_memory:
        with_warnings(model.score, X, y)
    with pytest.raises(ValueError, match=re.escape(str(in_memory.value))):
        with_warnings(model.score, da.from_array(X, chunks=100), da.from_array(y, chunks=70))


@pytest.mark.parametrize("seed", [0, 15])
def test_hard_verdicts_on_separation_are_those_in_memory(seed):
    X, y = grouped_data(seed)
    lazy, expected = (
        with_warnings(GDLogisticRegression(reg_lambda=0).fit, rows, y)[0] for rows in (da.from_array(X, chunks=60), X)
    )
    assert (lazy.stop_reason_, lazy.loss_) == (expected.stop_reason_, pytest.approx(expected.loss_, rel=1e-6))


def test_wide_sparse_blocks():
    X, y = sparse_data(600, 4000, 10)
    blocks = da.concatenate(
        [da.from_delayed(dask.delayed(part), part.shape, meta=part[:0]) for part in (X[:200], X[200:])]
    )
    assert_same_fit((blocks, y), X, y)


def test_map_feature_is_lazy(base):
    blocks = da.from_array(base[0], chunks=(128, 2))
    terms = MapFeature(3).fit_transform(blocks)
    assert (type(terms), terms.shape) == (da.Array, (300, 20))
    assert_same_fit((terms, base[1]), MapFeature(3).fit_transform(base[0]), base[1])


def test_errors(base):
    X, y = base
    blocks = da.from_array(X.copy(), chunks=100)
    for call in [
        lambda: GDLogisticRegression(batch_size=8).fit(blocks, y),
        lambda: GDLogisticRegression(stop="validation").fit(blocks, y),
        lambda: GDLogisticRegression().partial_fit(blocks, y, [0, 1]),
        lambda: GDLogisticRegressionCV().fit(blocks, y),
        lambda: summarize(GDLogisticRegression().fit(X, y), blocks, y),
    ]:
        with pytest.raises(ValueError, match=r"cannot run on Dask input\. \w+"):
            call()
    with pytest.raises(ValueError, match="inconsistent numbers"):
        GDLogisticRegression().fit(blocks, y[1:])
    X[250, 1] = np.nan
    with pytest.raises(ValueError, match="contains NaN") as in_memory:
        GDLogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="contains NaN") as lazily:
        GDLogisticRegression().fit(da.from_array(X, chunks=100), y)
    assert str(lazily.value) == str(in_memory.value)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_cluster_with_too_little_memory_and_a_killed_worker(tmp_path):
    X, y = dense_data(40_000, 50, raw=True)
    np.save(tmp_path / "X.npy", X)
    path, counter, limit = tmp_path / "X.npy", tmp_path / "reads", 600e6

    def read(kill_at):
        with counter.open("ab") as file:
            file.write(b".")
            file.flush()
            if file.tell() == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
        return np.load(path)

    def repeated(copies, kill_at=None):
        counter.write_bytes(b"")
        blocks = [da.from_delayed(dask.delayed(read)(kill_at), X.shape, X.dtype) for _ in range(copies)]
        labels = da.concatenate([da.from_array(y.astype(np.int8))] * copies)
        return GDLogisticRegression(reg_lambda=copies).fit(da.concatenate(blocks), labels)

    least = GDLogisticRegression().fit(X, y).loss_
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, memory_limit=limit) as cluster, Client(cluster):
        calm = repeated(4)
        assert cost(calm, X, y) == pytest.approx(least, rel=1e-7)
        assert_array_equal(repeated(4, kill_at=10).coef_, calm.coef_)
        assert counter.stat().st_size > 10

        before = psutil.Process().memory_info().rss
        large = repeated(int(3 * 2 * limit / X.nbytes) + 1)
        assert cost(large, X, y) == pytest.approx(least, rel=1e-7)
        assert psutil.Process().memory_info().rss - before < limit
