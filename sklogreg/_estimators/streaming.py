"""``partial_fit``: checking a chunk, stepping on it, and keeping the stream's state."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklogreg._estimators.parameters import NONE, POSITIVE
from sklogreg._inputs.features import check_features, refuse_dask
from sklogreg._inputs.labels import (
    Classes,
    check_lengths,
    check_weights,
    class_factors,
    number_among,
    number_labels,
    weigh,
)
from sklogreg._objective.objective import Objective
from sklogreg._objective.penalty import Penalty
from sklogreg._objective.survey import refuse_unsound, survey
from sklogreg._pickling import check_format
from sklogreg._rows.batches import Batches
from sklogreg._rows.block import width_for
from sklogreg._rows.source import MemoryRows, class_totals, gathered, is_small
from sklogreg._solvers import advice
from sklogreg._solvers.choose import choose
from sklogreg._solvers.descent.fixed_rate import Pace, batch_update, update
from sklogreg._solvers.job import Job
from sklogreg._solvers.online import memory, order, stream
from sklogreg._solvers.protocol import Reason, Solver
from sklogreg._solvers.solve import Run, check_step
from sklogreg._types import Array, Data, Floats

if TYPE_CHECKING:
    from sklogreg._estimators.classifier import GDLogisticRegression

#: The format of `Stream`. A state that does not give its own is in format 1.
_FORMAT = 2

#: Each is given once in a stream.
_WARNINGS: dict[str, tuple[str, type[Warning]]] = {
    "sorted": (
        "The chunks seem to be sorted by class. partial_fit keeps no rows, so it will favour the latest classes, and "
        "can end worse than predicting the class shares. Shuffle the rows, and start a new stream.",
        ConvergenceWarning,
    ),
    "batch_size": (
        'partial_fit ignores batch_size when alpha="auto", since it solves each chunk as a whole. Set batch_size=None, '
        "or give alpha a number for mini-batch descent.",
        UserWarning,
    ),
}


class Stream(TypedDict):
    """``estimator._stream``, in plain values. It is replaced and never changed, so a failure can be undone."""

    format: int
    #: The total weight and the number of weighted rows seen.
    weight: float
    rows: int
    #: The schedule's counters, for a numeric rate.
    pace: dict[str, Any]
    #: For shuffling and the validation split, once it has been needed.
    seed: int | None
    memory: memory.Memory
    #: How well the classes have been mixed, once `partial_fit` has been called.
    mixing: NotRequired[order.Mixing]
    #: The causes that have been warned of.
    warned: NotRequired[list[str]]


_NO_MEMORY = memory.Memory(centre=None, curvature=None, slope=None)
_NEW_STREAM = Stream(format=_FORMAT, weight=0.0, rows=0, pace={}, seed=None, memory=_NO_MEMORY)


def _counters(pace: Pace) -> dict[str, Any]:
    return {name: getattr(pace, name) for name in ("updates", "cuts", "lowest", "stale")}


def after_fit(objective: Objective, run: Run, classes: Classes, seed: int | None) -> Stream:
    """The state from which a stream continues a fit."""
    # A fit that left out a class has no curvature for it, so the stream gets only the diagonal.
    past = memory.after_fit(objective, run.history.last.loss, run.curvature if classes.fitted.all() else None)
    weight, rows = objective.total_weight, objective.rows.n_present
    return Stream(format=_FORMAT, weight=weight, rows=rows, pace=_counters(run.pace), seed=seed, memory=past)


def _stream_classes(model: GDLogisticRegression, classes: Data) -> Array:
    known = np.asarray(model.classes_) if hasattr(model, "coef_") else None
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    if known is not None and isinstance(classes, list | np.ndarray) and np.asarray(classes).tolist() == known.tolist():
        return known
    given = number_labels(classes)[0]
    if known is not None and given.tolist() != known.tolist():
        raise ValueError(f"classes={given.tolist()} is not the same as on the last call: {known.tolist()}.")
    if len(given) < 2:
        raise ValueError(f"At least 2 classes are needed, but classes holds only one class: {given.tolist()}.")
    return given


def _chunk(model: GDLogisticRegression, X: Data, y: Data, labels: Array, sample_weight: Data) -> MemoryRows:
    refuse_dask(X, "partial_fit", "Pass it to fit, or compute one block at a time.")
    if model.class_weight == "balanced":
        raise ValueError(
            "class_weight 'balanced' is not supported for partial_fit: one chunk cannot tell how common the classes "
            "are. Pass a dict, for example from sklearn.utils.class_weight.compute_class_weight."
        )
    X = check_features(model, X, reset=not hasattr(model, "coef_"), for_fitting=True)
    codes = number_among(y, labels)
    check_lengths(X.shape[0], len(codes))
    factors = class_factors(model.class_weight, labels, np.ones(len(labels)))
    rows = gathered(X, codes, weigh(codes, check_weights(sample_weight, len(codes)), factors), len(labels))
    if not rows.class_totals.any():
        raise ValueError("Every row of this chunk has zero weight.")
    return rows


def _descend(
    model: GDLogisticRegression, job: Job, chunk: Objective, theta: Floats, state: Stream
) -> tuple[Floats, float, Stream]:
    """One epoch at a numeric rate. Return θ, the chunk's J before it, and the new state."""
    pace, seed, before = replace(job.pace(), **state["pace"]), state["seed"], chunk.value(theta)
    check_step(pace.rate, chunk.penalty)
    # Each row's weight counts against the mean of the whole stream, and not of its own chunk.
    mean_weight = state["weight"] / state["rows"]
    if job.batch_size is None:
        weighted = replace(chunk, total_weight=mean_weight * chunk.rows.n_present)
        theta = batch_update(weighted, weighted.evaluate(theta), pace)
    else:
        batches, rng = Batches(chunk.rows, job.batch_size), None
        batches.mean_weight = mean_weight
        if job.shuffle:
            seed = model._seed() if seed is None else seed
            rng = np.random.default_rng([seed, state["rows"]])
        theta, _ = update(chunk, batches, theta, batches.order(1, rng), pace)
    pace.end_epoch(before)
    if not np.isfinite(np.vdot(theta, theta)):
        raise ValueError(advice.overflow(pace.alpha, replace(chunk, survey=survey(chunk.rows, sampled=False))))
    # These steps keep no curvature, and have moved away from where any earlier model was made.
    return theta, before, state | {"pace": _counters(pace), "seed": seed, "memory": state["memory"] | {"slope": None}}


def _appended(values: Array | None, entry: Floats | float) -> Array:
    """``values`` and one more entry. The result is a view with room behind it, so a long stream stays linear."""
    values = np.empty((0, *np.shape(entry))) if values is None else values
    room = values.base
    if not (isinstance(room, _Room) and room.used == len(values) < len(room)):
        room = np.ndarray.__new__(_Room, (2 * len(values) + 1, *values.shape[1:]))
        room[: len(values)] = values
    room[len(values)], room.used = entry, len(values) + 1
    return np.ndarray((room.used, *values.shape[1:]), buffer=room)


class _Room(np.ndarray):
    """An array of which only the first ``used`` entries have been handed out."""

    used = 0


def _resume(model: GDLogisticRegression, shape: tuple[int, int]) -> tuple[Floats, Stream]:
    """θ and the state to continue from. A model whose ``coef_`` was deleted forgets its stream, and starts anew."""
    if not hasattr(model, "coef_"):
        for name in ("n_iter_", "loss_curve_", "fit_time_", "coef_path_", "intercept_path_"):
            model.__dict__.pop(name, None)
        return np.zeros(shape), _NEW_STREAM
    theta, state = model._theta(shape[0] - 1), getattr(model, "_stream", _NEW_STREAM)
    check_format(state.get("format", 1), _FORMAT, "stream")
    if not memory.describes(state["memory"], shape):
        raise ValueError(
            "partial_fit cannot continue, because the shape of coef_ has changed since the earlier rows were learnt. "
            "To start a new stream from these values, set coef_, intercept_ and classes_ on a clone."
        )
    return theta, state


def take_chunk(
    model: GDLogisticRegression, X: Data, y: Data, classes: Data, sample_weight: Data, total_weight: float | None
) -> dict[str, tuple[str, type[Warning]]]:
    """Update the model's fitted attributes with one chunk. Return the warnings that are due, by their cause."""
    started = time.perf_counter()
    (NONE | POSITIVE).check("total_weight", total_weight, "partial_fit")
    labels = _stream_classes(model, classes)
    rows = _chunk(model, X, y, labels, sample_weight)
    job, names = model._job(rows), getattr(model, "feature_names_in_", None)
    theta, old = _resume(model, (rows.n_features + 1, width_for(len(labels))))
    theta[-1] *= bool(model.fit_intercept)
    if model.keep_path and len(getattr(model, "coef_path_", ())) == len(getattr(model, "loss_curve_", ())):
        model.coef_path_ = _appended(getattr(model, "coef_path_", None), theta[:-1].T)
        model.intercept_path_ = _appended(getattr(model, "intercept_path_", None), theta[-1])

    weight, n_rows = old["weight"] + float(rows.class_totals.sum()), old["rows"] + rows.n_present
    # The whole stream so far decides whether compiling will pay, and not the size of one chunk. Until then,
    # Hessians are summed from dense rows, so a part of the zeros counts too.
    per_row = max(rows.n_values / rows.n_rows, rows.n_features / 2 if job.alpha is None else 0)
    rows.small &= is_small(n_rows, rows.n_features, int(per_row * n_rows), rows.n_classes)
    state = old | {"format": _FORMAT, "weight": weight, "rows": n_rows}
    penalty, intercept = Penalty.of(model.reg_lambda, model.l1_ratio, total_weight or weight), model.fit_intercept
    if job.alpha is None:
        solver = Solver.ONLINE_NEWTON
        setting = memory.Setting(old["weight"], weight, weight / n_rows, penalty, bool(intercept), names)
        theta, before, state["memory"] = stream.learn(rows, theta, old["memory"], setting)
    else:
        refuse_unsound(rows, names)
        chunk = Objective.unsurveyed(rows, penalty, fit_intercept=intercept)
        solver = choose(chunk, job.alpha, job.batch_size)
        theta, before, state = _descend(model, job, chunk, theta, state)

    counts = class_totals(rows.y, np.sign(rows.weight), len(labels)) if rows.weight.size else rows.class_totals
    state["mixing"] = order.with_chunk(old.get("mixing"), list(map(int, counts.tolist())))
    holds = {
        "sorted": order.is_sorted(state["mixing"]),
        "batch_size": job.alpha is None and model.batch_size is not None,
    }
    due = [cause for cause in holds if holds[cause] and cause not in old.get("warned", [])]
    state["warned"] = old.get("warned", []) + due

    model.classes_, model._stream = labels, state
    model.coef_, model.intercept_ = np.array(theta[:-1].T, order="C"), theta[-1].copy()
    model.n_iter_ = getattr(model, "n_iter_", np.zeros(1, np.int32)) + 1
    model.loss_curve_, model.loss_ = _appended(getattr(model, "loss_curve_", None), before), before
    model.converged_, model.stop_reason_ = False, Reason.PARTIAL_FIT.value
    model.solver_ = solver.value
    model.fit_time_ = getattr(model, "fit_time_", 0.0) + time.perf_counter() - started
    return {cause: _WARNINGS[cause] for cause in due}
