"""Logistic regression by gradient descent, as a scikit-learn classifier."""

import sys as _sys

from sklogreg import datasets, plot, textbook
from sklogreg._estimators.classifier import GDLogisticRegression
from sklogreg._estimators.cv import GDLogisticRegressionCV
from sklogreg._estimators.map_feature import MapFeature
from sklogreg._reports import comparison as _comparison
from sklogreg._reports.comparison import Comparison, compare_with_sklearn
from sklogreg._reports.summary import Summary, summarize

__version__ = "0.3.0"

__all__ = [
    "Comparison",
    "GDLogisticRegression",
    "GDLogisticRegressionCV",
    "MapFeature",
    "Summary",
    "compare_with_sklearn",
    "datasets",
    "plot",
    "summarize",
    "textbook",
]


def _unpickle(name: str, *fields: object) -> object:
    """A new instance of a class, for `pickle` to fill. Pickles name this function, so it must stay here."""
    kind = {**globals(), "Side": _comparison.Side}[name]
    return kind.__new__(kind, *fields)


# In formats 1 and 2, a pickled `Comparison` finds the class of its two sides under this name.
_sys.modules["sklogreg._compare"] = _comparison
