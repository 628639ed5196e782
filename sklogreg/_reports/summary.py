"""`summarize`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.preprocessing import StandardScaler

from sklogreg._estimators.parameters import BOOLEAN, FRACTION
from sklogreg._inputs.features import check_features, refuse_dask
from sklogreg._inputs.labels import check_lengths, check_weights, number_among
from sklogreg._objective.objective import Objective
from sklogreg._reports.inference import InvalidInference, estimate
from sklogreg._reports.pipelines import take_apart
from sklogreg._reports.table import Table, Tabular
from sklogreg._rows.source import gathered
from sklogreg._rows.threads import single_threaded_blas
from sklogreg._types import Array, Data, Floats


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Tabular):
    """The result of `summarize`. It prints as a table.

    With three or more classes, each array has a leading axis for the classes after the first, and describes them
    against the first. Where inference is invalid, every field from ``std_err`` on is None.

    Attributes
    ----------
    names : list of str
        "intercept" and then the columns that are not constant.
    classes : ndarray
        The model's labels.
    coef, odds_ratio : ndarray
        The coefficients and their exponentials.
    level : float
        The level of the confidence intervals.
    notes : tuple of str
        What is printed below the table, such as why inference is invalid.
    std_err, z, p_value : ndarray or None
        Standard errors, Wald statistics and two-sided p-values.
    conf_int : ndarray or None
        The coefficients' lower and upper limits, along a last axis of length 2.
    log_likelihood, aic, bic : float or None
        Measures of the whole fit.
    """

    names: list[str]
    classes: Array
    coef: Floats
    odds_ratio: Floats
    level: float
    notes: tuple[str, ...]
    std_err: Floats | None = None
    z: Floats | None = None
    p_value: Floats | None = None
    conf_int: Floats | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None

    def _columns(self) -> dict[str, Floats]:
        lower, upper = (None, None) if self.conf_int is None else np.moveaxis(self.conf_int, -1, 0)
        columns = {"coef": self.coef, "std_err": self.std_err, "z": self.z, "p_value": self.p_value}
        columns |= {"lower": lower, "upper": upper, "odds_ratio": self.odds_ratio}
        return {name: values.ravel() for name, values in columns.items() if values is not None}

    def to_frame(self) -> Any:
        """Make a pandas DataFrame, indexed by name or, for three or more classes, by class and name."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.classes[1:], self.names], names=["class", "name"])
        return pd.DataFrame(self._columns(), index=index.droplevel(0) if self.coef.ndim == 1 else index)

    def _table(self) -> Table:
        columns = self._columns()
        labels = (
            self.names if self.coef.ndim == 1 else [f"{c}: {name}" for c in self.classes[1:] for name in self.names]
        )
        rows = [[label, *(f"{values[i]:.5g}" for values in columns.values())] for i, label in enumerate(labels)]
        return Table([["", *columns], *rows], self.notes)


def summarize(
    model: Any, X: Data, y: Data, sample_weight: Data = None, level: float = 0.95, robust: bool = False
) -> Summary:
    """Report a fit's coefficients, with their standard errors, tests and odds ratios.

    Inference needs the maximum-likelihood fit. The table takes the model's last digits to that maximum, so its
    coefficients can differ slightly from ``coef_``. For a fit that is penalised, unconverged, separated,
    class-weighted or resampled, or whose columns are collinear or made from y, the result holds only coefficients
    and odds ratios, and says why.

    Parameters
    ----------
    model : GDLogisticRegression, Pipeline or fitted search
        The fitted model. Column names are carried through a pipeline.
    X, y : array-like
        The rows and labels that it was fitted on. Any others raise `ValueError`.
    sample_weight : array-like of shape (n_samples,), optional
        The weights that it was fitted with. They count as frequencies.
    level : float, default=0.95
        The level of the confidence intervals.
    robust : bool, default=False
        Whether to give sandwich (HC0) errors, which do not assume that the model is right.

    Returns
    -------
    Summary
        The table.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklogreg import GDLogisticRegression, summarize
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> X = X[["mean radius", "mean texture"]]
    >>> summary = summarize(GDLogisticRegression(reg_lambda=0).fit(X, y), X, y)
    >>> summary.names, summary.std_err.round(3)
    (['intercept', 'mean radius', 'mean texture'], array([1.774, 0.101, 0.037]))
    """
    FRACTION.check("level", level, "summarize")
    BOOLEAN.check("robust", robust, "summarize")
    refuse_dask(X, "summarize", "Fit and summarize a sample that fits in memory.")
    parts = take_apart(model)
    classifier, classes = parts.classifier, np.asarray(parts.classifier.classes_)
    features = check_features(classifier, parts.features(X), reset=False, for_fitting=True)
    codes = number_among(y, classes)
    check_lengths(features.shape[0], len(codes))
    rows = gathered(features, codes, check_weights(sample_weight, len(codes)), len(classes))
    theta = classifier._theta(rows.n_features)
    all_names = np.append(parts.feature_names(X), "intercept")
    notes = [f"Odds are of {classes[1] if len(classes) == 2 else 'each class'} against {classes[0]}."]
    if any(isinstance(step, StandardScaler) and step.with_std for step in parts.every_step()):
        notes.append("After StandardScaler, odds ratios are per standard deviation of the scaled columns.")

    with single_threaded_blas(), np.errstate(all="ignore"):
        objective = Objective.of(rows, fit_intercept=classifier.fit_intercept, sampled=False, names=all_names)
        try:
            theta, matrix, log_likelihood = estimate(parts, objective, theta, all_names, robust)
        except InvalidInference as cause:
            theta, matrix = objective.uncentre(objective.centre(theta)), None
            notes.append(f"No standard errors: {cause}")
        shown = np.append(rows.n_features, objective.columns) if classifier.fit_intercept else objective.columns
        # Each row of `contrast` is one class against the first.
        contrast = np.ones((1, 1)) if len(classes) == 2 else np.eye(len(classes))[1:] - np.eye(len(classes))[0]
        shape = (len(shown),) if len(classes) == 2 else (len(classes) - 1, len(shown))
        coef = (contrast @ theta[shown].T).reshape(shape)
        common = all_names[shown].tolist(), classes, coef, np.exp(coef), level
    if matrix is None:
        return Summary(*common, tuple(notes))

    blocks = matrix.reshape(*theta.shape, *theta.shape)[shown, :, shown]
    std_err = np.sqrt(np.vecdot(contrast @ blocks, contrast).T).reshape(shape)
    z, reach = coef / std_err, ndtri((1 + level) / 2) * std_err
    aic, bic = (price * coef.size - 2 * log_likelihood for price in (2, math.log(objective.total_weight)))
    notes.append(f"Intervals are at {100 * level:g}%, from {'sandwich' if robust else 'model-based'} standard errors.")
    notes.append(f"Log-likelihood {log_likelihood:.2f}, AIC {aic:.2f}, BIC {bic:.2f}.")
    limits = coef[..., None] + reach[..., None] * (-1, 1)
    return Summary(*common, tuple(notes), std_err, z, 2 * ndtr(-np.abs(z)), limits, log_likelihood, aic, bic)
