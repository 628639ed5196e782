"""`GDLogisticRegressionCV`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from sklogreg._estimators.classifier import GDLogisticRegression
from sklogreg._estimators.folds import Dataset, Fold, Scoring, fit_fold, takes_weights
from sklogreg._estimators.linear import LinearClassifier, all_or_nothing
from sklogreg._estimators.parameters import (
    CLASSIFIER,
    NON_NEGATIVE,
    NONE,
    Allowed,
    check_parameters,
    integer,
    number,
    sequence,
)
from sklogreg._estimators.warnings import warn
from sklogreg._inputs.features import check_features, refuse_dask
from sklogreg._inputs.labels import check_lengths, check_weights, number_among, number_labels
from sklogreg._inputs.training import memory_rows
from sklogreg._objective.objective import Objective
from sklogreg._rows.threads import single_threaded_blas
from sklogreg._solvers.path import lambda_grid
from sklogreg._solvers.protocol import Reason
from sklogreg._types import Array, Data, Floats

_SHARED = ("l1_ratio", "fit_intercept", "class_weight", "tol", "max_iter")
_PARAMETERS = {name: CLASSIFIER[name] for name in _SHARED} | {
    "reg_lambdas": integer(1)
    | sequence("a sequence of finite numbers of at least 0", lambda v: len(v) > 0 and all(map(NON_NEGATIVE.test, v))),
    "cv": NONE
    | integer(2)
    | Allowed(
        "a splitter or an iterable of splits",
        lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__")),
    ),
    "scoring": NONE | Allowed("a scorer or its name", lambda scoring: isinstance(scoring, str) or callable(scoring)),
    "n_jobs": NONE | number("an integer other than 0", lambda value: value != 0 and value % 1 == 0),
}
_REMEDIES = {
    Reason.MAX_ITER: "Raise max_iter.",
    Reason.SEPARATION: "Their classes are separated, so leave 0 out of reg_lambdas.",
    Reason.STALLED: "Rounding hides any further progress there, so use larger reg_lambdas.",
}


class GDLogisticRegressionCV(LinearClassifier):
    """`GDLogisticRegression` with λ chosen by cross-validation.

    Each fold walks from the strongest penalty to the weakest, starting every fit from the last. The λ with the
    best mean score is then refitted on all rows. A best λ at the edge of the grid gives a warning.

    Parameters
    ----------
    reg_lambdas : int or sequence of float, default=10
        The values of λ to try, or how many to choose from the data.
    l1_ratio : float, default=0.0
        The L1 share of the penalty, from 0 to 1.
    cv : int, splitter, iterable of splits or None, default=None
        The folds. The default is 5 stratified ones, or fewer if no class has 5 rows. A fold that cannot rank the
        values of λ is left out: one that trains on a single class, has no weight in its test rows, or scores NaN
        for every λ.
    scoring : str, callable or None, default="auto"
        Any scikit-learn scorer, which both chooses λ and gives `score`. None is accuracy. "auto" chooses by
        "neg_log_loss", and leaves `score` as the accuracy.
    n_jobs : int or None, default=None
        How many folds to fit at once. Large fits use every core in any case.
    fit_intercept : bool, default=True
        As in `GDLogisticRegression`.
    class_weight : dict, "balanced" or None, default=None
        As in `GDLogisticRegression`.
    tol : "auto" or float, default="auto"
        The gap at which each fit stops.
    max_iter : int, default=1000
        The most iterations of each fit.

    Attributes
    ----------
    reg_lambda_ : float
        The λ chosen. A tie goes to the stronger.
    reg_lambdas_ : ndarray of shape (n_lambdas,)
        The values tried, from strongest to weakest.
    scores_ : ndarray of shape (n_folds, n_lambdas)
        The score on each fold's test rows. Here and below, folds that were left out have no entry.
    coefs_paths_ : ndarray of shape (n_folds, n_lambdas, 1 or n_classes, n_features)
        The coefficients of each fit.
    intercepts_paths_ : ndarray of shape (n_folds, n_lambdas, 1 or n_classes)
        Their intercepts.
    classes_, coef_, intercept_, n_iter_, loss_curve_, loss_, converged_, stop_reason_, solver_, fit_time_
        Those of the refit, as in `GDLogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklogreg import GDLogisticRegressionCV
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> GDLogisticRegressionCV(reg_lambdas=[1e-6, 1e-2, 1e2]).fit(X, y).reg_lambda_
    0.01
    """

    # Under metadata routing, it is the splitter that asks for groups.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"groups": UNUSED}

    def __init__(
        self,
        *,
        reg_lambdas: int | Sequence[float] | Floats = 10,
        l1_ratio: float = 0.0,
        cv: Any = None,
        scoring: Any = "auto",
        n_jobs: int | None = None,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        tol: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
    ) -> None:
        self.reg_lambdas = reg_lambdas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose λ and refit. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts, in the fits and in the scores.
        groups : array-like of shape (n_samples,), optional
            For splitters that keep groups together.

        Returns
        -------
        GDLogisticRegressionCV
            This estimator.
        """
        check_parameters(self, _PARAMETERS)
        refuse_dask(X, "GDLogisticRegressionCV", "Choose λ on a sample in memory, then fit GDLogisticRegression.")
        with all_or_nothing(self):
            matrix = check_features(self, X, reset=True, for_fitting=True)
            labels, codes = number_labels(y)
            check_lengths(matrix.shape[0], len(codes))
            weight = check_weights(sample_weight, len(codes))
            rows, _ = memory_rows(matrix, labels, codes, weight, self.class_weight)
            names = getattr(self, "feature_names_in_", None)
            whole = Objective.of(rows, fit_intercept=self.fit_intercept, sampled=False, names=names)
            if np.ndim(self.reg_lambdas):
                self.reg_lambdas_ = np.sort(np.asarray(self.reg_lambdas, dtype=np.float64))[::-1].copy()
            else:
                self.reg_lambdas_ = lambda_grid(whole, float(self.l1_ratio), int(self.reg_lambdas))  # type: ignore[arg-type]

            folds = self._fit_folds(Dataset(X, y, matrix, labels, codes, weight), sample_weight, groups)
            self.coefs_paths_, self.intercepts_paths_, self.scores_, reasons = map(np.array, zip(*folds, strict=True))
            best = self._choose(reasons)

            refit = self.chosen_model().fit(
                X, y, sample_weight, self.coefs_paths_[:, best].mean(axis=0),
                self.intercepts_paths_[:, best].mean(axis=0) * self.fit_intercept,
            )  # fmt: skip
            self.__dict__.update({name: value for name, value in vars(refit).items() if name.endswith("_")})
            self._stream = {key: refit._stream[key] for key in ("format", "weight")}
        return self

    def chosen_model(self) -> GDLogisticRegression:
        """Make an unfitted `GDLogisticRegression` with the chosen λ and this estimator's other settings."""
        if not hasattr(self, "reg_lambda_"):
            check_is_fitted(self)
        return GDLogisticRegression(reg_lambda=self.reg_lambda_, **self._settings())

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Compute the score that ``scoring`` names, or the accuracy if that is "auto".

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. For accuracy, they may be a Dask collection.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        float
            The score. Higher is better.
        """
        if self.scoring in ("auto", "accuracy", None):
            return super().score(X, y, sample_weight)
        refuse_dask(X, f"scoring={self.scoring!r}", "Score a sample in memory, or compute the predictions first.")
        # The scorer gets a plain classifier, as it did in the folds, so that it can call ``score`` in its turn.
        model = self.chosen_model()
        model.__dict__.update({name: value for name, value in vars(self).items() if name.endswith("_")})
        model.__dict__.pop("feature_names_in_", None)  # `Scoring` puts them back if the scorer gets X as it was passed.
        matrix, classes = check_features(self, X, reset=False), np.asarray(self.classes_)
        codes = number_among(y, classes)
        check_lengths(matrix.shape[0], len(codes))
        data = Dataset(X, y, matrix, classes, codes, check_weights(sample_weight, len(codes)))
        return Scoring(self, data, sample_weight is not None).scores([model], np.arange(len(codes)))[0]

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that groups go to the splitter, and weights to the fits and to a scorer that asks for them."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if hasattr(self.scoring, "get_metadata_routing"):
            router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    def _migrated(self, state: dict[str, Any], found: int) -> dict[str, Any]:
        # In format 1, "neg_log_loss" was the default, and meant what "auto" does now.
        return state | {"scoring": "auto"} if found == 1 and state["scoring"] == "neg_log_loss" else state

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SHARED}

    def _scores_are_weighted(self, sample_weight: Data) -> bool:
        if sample_weight is None or not callable(self.scoring):
            return sample_weight is not None
        if get_config()["enable_metadata_routing"] and hasattr(self.scoring, "get_metadata_routing"):
            return "sample_weight" in process_routing(self, "fit", sample_weight=sample_weight).scorer.score
        return takes_weights(self.scoring)

    def _fit_folds(self, data: Dataset, sample_weight: Data, groups: Data) -> list[Fold]:
        """The results of the folds that can rank the values of λ."""
        from sklearn.model_selection import check_cv
        from sklearn.utils.parallel import Parallel, delayed

        cv = int(np.clip(np.bincount(data.codes).max(), 2, 5)) if self.cv is None else self.cv
        splits = check_cv(cv, data.codes, classifier=True).split(data.X, data.codes, groups=groups)
        scoring = Scoring(self, data, self._scores_are_weighted(sample_weight))
        with single_threaded_blas():
            results = Parallel(self.n_jobs, prefer="threads")(
                delayed(fit_fold)(split, scoring, self.reg_lambdas_, self._settings()) for split in splits
            )
        if not results:
            raise ValueError("cv gave no splits. A generator is used up by one fit, so pass a list of splits instead.")
        if folds := [result for result in results if isinstance(result, Fold)]:
            return folds
        raise ValueError(f"No fold of cv can be used. Fold 0 is left out because {results[0]}.")

    def _choose(self, stop_reasons: Array) -> int:
        """Set ``reg_lambda_``, warn of what makes it doubtful, and return its place in the grid."""
        means = self.scores_.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError("Every λ scored NaN on some fold, so none can be chosen. Check the scorer.")
        best = int(np.nanargmax(means))
        self.reg_lambda_ = float(self.reg_lambdas_[best])
        for reason, remedy in _REMEDIES.items():
            if values := self.reg_lambdas_[(stop_reasons == reason.value).any(axis=0)].tolist():
                text = f"Some folds did not reach a minimum at reg_lambda={values}. {remedy}"
                warn(self, f"folds ended by {reason}", text, ConvergenceWarning, stacklevel=3)
        if len(means) > 1 and best in (0, len(means) - 1) and self.reg_lambda_ > 0:
            warn(
                self,
                "edge of the grid",
                f"The best reg_lambda, {self.reg_lambda_:.4g}, is at the edge of the grid. A "
                f"{'smaller' if best else 'larger'} one may score better: pass reg_lambdas that reach further.",
                UserWarning,
                stacklevel=3,
            )
        return best
