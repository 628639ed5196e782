"""Logistic regression by gradient descent, as a scikit-learn classifier."""

from sklogreg import datasets, plot, textbook
from sklogreg._estimators.classifier import GDLogisticRegression
from sklogreg._estimators.cv import GDLogisticRegressionCV
from sklogreg._estimators.map_feature import MapFeature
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
