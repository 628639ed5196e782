"""Fitting, predicting and scoring on Dask arrays and frames. This module is imported only when one arrives."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score

from sklogreg._inputs.dask_blocks import align, block_matrix, whole_rows
from sklogreg._inputs.features import check_features
from sklogreg._inputs.labels import Classes, check_weights, number_among, number_labels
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


def _census(y: Array, sample_weight: Data) -> tuple[Array, Floats]:
    labels, codes = number_labels(y)
    return labels, class_totals(codes, check_weights(sample_weight, len(codes)), len(labels))


def _number(y: Array, sample_weight: Data, classes: Classes) -> tuple[Integers, Floats]:
    return classes.apply(number_among(y, classes.labels), check_weights(sample_weight, len(y)))


def _look(X: Matrix, labels: tuple[Integers, Floats]) -> tuple[bool, int, Any]:
    """Whether a block is sparse, how many values it stores, and its typical ones as a sparse row."""
    return sp.issparse(X), X.size, sp.csr_array(typical_values(X, labels[1])[None])


def _stored_as(X: Matrix, sparse: bool) -> Matrix:
    if sparse == sp.issparse(X):
        return X
    return sp.csr_array(X) if sparse else X.toarray()


def lazy_training_rows(estimator: BaseEstimator, X: Data, y: Data, sample_weight: Data) -> tuple[DaskRows, Classes]:
    """`training_rows` for Dask input."""
    n_features = check_features(estimator, stand_in(X), reset=True).shape[1]
    aligned = align(X, y, sample_weight)
    blocks, ys, weights, n_rows = aligned.matrices, aligned.labels, aligned.weights, aligned.n_rows
    found = dask.compute(*map(dask.delayed(_census), ys, weights, strict=True))
    names, places = number_labels(np.concatenate([labels for labels, _ in found]))
    totals = class_totals(places, np.concatenate([totals for _, totals in found]), len(names))
    classes = Classes.of(names, totals, estimator.class_weight)

    counted = set(names[classes.fitted].tolist())
    used = [k for k, (labels, totals) in enumerate(found) if counted & set(labels[totals > 0].tolist())]
    number = dask.delayed(functools.partial(_number, classes=classes))
    labels = dask.persist(*map(number, ys, weights, strict=True))
    sparse, _, typical = dask.delayed(_look)(blocks[used[0]], labels[used[0]]).compute()
    matrices = [dask.delayed(_stored_as)(block, sparse) for block in blocks]
    n_values, centre = n_rows * n_features, typical.toarray()[0]
    if sparse:
        # A sparse column can be centred only if every block stores it in every row.
        looks = dask.compute(*(dask.delayed(_look)(matrices[k], labels[k]) for k in used))
        n_values = sum(size for _, size, _ in looks)
        centre *= np.bincount(np.concatenate([row.indices for *_, row in looks]), minlength=n_features) == len(used)
    return DaskRows(matrices, labels, (n_rows, n_features), n_values, sparse, classes.totals, centre), classes


def _on_rows(block: Any, function: Callable[[Matrix], Any], n_features: int) -> Any:
    if block.shape[0]:
        return function(block_matrix(block, n_features))
    row = np.zeros((1, n_features), block.dtype)
    return function(block_matrix(sp.csr_matrix(row) if hasattr(block, "tocsr") else row, n_features))[:0]


def _map_rows(estimator: BaseEstimator, X: Data, function: Callable[[Matrix], Any]) -> Any:
    """A lazy array of ``function`` applied to each block of rows."""
    n_features = check_features(estimator, stand_in(X), reset=False).shape[1]
    array = whole_rows(X)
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


def _hits(X: Matrix, y: Array, sample_weight: Data, predict: Callable[[Matrix], Array]) -> Floats:
    """The weight of a block's wrong rows and of its right ones."""
    predicted = predict(X)
    accuracy_score(y, predicted)  # For its checks, so that labels are refused exactly as they are in memory.
    right = (predicted == y.ravel()).astype(np.int32)
    return class_totals(right, check_weights(sample_weight, len(right)), 2)


def lazy_accuracy(model: Any, X: Data, y: Data, sample_weight: Data, coef: Matrix, intercept: Floats) -> float:
    """The accuracy, counted block by block."""
    check_features(model, stand_in(X), reset=False)
    fitted = {"coef": coef, "intercept": intercept, "classes": np.asarray(model.classes_)}
    count = dask.delayed(functools.partial(_hits, predict=functools.partial(answer, **fitted, method="predict")))
    rows = align(X, y, sample_weight)
    wrong, right = np.sum(dask.compute(*map(count, rows.matrices, rows.labels, rows.weights, strict=True)), axis=0)
    if not wrong + right:
        raise ValueError("Every row has zero weight, so there is no accuracy to give.")
    return float(right / (wrong + right))
