"""`compare_with_sklearn`."""

import copy
import math
import time
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklogreg._compat import default_solver, penalty_parameters
from sklogreg._estimators.classifier import GDLogisticRegression
from sklogreg._estimators.cv import GDLogisticRegressionCV
from sklogreg._inputs.features import as_matrix, refuse_dask
from sklogreg._inputs.labels import Classes
from sklogreg._inputs.training import training_rows
from sklogreg._objective.objective import Objective
from sklogreg._reports.pipelines import Parts, take_apart
from sklogreg._reports.table import Table, Tabular
from sklogreg._solvers.minimise import PROMISED_GAP
from sklogreg._types import Data


class Side(NamedTuple):
    """One library's fit."""

    model: Any
    loss: float
    accuracy: float
    n_iter: int
    seconds: float
    converged: bool
    #: The first line of each warning that the fit gave.
    warnings: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        from sklogreg import _unpickle

        return _unpickle, ("Side", *self)


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """The result of `compare_with_sklearn`. It prints as a table.

    Attributes
    ----------
    sklogreg, sklearn : namedtuple
        Each side's fitted ``model``, ``loss`` (J), ``accuracy``, ``n_iter``, ``seconds``, ``converged`` and
        ``warnings``. ``converged`` is that side's own claim: the lower J is the nearer to the minimum.
    max_coef_difference : float
        The largest difference between the two sides' coefficients, intercepts included.
    max_proba_difference : float
        The largest difference between their probabilities on X.
    """

    sklogreg: Side
    sklearn: Side
    max_coef_difference: float
    max_proba_difference: float

    def _table(self) -> Table:
        sides = {"sklogreg": self.sklogreg, "scikit-learn": self.sklearn}
        columns = [
            [
                name,
                f"{s.loss:.8f}",
                f"{s.accuracy:.1%}",
                str(s.n_iter),
                f"{s.seconds:.4f}",
                "yes" if s.converged else "no",
            ]
            for name, s in sides.items()
        ]
        notes = [
            f"Largest difference in coefficients: {self.max_coef_difference:.2g}",
            f"Largest difference in probabilities: {self.max_proba_difference:.2g}",
            *(f"{name} warned: {text}" for name, side in sides.items() for text in side.warnings),
        ]
        return Table(
            list(zip(["", "J", "accuracy", "iterations", "seconds", "converged"], *columns, strict=True)), notes
        )


def _fit(model: Any, X: Data, y: Data) -> tuple[float, list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        started = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - started, caught


def _same_settings(classifier: Any) -> Any:
    """An unfitted classifier that will shuffle as this one did, even if it was given no seed."""
    if isinstance(classifier, GDLogisticRegressionCV):
        return classifier.chosen_model()
    seed = getattr(classifier, "_stream", {}).get("seed")
    return clone(classifier).set_params(random_state=classifier.random_state if seed is None else seed)


def _objective(model: Any, X: Data, y: Data) -> tuple[Objective, Classes]:
    rows, classes = training_rows(clone(model), X, y, None)
    return Objective.of(rows, fit_intercept=False, sampled=False).penalised(model.reg_lambda, model.l1_ratio), classes


def _training_features(parts: Parts, X: Data, y: Data) -> Data | None:
    """What the fitted steps make of X, if the classifier's J shows that it was fitted on just that."""
    if not isinstance(parts.classifier, GDLogisticRegression) or not hasattr(parts.classifier, "loss_"):
        return None
    try:
        features = parts.features(X)
        objective, classes = _objective(parts.classifier, features, y)
        theta = classes.fitted_part(parts.classifier._theta(objective.rows.n_features))
    except ValueError, IndexError:  # These are other columns or other classes.
        return None
    same = theta.shape == objective.shape and math.isclose(objective.value(theta), parts.classifier.loss_)
    return features if same else None


def compare_with_sklearn(model: Any, X: Data, y: Data) -> Comparison:
    """Fit a clone of the model, and the equivalent ``LogisticRegression``, on the same features.

    scikit-learn gets the same objective and otherwise its defaults. Before 1.10, its default solver cannot take an
    L1 penalty, so that goes to "saga". Each side's warnings go into the result. A fitted model that is given its
    own training rows is reported as it is, even if it had no seed.

    Parameters
    ----------
    model : GDLogisticRegression, Pipeline or fitted search
        It is left as it is. A search, or a fitted `GDLogisticRegressionCV`, stands for the model that it chose.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, before any of the pipeline's steps.
    y : array-like of shape (n_samples,)
        Their labels.

    Returns
    -------
    Comparison
        Both fits, and how far apart they are.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklogreg import GDLogisticRegression, compare_with_sklearn
    >>> result = compare_with_sklearn(GDLogisticRegression(), *load_breast_cancer(return_X_y=True))
    >>> result.sklogreg.loss < result.sklearn.loss
    True
    """
    from sklearn.linear_model import LogisticRegression

    refuse_dask(X, "compare_with_sklearn", "Compare on a sample that fits in memory.")
    parts = take_apart(model, fitted=False)
    ours = _same_settings(parts.classifier)
    features = _training_features(parts, X, y)
    given = None if features is None else copy.deepcopy(parts.classifier)
    X, y = parts.refitted_features(X, y) if features is None else (features, y)
    if sp.issparse(matrix := as_matrix(X, for_fitting=True)):
        # This constructor narrows the indices to 32 bits where it can, and scikit-learn's L1 solvers take no others.
        X = sp.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    # One iteration first, so that the time leaves out loading or compiling the kernels.
    _fit(GDLogisticRegression(**ours.get_params() | {"max_iter": 1, "verbose": 0}), X, y)
    theirs = LogisticRegression(
        **penalty_parameters(ours.reg_lambda, ours.l1_ratio),
        solver=default_solver(ours.reg_lambda, ours.l1_ratio),
        fit_intercept=ours.fit_intercept,
        class_weight=ours.class_weight,
        random_state=0,
    )
    objective, classes = _objective(ours, X, y)

    fits = [(side, *_fit(side, X, y)) for side in (ours, theirs)]
    # A new fit gives a warm time and the warnings. But it cannot repeat a run that began from other coefficients.
    if given is not None and not math.isclose(ours.loss_, given.loss_, rel_tol=PROMISED_GAP):
        ours, fits[0] = given, (given, given.fit_time_, [])
    sides, thetas = [], []
    for side, seconds, caught in fits:
        thetas.append(classes.fitted_part(np.vstack([side.coef_.T, side.intercept_], dtype=np.float64)))
        converged = getattr(side, "converged_", not any(issubclass(w.category, ConvergenceWarning) for w in caught))
        texts = tuple(str(w.message).splitlines()[0].rstrip(":") for w in caught)
        loss = objective.value(thetas[-1])
        sides.append(Side(side, loss, side.score(X, y), int(side.n_iter_.max()), seconds, converged, texts))
    probabilities = np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
    return Comparison(sides[0], sides[1], float(np.abs(thetas[0] - thetas[1]).max()), float(probabilities))
