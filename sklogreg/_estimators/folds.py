"""Fitting and scoring one fold of `GDLogisticRegressionCV`."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from sklogreg._estimators.classifier import GDLogisticRegression
from sklogreg._inputs.labels import class_factors, weigh
from sklogreg._inputs.training import memory_rows
from sklogreg._objective.objective import Objective
from sklogreg._rows.source import select_rows
from sklogreg._solvers.path import walk
from sklogreg._types import Array, Data, Floats, Integers, Matrix


class Dataset(NamedTuple):
    """The arguments of ``fit``, as they were passed and as they were checked."""

    X: Data
    y: Data
    matrix: Matrix
    labels: Array
    codes: Integers
    #: Empty if no weights were passed.
    weight: Floats

    def classes_in(self, rows: Integers) -> Integers:
        """The numbers of the classes that have weight in these rows."""
        return np.unique(self.codes[rows[self.weight[rows] > 0] if self.weight.size else rows])


def takes_weights(scorer: Any) -> bool:
    """Whether a scorer's signature has room for ``sample_weight``, by name or among other keywords."""
    parameters = inspect.signature(scorer).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _neg_log_loss(model: Any, X: Matrix, codes: Integers, sample_weight: Floats | None = None) -> float:
    """scikit-learn's score of this name, whose checks would take longer than the fits. It clips as that does."""
    logs = np.take_along_axis(model.predict_log_proba(X), codes[:, None], axis=1)[:, 0]
    clipped = np.maximum(logs, np.log(np.finfo(logs.dtype).eps), dtype=np.float64)
    return float(np.average(clipped, weights=sample_weight))


class Scoring:
    """Scores models on a fold's test rows.

    A scorer of the user's own gets X and y as they were passed. One that was given by name gets the checked rows.
    """

    def __init__(self, search: Any, data: Dataset, weighted: bool) -> None:
        from sklearn.metrics import get_scorer

        scoring, self.names = search.scoring, getattr(search, "feature_names_in_", None)
        self.data, self.weighted, self.by_name = data, weighted, not callable(scoring)
        quick = scoring in ("auto", "neg_log_loss")
        self.scorer = _neg_log_loss if quick else get_scorer(scoring or "accuracy")
        self.X, self.y = (data.X, data.y) if self.by_name else indexable(data.X, data.y)
        # Named scorers of two classes take 1 for the positive label. If there is none, they get the classes' numbers.
        numbered = quick or (self.by_name and len(data.labels) == 2 and 1 not in data.labels.tolist())
        self.labels = np.arange(len(data.labels)) if numbered else data.labels

    def _each(self, models: list[GDLogisticRegression], X: Data, y: Data, weight: Floats | None) -> list[float]:
        options = {} if weight is None else {"sample_weight": weight}
        return [float(self.scorer(model, X, y, **options)) for model in models]

    def _features(self, rows: Integers) -> Data:
        return select_rows(self.data.matrix, rows) if self.by_name else _safe_indexing(self.X, rows)

    def scores(self, models: list[GDLogisticRegression], test: Integers) -> list[float]:
        """Each model's score on these rows. The models are first given the labels and names that the scorer needs."""
        for model in models:
            model.classes_ = self.labels
            if self.names is not None and not self.by_name:
                model.feature_names_in_ = self.names
        codes, weight = self.data.codes[test], self.data.weight[test] if self.weighted else None
        y = self.labels[codes] if self.by_name else _safe_indexing(self.y, test)
        try:
            return self._each(models, self._features(test), y, weight)
        except ValueError:
            missing = np.setdiff1d(np.arange(len(self.labels)), codes)
            if not len(missing) or not takes_weights(self.scorer):
                raise
        # Scorers of probabilities count the classes in y. A row of no weight shows them each one that is missing.
        weight = np.append(np.ones(len(test)) if weight is None else weight, np.zeros(len(missing)))
        X = self._features(np.append(test, np.full(len(missing), test[0])))
        return self._each(models, X, self.labels[np.append(codes, missing)], weight)


class Fold(NamedTuple):
    """One fold's results, each with an entry for every λ."""

    coefs: Floats
    intercepts: Floats
    scores: list[float]
    stop_reasons: list[str]


def fit_fold(split: tuple[Array, Array], scoring: Scoring, reg_lambdas: Floats, settings: dict[str, Any]) -> Fold | str:
    """Fit every λ with these other settings, and score it. For a fold that cannot rank them, return the reason."""
    data = scoring.data
    train, test = (np.flatnonzero(p) if np.asarray(p).dtype == bool else np.asarray(p, np.intp) for p in split)
    if not len(data.classes_in(test)):
        return "its test rows have no weight"
    present = data.classes_in(train)
    factors = class_factors(settings["class_weight"], data.labels, np.ones(len(data.labels)))
    if np.count_nonzero(weigh(present, np.ones(len(present)), factors)) < 2:
        return "its training rows hold fewer than 2 classes"

    X, weight = select_rows(data.matrix, train), data.weight[train] if data.weight.size else data.weight
    rows, classes = memory_rows(X, data.labels, data.codes[train], weight, settings["class_weight"])
    gap, models = None if isinstance(settings["tol"], str) else float(settings["tol"]), []
    with np.errstate(all="ignore"):
        objective = Objective.of(rows, fit_intercept=settings["fit_intercept"], compress=True)
        for fit in walk(objective, reg_lambdas, float(settings["l1_ratio"]), gap, settings["max_iter"]):
            model = GDLogisticRegression(reg_lambda=fit.reg_lambda, **settings)
            model.coef_, model.intercept_ = classes.from_theta(fit.theta)
            model.n_features_in_, model.solver_, model.fit_time_ = rows.n_features, fit.solver.value, fit.seconds
            model._store_history(fit.history)
            models.append(model)
    coefs, intercepts = np.array([model.coef_ for model in models]), np.array([model.intercept_ for model in models])
    scores = scoring.scores(models, test)
    if np.isnan(scores).all():
        return "every λ scored NaN on it"
    return Fold(coefs, intercepts, scores, [model.stop_reason_ for model in models])
