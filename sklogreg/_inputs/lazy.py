"""Dask arrays and frames as input. This module is imported only when one arrives."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from sklogreg._inputs.features import as_matrix, check_features, is_dask
from sklogreg._inputs.labels import Classes, check_lengths, check_weights, number_among, number_labels
from sklogreg._rows.dask import DaskRows
from sklogreg._rows.prediction import answer
from sklogreg._rows.source import class_totals, typical_values
from sklogreg._types import Array, Data, Floats, Integers, Matrix


def stand_in(X: Data) -> Data:
    """One row of zeros with X's columns, for the checks that look only at those."""
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError("Expected 2D Dask input with a known number of columns.")
    row = np.zeros((1, X.shape[1]))
    if isinstance(X, da.Array):
        return row
    import pandas as pd

    return pd.DataFrame(row, columns=X.columns)


def _precision(X: Data) -> type:
    dtypes = [X.dtype] if isinstance(X, da.Array) else X.dtypes
    return np.float32 if all(dtype == np.float32 for dtype in dtypes) else np.float64


def _whole_rows(X: Data) -> Any:
    """X as a Dask array whose blocks span all the columns."""
    if not isinstance(X, da.Array):
        return X.astype(_precision(X)).to_dask_array()
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _matrix(block: Any, for_fitting: bool = False) -> Matrix:
    return as_matrix(block.tocsr() if hasattr(block, "tocsr") else block, for_fitting=for_fitting)


def _height(block: Any) -> int:
    return int(block.shape[0])


def _blocks(data: Data) -> tuple[list[Any], list[Any]]:
    """The delayed blocks and their lengths, each of which is delayed too if it is not known."""
    if not is_dask(data):
        data = da.from_array(np.asarray(data), chunks=2**20, name=False)
    blocks = list(np.ravel(data.to_delayed()) if isinstance(data, da.Array) else data.to_delayed())
    known = data.chunks[0] if isinstance(data, da.Array) else [np.nan] * len(blocks)
    return blocks, [dask.delayed(_height)(block) if np.isnan(n) else n for block, n in zip(blocks, known, strict=True)]


def _join(*pieces: tuple[Any, int, int]) -> Array:
    return np.concatenate([np.asarray(block)[start:stop] for block, start, stop in pieces])


def _recut(blocks: list[Any], lengths: list[int], ends: Integers) -> list[Any]:
    """Blocks of a column, cut anew to end at ``ends``."""
    edges = np.cumsum([0, *lengths]).tolist()
    check_lengths(int(ends[-1]), edges[-1])
    result = []
    for start, stop in zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True):
        touched = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
        pieces = [(blocks[k], max(start - edges[k], 0), stop - edges[k]) for k in touched if lengths[k]]
        result.append(dask.delayed(_join)(*pieces))
    return result


def _aligned(X: Data, y: Data, sample_weight: Data) -> tuple[list[Any], list[Any], list[Any], int]:
    """X's blocks that have rows, the labels and weights (or None) of each, and the number of rows."""
    if y is None:
        number_labels(y)
    weighted = sample_weight is not None and (is_dask(sample_weight) or np.ndim(sample_weight) > 0)
    blocks, lengths = zip(*map(_blocks, [_whole_rows(X), y, *[sample_weight] * weighted]), strict=True)
    (lengths,) = dask.compute(lengths)
    if not sum(lengths[0]):
        raise ValueError("Found Dask input with 0 sample(s), while a minimum of 1 is required.")
    matrices = [block for block, length in zip(blocks[0], lengths[0], strict=True) if length]
    ends = np.cumsum([length for length in lengths[0] if length])
    weights = _recut(blocks[2], lengths[2], ends) if weighted else [sample_weight] * len(matrices)
    return matrices, _recut(blocks[1], lengths[1], ends), weights, int(ends[-1])


def _census(y: Array, sample_weight: Data) -> tuple[Array, Floats]:
    labels, codes = number_labels(y)
    return labels, class_totals(codes, check_weights(sample_weight, len(codes)), len(labels))


def _number(y: Array, sample_weight: Data, classes: Classes) -> tuple[Integers, Floats]:
    return classes.apply(number_among(y, classes.labels), check_weights(sample_weight, len(y)))


def _look(X: Matrix, labels: tuple[Integers, Floats]) -> tuple[bool, int, Any]:
    """Whether a block is sparse, how many values it stores, and its typical ones as a sparse row."""
    return sp.issparse(X), X.size, sp.csr_array(typical_values(X, labels[1])[None])


def _training_matrix(block: Any, sparse: bool | None = None) -> Matrix:
    X = _matrix(block, for_fitting=True)
    if sparse is None or sparse == sp.issparse(X):
        return X
    return sp.csr_array(X) if sparse else X.toarray()


def lazy_training_rows(estimator: Any, X: Data, y: Data, sample_weight: Data) -> tuple[DaskRows, Classes]:
    """`training_rows` for Dask input."""
    n_features = check_features(estimator, stand_in(X), reset=True).shape[1]
    blocks, ys, weights, n_rows = _aligned(X, y, sample_weight)
    found = dask.compute(*map(dask.delayed(_census), ys, weights))
    names, places = number_labels(np.concatenate([labels for labels, _ in found]))
    totals = class_totals(places, np.concatenate([totals for _, totals in found]), len(names))
    classes = Classes.of(names, totals, estimator.class_weight)

    counted = set(names[classes.fitted].tolist())
    used = [k for k, (labels, totals) in enumerate(found) if counted & set(labels[totals > 0].tolist())]
    number = dask.delayed(functools.partial(_number, classes=classes))
    labels = dask.persist(*map(number, ys, weights))
    sparse, _, typical = dask.delayed(_look)(dask.delayed(_training_matrix)(blocks[used[0]]), labels[used[0]]).compute()
    matrices = [dask.delayed(_training_matrix)(block, sparse) for block in blocks]
    n_values, centre = n_rows * n_features, typical.toarray()[0]
    if sparse:
        # A sparse column can be centred only if every block stores it in every row.
        looks = dask.compute(*(dask.delayed(_look)(matrices[k], labels[k]) for k in used))
        n_values = sum(size for _, size, _ in looks)
        centre *= np.bincount(np.concatenate([row.indices for *_, row in looks]), minlength=n_features) == len(used)
    return DaskRows(matrices, labels, (n_rows, n_features), n_values, sparse, classes.totals, centre), classes


def _on_rows(block: Any, function: Callable[[Matrix], Any], n_features: int) -> Any:
    if block.shape[0]:
        return function(_matrix(block))
    row = np.zeros((1, n_features), block.dtype)
    return function(_matrix(sp.csr_matrix(row) if hasattr(block, "tocsr") else row))[:0]


def _map_rows(estimator: Any, X: Data, function: Callable[[Matrix], Any]) -> Any:
    """A lazy array of ``function`` applied to each block of rows."""
    n_features = check_features(estimator, stand_in(X), reset=False).shape[1]
    array = _whole_rows(X)
    apply = functools.partial(_on_rows, function=function, n_features=n_features)
    empty = (sp.csr_matrix if hasattr(array._meta, "tocsr") else np.zeros)((0, n_features), dtype=array.dtype)
    meta = apply(empty)
    chunks = (array.chunks[0], *((size,) for size in meta.shape[1:]))
    return array.map_blocks(apply, chunks=chunks, drop_axis=[1] * (meta.ndim == 1), meta=meta)


def lazy_answer(model: Any, X: Data, coef: Matrix, intercept: Floats, method: str) -> Any:
    """One of the predictions, as a Dask array. Refitting the model later does not change it."""
    fitted = {"coef": coef.copy(), "intercept": intercept.copy(), "classes": np.array(model.classes_)}
    return _map_rows(model, X, functools.partial(answer, **fitted, method=method))


def lazy_transform(mapper: Any, X: Data) -> Any:
    """`MapFeature`'s terms, as a Dask array."""
    return _map_rows(mapper, X, copy.copy(mapper)._expand)


def _hits(block: Any, y: Array, sample_weight: Data, predict: Callable[[Matrix], Array]) -> Floats:
    right = (predict(_matrix(block)) == y.ravel()).astype(np.int32)
    return class_totals(right, check_weights(sample_weight, len(right)), 2)


def lazy_accuracy(model: Any, X: Data, y: Data, sample_weight: Data, coef: Matrix, intercept: Floats) -> float:
    """The accuracy, counted block by block."""
    check_features(model, stand_in(X), reset=False)
    predict = functools.partial(answer, coef=coef, intercept=intercept, classes=model.classes_, method="predict")
    count = dask.delayed(functools.partial(_hits, predict=predict))
    wrong, right = np.sum(dask.compute(*map(count, *_aligned(X, y, sample_weight)[:3])), axis=0)
    return float(right / (wrong + right))
