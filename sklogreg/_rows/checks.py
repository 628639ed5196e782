"""Errors about the values in X, which the first pass over them finds."""

from collections.abc import Sequence

from sklearn import config_context
from sklearn.utils import assert_all_finite

from sklogreg._types import Array, Matrix


def refuse_non_finite(values: Matrix, name: str = "X", owner: str = "GDLogisticRegression") -> None:
    """Raise scikit-learn's error for NaN or infinity. It explains a failure, so it ignores ``assume_finite``."""
    with config_context(assume_finite=False):
        assert_all_finite(values, input_name=name, estimator_name=owner)


def column_label(index: int, names: Sequence[str] | Array | None) -> str:
    """How messages refer to a column."""
    return str(index) if names is None else repr(str(names[index]))
