"""Turning the arguments of ``fit`` into rows."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sklogreg._inputs.features import check_features, is_dask
from sklogreg._inputs.labels import Classes, check_lengths, check_weights, number_labels
from sklogreg._rows.source import MemoryRows, Rows, class_totals, gathered
from sklogreg._types import Array, Data, Floats, Integers, Matrix


def training_rows(estimator: BaseEstimator, X: Data, y: Data, sample_weight: Data) -> tuple[Rows, Classes]:
    """Check the data, and record its columns on the estimator."""
    if is_dask(X):
        from sklogreg._inputs.lazy import lazy_training_rows

        return lazy_training_rows(estimator, X, y, sample_weight)
    X = check_features(estimator, X, reset=True, for_fitting=True)
    labels, codes = number_labels(y)
    check_lengths(X.shape[0], len(codes))
    return memory_rows(X, labels, codes, check_weights(sample_weight, len(codes)), estimator.class_weight)


def memory_rows(
    X: Matrix, labels: Array, codes: Integers, weight: Floats, class_weight: Any
) -> tuple[MemoryRows, Classes]:
    """Rows from checked parts."""
    classes = Classes.of(labels, class_totals(codes, weight, len(labels)), class_weight)
    return MemoryRows(X, *classes.apply(codes, weight), classes.totals), classes


def hold_out(rows: MemoryRows, fraction: float, rng: np.random.Generator) -> tuple[MemoryRows, MemoryRows]:
    """Rows to train on and a stratified share held out. The first are not copied: the share gets zero weight."""
    weight = rows.weight.copy() if rows.weight.size else np.ones(rows.n_rows)
    shuffled = rng.permutation(np.flatnonzero(weight))
    counts = np.bincount(rows.y[shuffled], minlength=rows.n_classes)
    by_class = np.split(shuffled[np.argsort(rows.y[shuffled], kind="stable")], np.cumsum(counts)[:-1])
    held = np.sort(np.concatenate([part[: min(round(fraction * len(part)), len(part) - 1)] for part in by_class]))
    if not len(held):
        raise ValueError(f"validation_fraction={fraction} holds out none of these {len(shuffled)} rows. Raise it.")
    weight[held] = 0.0
    return gathered(rows.X, rows.y, weight, rows.n_classes), rows.select(held)
