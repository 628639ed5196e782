"""Checking labels and weights, and numbering the classes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sklogreg._rows.block import UNWEIGHTED
from sklogreg._rows.checks import refuse_non_finite
from sklogreg._types import Array, Data, Floats, Integers, Mask

#: This many labels nearly always show every class that is not rare.
_GUESSED_FROM = 500


def _number_by_guessing(y: Array) -> tuple[Array, Integers]:
    """Take the classes from a few rows and check the rest against them. Sorting all would outlast the fit."""
    few = np.sort(y[:: len(y) // _GUESSED_FROM + 1])
    classes = np.concatenate([few[:1], few[1:][few[1:] != few[:-1]]])
    if len(classes) == 2:
        second = y == classes[1]
        if np.count_nonzero(second) + np.count_nonzero(y == classes[0]) == len(y):
            return classes, second.astype(np.int32)
    if y.dtype.kind in "iu" and y.min() == 0 and y.max() == len(classes) - 1:
        return classes, y.astype(np.int32)
    codes = np.searchsorted(classes, y)
    unseen = classes.take(codes, mode="clip") != y
    if unseen.any():
        classes = np.union1d(classes, y[unseen])
        codes = np.searchsorted(classes, y)
    return classes, codes.astype(np.int32)


def _number_objects(y: Array) -> tuple[Array, Integers]:
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        values = np.array(list(distinct))
        if values.dtype.kind not in "biuf":
            raise ValueError("Unknown label type: y must be all strings or all numbers, with none missing.")
        check_classification_targets(y)
    classes = np.array(sorted(distinct), dtype=object)
    numbers = {label: code for code, label in enumerate(classes)}
    return classes, np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))


def number_labels(y: Data) -> tuple[Array, Integers]:
    """The sorted classes, and each row's place among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "factorize") and y.dtype.kind == "O":
        # pandas numbers its strings and categories without making an object for each row.
        codes, distinct = y.factorize(use_na_sentinel=False)
        classes, places = number_labels(np.asarray(distinct))
        return classes, places[codes]
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        column_or_1d(np.zeros((1, 1)), warn=True)
        labels = labels[:, 0]
    elif labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(y)
    if labels.dtype.kind == "O":
        return _number_objects(labels)
    classes, codes = _number_by_guessing(labels)
    if classes.dtype.kind == "f" and not (np.isfinite(classes) & (classes == np.trunc(classes))).all():
        refuse_non_finite(labels, "y")
        check_classification_targets(labels)
    return classes, codes


def number_among(y: Data, classes: Array) -> Integers:
    """Each row's place among known classes."""
    # Labels that are their own numbers are the usual case, and a stream checks some in every call.
    numbered = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu" and len(y) > 0
    if numbered and classes.tolist() == list(range(len(classes))) and 0 <= y.min() <= y.max() < len(classes):
        return np.asarray(y.astype(np.int32))
    found, codes = number_labels(y)
    known = {label: place for place, label in enumerate(classes.tolist())}
    strangers = [label for label in found.tolist() if label not in known]
    if strangers:
        raise ValueError(f"y has labels {strangers[:5]} that are not among the classes {classes.tolist()}.")
    if len(found) == len(classes) and (found == classes).all():
        return codes
    return np.array([known[label] for label in found.tolist()], np.int32)[codes]


def check_lengths(n_rows: int, n_labels: int) -> None:
    if n_rows != n_labels:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {[n_rows, n_labels]}")


def check_weights(sample_weight: Data, n_rows: int) -> Floats:
    """Weights as float64, or an empty array for none."""
    if sample_weight is None:
        return UNWEIGHTED
    try:
        weight = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers, with none missing: {error}") from None
    weight = np.full(n_rows, weight) if weight.ndim == 0 else np.require(weight, requirements=["C", "A"])
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weight.max(initial=0.0)):
        raise ValueError("sample_weight contains NaN or infinity.")
    if weight.min(initial=0.0) < 0:
        raise ValueError("sample_weight contains a negative weight.")
    return weight


def class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats | None:
    """Each class's weight, or None if all are 1. ``totals`` is each class's sum of sample weights."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        share = totals.sum() / max(int(np.count_nonzero(totals)), 1)
        return np.asarray(np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0))
    labels = classes.tolist()
    # A fold may lack a class that has a weight. But a spare key beside a class with none is a misspelling.
    spare, missing = ([key for key in class_weight if key not in labels], [c for c in labels if c not in class_weight])
    if spare and missing:
        raise ValueError(f"class_weight names {spare}, which y lacks, and leaves out the classes {missing}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)


def weigh(codes: Integers, weight: Floats, factors: Floats | None) -> Floats:
    """Sample weight × class weight."""
    if factors is None:
        return weight
    return factors[codes] * weight if weight.size else factors[codes]


class Classes(NamedTuple):
    """The labels, their weights, and which of them take part in the fit: those whose total weight is not zero."""

    labels: Array
    factors: Floats | None
    fitted: Mask
    #: The total weight of each class that takes part.
    totals: Floats

    @classmethod
    def of(cls, labels: Array, totals: Floats, class_weight: Any) -> Classes:
        if len(labels) < 2:
            raise ValueError(f"At least 2 classes are needed, but y contains only one class: {labels.tolist()}.")
        factors = class_factors(class_weight, labels, totals)
        totals = totals if factors is None else totals * factors
        fitted = totals > 0
        if np.count_nonzero(fitted) < 2:
            raise ValueError(
                f"At least 2 classes need weight, but every class except {labels[fitted].tolist()} has zero weight."
                if fitted.any()
                else "Every row has zero weight: at least 2 classes need a weight above zero."
            )
        return cls(labels, factors, fitted, totals[fitted])

    def apply(self, codes: Integers, weight: Floats) -> tuple[Integers, Floats]:
        """The rows' numbers among the classes that take part, and their whole weights."""
        weight = weigh(codes, weight, self.factors)
        if len(self.totals) < len(self.labels):
            codes = np.maximum(np.cumsum(self.fitted, dtype=np.int32) - 1, 0)[codes]
        return codes, weight

    def fitted_part(self, theta: Floats) -> Floats:
        """θ for the classes that take part, from θ for them all."""
        if len(self.totals) < len(self.labels):
            theta = theta[:, self.fitted]
            theta = np.diff(theta, axis=1) if len(self.totals) == 2 else theta
        return np.ascontiguousarray(theta)

    def from_theta(self, theta: Floats) -> tuple[Floats, Floats]:
        """Coefficients and intercept in scikit-learn's shapes, from one θ or a stack."""
        if len(self.totals) < len(self.labels):
            part = theta * [-0.5, 0.5] if len(self.totals) == 2 else theta
            # A class left out scores 100 below the others' mean, so its probability is under 1e-43 everywhere.
            theta = np.repeat(part.mean(axis=-1, keepdims=True), len(self.labels), axis=-1)
            theta[..., -1, :] -= 100.0
            theta[..., self.fitted] = part
        return np.array(theta[..., :-1, :].swapaxes(-1, -2), order="C"), theta[..., -1, :].copy()
