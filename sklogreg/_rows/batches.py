"""Rows in memory, visited a few at a time in any order. Python is too slow for that, so every method here compiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklogreg._rows.block import width_for
from sklogreg._rows.compiled.layout import class_axis, kernel_form, pad, shift_for, unpad
from sklogreg._rows.source import LONGEST_CALL, MemoryRows, Rows
from sklogreg._types import Floats, Integers, Matrix

#: A shuffled row takes about this many times as long as one in a pass.
_SHUFFLED_COST = 5
#: Small sparse rows are made dense if they then hold at most this many values for each one stored.
_MOST_FILL = 8


class UpdateRule(NamedTuple):
    """θ ← prox(θ − rate·g), where g is a batch's mean gradient plus l2·W, and prox shrinks W by rate·l1."""

    rate: float
    #: The updates made so far, if the rate is to be divided by √(updates + 1), and otherwise −1.
    done: int
    l2: float
    l1: float
    #: The rows of θ that stay at zero.
    held: Integers


class Anchor(NamedTuple):
    """The point against which variance-reduced steps take their differences."""

    theta: Floats
    #: The gradient there of the mean loss, without the penalty.
    gradient: Floats


def _in_one_form(rows: MemoryRows) -> Matrix:
    """X in C order, since a shuffled row is scattered in any other. Small X becomes float64, and dense if it can."""
    X = rows.X
    if rows.sparse and rows.small and rows.n_rows * rows.n_features <= _MOST_FILL * rows.n_values:
        X = X.toarray()
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X, np.float64 if rows.small else None)
    return X.astype(np.float64, copy=False) if rows.small else X


class Batches:
    """Updates of θ on batches of ``size`` rows. Rows of zero weight are left out."""

    def __init__(self, rows: Rows, size: int | None) -> None:
        assert isinstance(rows, MemoryRows)
        self.rows, self._width = rows, width_for(rows.n_classes)
        X = _in_one_form(rows)
        self._data, self._shift = kernel_form(X), shift_for(X, rows.centre)
        self.present = np.flatnonzero(rows.weight) if rows.weight.size else np.arange(rows.n_rows)
        self.size = min(size or len(self.present), len(self.present))
        self.mean_weight = float(rows.class_totals.sum()) / len(self.present)
        # Variance-reduced steps score each row of a batch twice.
        length = (2 * self.size + 3) & ~3
        scores: Floats = np.empty((2, length, *class_axis(rows.n_classes, self._width)))
        #: Scores, their exponentials, the loss's terms, labels and weights for one batch.
        self._scratch = scores[0], scores[1], np.empty((3, length)), np.empty(length, np.int32), np.empty(length)

    def order(self, n_epochs: int, rng: np.random.Generator | None) -> Integers:
        """The rows of some epochs end to end, each epoch shuffled anew if there is a generator."""
        order = np.tile(self.present, (n_epochs, 1))
        return (order if rng is None else rng.permuted(order, axis=1, out=order)).ravel()

    def pieces(self, order: Integers, step_cost: float = 0.0) -> Iterator[Integers]:
        """``order`` in runs of whole batches, each short enough for Ctrl-C to be seen soon."""
        batch_cost = _SHUFFLED_COST * self.rows.cost / self.rows.n_rows * self.size + step_cost
        length = self.size * max(1, int(LONGEST_CALL / batch_cost))
        return (order[start : start + length] for start in range(0, len(order), length))

    def _pad(self, theta: Floats) -> Floats:
        return pad(theta, self.rows.n_classes)

    def _unpad(self, W: Floats) -> Floats:
        return np.ascontiguousarray(unpad(W, self.rows.n_classes, self._width))

    def descend(
        self, theta: Floats, order: Integers, cuts: Integers, rule: UpdateRule, *, with_gradients: bool
    ) -> tuple[Floats, Floats | None]:
        """Update θ for each batch of ``order``. Return θ after the rows up to each of ``cuts`` but the first.

        The second result, on request, is the sum of the loss's gradients on the batches between each two cuts.
        """
        from sklogreg._rows.compiled.descent import descend

        rows, W, count = self.rows, self._pad(theta).copy(), len(cuts) - 1
        path = np.empty((count, *W.shape))
        gradients = np.zeros(path.shape if with_gradients else (1, 0, *W.shape[1:]))
        descend(
            self._data, W, self._shift, rows.n_classes, rows.y, rows.weight, self.mean_weight, order, cuts, self.size,
            *rule, np.zeros(rows.n_features), *self._scratch, path, gradients,
        )  # fmt: skip
        return self._unpad(path), self._unpad(gradients) if with_gradients else None

    def _svrg_arguments(
        self, W: Floats, order: Integers, factor: Floats, anchor: Anchor, l2: float
    ) -> tuple[object, ...]:
        rows = self._shift, self.rows.n_classes, self.rows.y, factor, order, self.size
        return self._data, W, *rows, *map(self._pad, anchor), l2, *self._scratch

    def descend_preconditioned(
        self, theta: Floats, order: Integers, factor: Floats, anchor: Anchor, l2: float, inverse: Floats
    ) -> Floats:
        """θ after a step θ ← θ − ``inverse``·g for each batch. Each row's gradient counts ``factor`` times."""
        from sklogreg._rows.compiled.svrg import descend_preconditioned

        W, places = self._pad(theta).copy(), np.flatnonzero(self._pad(np.ones(theta.shape)))
        padded = np.zeros(((W.size + 3) & ~3,) * 2)
        padded[np.ix_(places, places)] = inverse
        gradient, step = np.zeros((2, len(padded)))
        for piece in self.pieces(order, padded.size):
            shared = self._svrg_arguments(W, piece, factor, anchor, l2)
            descend_preconditioned(*shared, padded, gradient[: W.size].reshape(W.shape), step)  # type: ignore[arg-type, call-arg]
        return self._unpad(W)

    def descend_scaled(
        self, theta: Floats, order: Integers, factor: Floats, anchor: Anchor, l2: float, l1: float, rate: Floats
    ) -> Floats:
        """`descend_preconditioned` with a ``rate`` for each coefficient, under which the L1 step has a closed form."""
        from sklogreg._rows.compiled.svrg import descend_scaled

        W = self._pad(theta).copy()
        for piece in self.pieces(order):
            shared = self._svrg_arguments(W, piece, factor, anchor, l2)
            descend_scaled(*shared, self._pad(rate), l1, np.zeros(len(W), np.intp))  # type: ignore[arg-type, call-arg]
        return self._unpad(W)
