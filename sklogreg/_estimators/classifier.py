"""`GDLogisticRegression`."""

import time
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from sklogreg._compat import callback_context, callback_metadata
from sklogreg._estimators import progress as _progress
from sklogreg._estimators import streaming as _streaming
from sklogreg._estimators.linear import LinearClassifier, all_or_nothing
from sklogreg._estimators.parameters import CLASSIFIER, check_parameters
from sklogreg._estimators.warnings import warn
from sklogreg._inputs.features import refuse_dask
from sklogreg._inputs.labels import Classes
from sklogreg._inputs.training import hold_out, training_rows
from sklogreg._objective.objective import Objective
from sklogreg._rows.block import width_for
from sklogreg._rows.source import MemoryRows, Rows
from sklogreg._rows.threads import single_threaded_blas
from sklogreg._solvers.descent.fixed_rate import Schedule
from sklogreg._solvers.driver import History, Watcher
from sklogreg._solvers.job import Job, Stop
from sklogreg._solvers.solve import Run, solve
from sklogreg._types import Array, Data, Floats


class GDLogisticRegression(CallbackSupportMixin, LinearClassifier):
    """Logistic regression by gradient descent.

    **Here ``alpha`` is the learning rate, and ``reg_lambda`` is the penalty.** scikit-learn's
    ``LogisticRegression(alpha=a)``, or ``LogisticRegression(C=1 / a)`` before 1.10, is
    ``GDLogisticRegression(reg_lambda=a)``. Both minimise

        J = (1/m) Σ sᵢ·lossᵢ + (reg_lambda/m) · [(1 − l1_ratio)/2·‖W‖² + l1_ratio·‖W‖₁]

    Here sᵢ is sample weight × class weight, and m is their sum. The intercept is not penalised, and three or
    more classes use the softmax. At the defaults, J ends within 1e-7 of its minimum on unscaled columns.

    Parameters
    ----------
    alpha : "auto" or float, default="auto"
        The learning rate, and not the penalty as in ``LogisticRegression`` and ``SGDClassifier``. A number gives
        exactly θ ← θ − α·g on the columns as they are. "auto" chooses its own steps and scaling.
    reg_lambda : float, default=1.0
        The penalty's strength λ, which ``LogisticRegression`` calls ``alpha``, or 1/``C``.
    batch_size : int or None, default=None
        The rows in one update. None, or the row count or more, takes them all; 1 is stochastic descent.
    stop : {"auto", "iter", "cost", "grad", "validation"}, default="auto"
        End when the gap (J − J*)/J* is below ``tol`` or descent stalls; after ``max_iter`` iterations; when J
        changes by less than ``tol``; when the gradient's norm is below ``tol``; or when the loss on held-out
        rows stops improving by ``tol``. Under "auto", a descent keeps the iterate with the lowest J, and a rate
        that diverges gives a warning and not an error.
    tol : "auto" or float, default="auto"
        The rule's threshold. "auto" is a gap of 1e-7 for the default method and 1e-3 for the others, 1e-6 for
        "cost", and 1e-4 for "grad" and "validation".
    max_iter : int, default=1000
        The most iterations.
    iter_unit : {"epoch", "update"}, default="epoch"
        What one iteration is: a pass over the rows, or one batch. J is computed on all rows after each.
    schedule : {"constant", "invscaling", "adaptive"}, default="constant"
        How a numeric ``alpha`` changes. "invscaling" uses α/√(t + 1) after t updates. "adaptive" divides it by
        5 after ``n_iter_no_change`` epochs with no new lowest J.
    shuffle : bool, default=True
        Whether mini-batches take the rows in a new random order in each epoch.
    validation_fraction : float, default=0.1
        The share of each class that ``stop="validation"`` holds out.
    n_iter_no_change : int, default=5
        The patience of ``stop="validation"``, of ``schedule="adaptive"`` and of the test for a stall.
    l1_ratio : float, default=0.0
        The L1 share of the penalty, from 0 to 1. Above 0, coefficients can be exactly zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept. If so, `fit` holds the coefficient of any constant column at 0.
    class_weight : dict, "balanced" or None, default=None
        A weight for each label. "balanced" gives every class the same total weight.
    warm_start : bool, default=False
        Whether `fit` starts from the current coefficients.
    keep_path : bool, default=False
        Whether to keep the coefficients of every iteration.
    random_state : int, RandomState, Generator or None, default=None
        The seed for shuffling and for the validation split. Nothing else is random.
    verbose : int, default=0
        1 prints J once a second, and a one-line report at the end. 2 prints it after every iteration.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, always float64.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    n_iter_ : ndarray of shape (1,)
        The iterations run. Each `partial_fit` call adds one.
    loss_curve_ : ndarray
        J at the start and after each iteration, whichever one is kept. `partial_fit` adds its chunk's J before
        the step.
    loss_ : float
        J at the coefficients kept, or after `partial_fit` the last entry of ``loss_curve_``.
    converged_ : bool
        Whether a test of convergence was met. Running out the count of ``stop="iter"`` is not one.
    stop_reason_ : str
        "optimum", "gap", "cost", "grad" or "validation", which count as convergence; or "iter", "max_iter",
        "stalled", "diverged", "separation", "callback" or "partial_fit".
    solver_ : str
        "quasi-newton", "newton-cg" or "proximal-newton" for the default method; or "svrg", "batch", "mini-batch",
        "stochastic" or "online-newton".
    fit_time_ : float
        The seconds spent in `fit` and in any `partial_fit` since.
    coef_path_, intercept_path_ : ndarray
        With ``keep_path``, the coefficients and intercepts for each entry of ``loss_curve_``.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a frame whose names are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklogreg import GDLogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = GDLogisticRegression().fit(X, y)
    >>> model.converged_, round(model.loss_, 6)
    (True, 0.094542)
    """

    def __init__(
        self,
        *,
        alpha: float | Literal["auto"] = "auto",
        reg_lambda: float = 1.0,
        batch_size: int | None = None,
        stop: Literal["auto", "iter", "cost", "grad", "validation"] = "auto",
        tol: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        iter_unit: Literal["epoch", "update"] = "epoch",
        schedule: Literal["constant", "invscaling", "adaptive"] = "constant",
        shuffle: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        warm_start: bool = False,
        keep_path: bool = False,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.reg_lambda = reg_lambda
        self.batch_size = batch_size
        self.stop = stop
        self.tol = tol
        self.max_iter = max_iter
        self.iter_unit = iter_unit
        self.schedule = schedule
        self.shuffle = shuffle
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.keep_path = keep_path
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # No fixed rate suits every data set, so scikit-learn's checks cannot expect a good score of one.
        tags.classifier_tags.poor_score = not isinstance(self.alpha, str)
        return tags

    @with_callbacks
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        coef_init: Data = None,
        intercept_init: Data = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. They are never written to.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        coef_init, intercept_init : array-like, optional
            Where to start, in the shapes of ``coef_`` and ``intercept_``. The default is zero.
        **params : dict
            Metadata that a callback has requested, such as ``X_val`` and ``y_val`` for ``ScoringMonitor``. This
            needs scikit-learn 1.10 or later, with metadata routing enabled.

        Returns
        -------
        GDLogisticRegression
            This estimator.
        """
        started = time.perf_counter()
        check_parameters(self, CLASSIFIER)
        self._refuse_what_dask_cannot_do(X)
        metadata = callback_metadata(self, sample_weight, params)
        context = callback_context(self, self.max_iter)
        with all_or_nothing(self), single_threaded_blas(), np.errstate(all="ignore"):
            old_names = getattr(self, "feature_names_in_", None)
            rows, classes = training_rows(self, X, y, sample_weight)
            names = getattr(self, "feature_names_in_", None)
            start = self._start(classes, old_names, coef_init, intercept_init)
            seed, rng = self._randomness()
            rows, held_out = self._split_for_validation(rows, rng, names)
            job = self._job(rows)
            objective = self._objective(job, rows, names)

            def attributes(theta: Floats) -> dict[str, Any]:
                coef, intercept = classes.from_theta(theta if job.alpha else objective.uncentre(theta))
                return {"classes_": classes.labels, "coef_": coef, "intercept_": intercept}

            watchers: list[Watcher] = [_progress.Printer(self.iter_unit, self.verbose > 1)] if self.verbose else []
            if context:
                watchers.append(
                    callbacks := _progress.Callbacks(context, attributes, metadata, estimator=self, X=X, y=y)
                )

            run = solve(job, objective, start, rng, held_out=held_out, watchers=watchers, names=names)

            self.__dict__.update(attributes(run.history.last.theta))
            self._store(run, classes)
            self._stream = _streaming.after_fit(objective, run, classes, seed)
            self.fit_time_ = time.perf_counter() - started
            if context:
                callbacks.finish(run.history)
            if self.verbose:
                _progress.say(_progress.report(self))
            if run.warning:
                warn(self, *run.warning, ConvergenceWarning, stacklevel=3)  # Past `with_callbacks`.
        return self

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None, total_weight: float | None = None
    ) -> Self:
        """Make one pass over a chunk of rows. A chunk that is refused leaves the model as it was.

        With a numeric ``alpha``, each batch is one update, and with no ``batch_size`` the chunk is the batch.
        With ``alpha="auto"``, the chunk is solved against a quadratic model of the earlier rows: whole, or a row at a
        time if there are many coefficients. ``batch_size`` then does not apply. Whatever ``alpha`` is, the stop rules
        do not apply and no column is held at 0. Shuffle the rows: a stream that is sorted by class ends far from the
        minimum, and warns once.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The chunk, which may be one row long.
        y : array-like of shape (n_samples,)
            Its labels, which may lack some classes.
        classes : array-like, optional
            Every label of the stream. The first call needs it, unless it continues a model from `fit`.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        total_weight : float, optional
            The m of the objective. The default, the weight seen so far, is right for a stream. If you loop over
            the same rows, pass their number.

        Returns
        -------
        GDLogisticRegression
            This estimator.
        """
        check_parameters(self, CLASSIFIER)
        with all_or_nothing(self), single_threaded_blas(), np.errstate(all="ignore"):
            due = _streaming.take_chunk(self, X, y, classes, sample_weight, total_weight)
            for cause, warning in due.items():
                warn(self, cause, *warning, stacklevel=2)
        return self

    def _refuse_what_dask_cannot_do(self, X: Data) -> None:
        if self.batch_size is not None:
            refuse_dask(X, "Mini-batch descent", "Use batch_size=None, or pass one block at a time to partial_fit.")
        if Stop(self.stop) is Stop.VALIDATION:
            refuse_dask(X, 'stop="validation"', 'Use stop="auto", and score held-out rows afterwards.')

    def _randomness(self) -> tuple[int, np.random.Generator] | tuple[None, None]:
        """A seed and its generator, if this fit shuffles or holds rows out."""
        if not (self.shuffle and self.batch_size is not None) and Stop(self.stop) is not Stop.VALIDATION:
            return None, None
        seed = self._seed()
        return seed, np.random.default_rng(seed)

    def _split_for_validation(
        self, rows: Rows, rng: np.random.Generator | None, names: Array | None
    ) -> tuple[Rows, Objective | None]:
        """The rows to train on, and the loss on those that ``stop="validation"`` holds out."""
        if Stop(self.stop) is not Stop.VALIDATION:
            return rows, None
        assert isinstance(rows, MemoryRows)
        assert rng is not None
        rows, held = hold_out(rows, self.validation_fraction, rng)
        return rows, Objective.of(held, fit_intercept=False, sampled=False, names=names)

    def _objective(self, job: Job, rows: Rows, names: Array | None) -> Objective:
        """J on these rows. Only the default method has a use for a sample of them, and it runs under "auto" too."""
        sampled = job.alpha is None or job.stop is Stop.AUTO
        loss = Objective.of(
            rows, fit_intercept=self.fit_intercept, sampled=sampled, names=names, compress=job.is_newton
        )
        return loss.penalised(self.reg_lambda, self.l1_ratio, names)

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**31))
        return int(state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1))

    def _job(self, rows: Rows) -> Job:
        batch_size = int(self.batch_size) if self.batch_size and self.batch_size < rows.n_present else None
        return Job(
            alpha=None if isinstance(self.alpha, str) else float(self.alpha),
            batch_size=batch_size,
            stop=Stop(self.stop),
            tol=None if isinstance(self.tol, str) else float(self.tol),
            max_iter=int(self.max_iter),
            count_updates=self.iter_unit == "update",
            schedule=Schedule(self.schedule),
            shuffle=bool(self.shuffle),
            patience=int(self.n_iter_no_change),
            keep_path=bool(self.keep_path),
        )

    def _start(self, classes: Classes, old_names: Array | None, coef_init: Data, intercept_init: Data) -> Floats | None:
        """θ to start from, for the columns as given, or None for zero."""
        warm, width = self.warm_start and hasattr(self, "coef_"), width_for(len(classes.labels))
        if not warm and coef_init is None and intercept_init is None:
            return None
        theta = self._theta() if warm else np.zeros((self.n_features_in_ + 1, width))
        if warm:
            names = getattr(self, "feature_names_in_", None)
            changes = {
                "the number of features": (len(theta) - 1, self.n_features_in_),
                "the classes": (np.asarray(self.classes_).tolist(), classes.labels.tolist()),
                "the column names": (0, 0) if old_names is None or names is None else (list(old_names), list(names)),
            }
            for what, (old, new) in changes.items():
                if old != new:
                    raise ValueError(f"warm_start cannot continue: {what} changed from {old} to {new}.")
        if intercept_init is not None and not self.fit_intercept and np.any(intercept_init):
            raise ValueError("intercept_init cannot be used with fit_intercept=False.")
        if coef_init is not None:
            theta[:-1] = _checked_start("coef_init", coef_init, (width, self.n_features_in_)).T
        if intercept_init is not None:
            theta[-1] = _checked_start("intercept_init", intercept_init, (width,))
        return classes.fitted_part(theta)

    def _store_history(self, history: History) -> None:
        self.n_iter_ = np.array([history.n_iter], dtype=np.int32)
        self.loss_curve_, self.loss_ = np.array(history.losses), float(history.last.loss)
        self.converged_, self.stop_reason_ = bool(history.converged), history.verdict.reason.value

    def _store(self, run: Run, classes: Classes) -> None:
        history, self.solver_ = run.history, run.solver.value
        self._store_history(history)
        for stale in ("coef_path_", "intercept_path_"):
            self.__dict__.pop(stale, None)
        if history.path is not None:
            self.coef_path_, self.intercept_path_ = classes.from_theta(run.objective.uncentre(np.array(history.path)))


def _checked_start(name: str, value: Data, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(value, dtype=np.float64)
    if array.shape != shape and not (shape[0] == 1 and array.shape == shape[1:]):
        raise ValueError(f"{name} must have shape {shape}. Got {array.shape} instead.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(shape)
