"""J, its gradient and its curvature. Nothing here knows how the rows are stored.

θ has shape (n_features + 1, 1) for two classes and (n_features + 1, n_classes) for more. Its last row is the
intercept of the *centred* columns: the score of x is (x − centre)·θ[:-1] + θ[-1]. Centring changes the
intercept alone, which is not penalised, so it does not move the optimum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import daxpy
from scipy.special import expit, softmax

from sklogreg._objective import barrier, hessian, margins
from sklogreg._objective.hessian import LOSS_ALONE, Blend
from sklogreg._objective.survey import Survey, column_label, survey
from sklogreg._rows.compiled.block import Block, pad, unpad, width_for
from sklogreg._rows.compression import compressed
from sklogreg._rows.source import Rows
from sklogreg._types import Array, Floats, Integers, Mask

Operator = Callable[[Floats], Floats]


class Point(NamedTuple):
    """θ, with J there and the gradient of all of J but its L1 term."""

    theta: Floats
    loss: float
    gradient: Floats


class Quadratic(Protocol):
    """A convex quadratic that is added to J. A stream keeps one in place of the rows that it has seen."""

    def evaluate(self, theta: Floats) -> tuple[float, Floats]: ...
    def product(self, v: Floats) -> Floats: ...
    def diagonal(self) -> Floats: ...
    def matrix(self, columns: Integers) -> Floats: ...


@dataclass(frozen=True)
class Objective:
    """J(θ) = Σ weight·loss / total_weight + l2/2·‖W‖² + l1·‖W‖₁, where W is θ without the intercept."""

    rows: Rows
    survey: Survey
    total_weight: float
    l2: float
    l1: float
    #: Which rows of θ may move. The others stay at zero.
    free: Mask
    past: Quadratic | None = None
    #: What stands for the loss in `evaluate`, `hessian` and `hessian_root`. See `with_barrier`.
    blend: Blend = LOSS_ALONE

    @classmethod
    def of(
        cls, rows: Rows, *, fit_intercept: bool, sampled: bool = True, names: Array | None = None,
        centre: Floats | None = None, compress: bool = False,
    ) -> "Objective":  # fmt: skip
        """Survey the rows and make their unpenalised objective. An intercept does a constant column's job.

        With ``compress``, the objective may hold a centred copy of the rows, and then has no `uncentred` form.
        """
        if centre is None:
            centre = rows.typical_values() if fit_intercept else np.zeros(rows.n_features)
        if compress and (copy := compressed(rows, centre)):
            rows, found = copy, survey(copy, np.zeros_like(centre), sampled=sampled, names=names)
            found = found._replace(centre=np.append(centre, 0.0))
        else:
            found = survey(rows, centre[: rows.n_features], sampled=sampled, names=names)
        free = (found.mean_square != 0) | (found.mean != 0) | (not fit_intercept)
        free[-1] = fit_intercept
        return cls(rows, found, float(rows.class_totals.sum()), 0.0, 0.0, free)

    def penalised(self, reg_lambda: float, l1_ratio: float, names: Array | None = None) -> "Objective":
        """The same rows under this penalty."""
        # Any penalty leaves such a column no effect, but without one it needs a coefficient past 1e140.
        if not reg_lambda and (tiny := (self.survey.mean_square < 1e-280) & (self.survey.mean != 0)).any():
            raise ValueError(
                f"Column {column_label(int(tiny.argmax()), names)} of X has values so small that their squares "
                "underflow. Scale it up, for example with MaxAbsScaler."
            )
        strength = reg_lambda / self.total_weight
        return replace(self, l2=strength * (1 - l1_ratio), l1=strength * l1_ratio)

    def with_every_column(self) -> "Objective":
        """This objective with its constant columns free to move."""
        free = np.ones_like(self.free)
        free[-1] = self.free[-1]
        return replace(self, free=free)

    def with_barrier(self, strength: float, *, loss: float = 1.0) -> "Objective":
        """This objective with so much of its loss, plus ``strength`` times the mean barrier of its margins."""
        n_margins = self.rows.n_present * (self.rows.n_classes - 1)
        return replace(self, blend=Blend(loss, strength * self.total_weight / n_margins))

    def on_sample(self) -> "Objective":
        """An estimate of this objective from the survey's sample, or itself if there is none."""
        if self.survey.sample is None:
            return self
        return replace(self, rows=self.survey.sample, survey=self.survey._replace(sample=None))

    def uncentred(self) -> "Objective":
        """This objective on the columns as given."""
        found = self.survey
        return replace(
            self,
            survey=Survey(
                shift=self.rows.no_shift(),
                centre=np.zeros_like(found.centre),
                mean=found.mean + found.centre,
                mean_square=found.mean_square + found.centre * (2 * found.mean + found.centre),
                sample=None,
            ),
        )

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of θ."""
        return self.rows.n_features + 1, width_for(self.rows.n_classes)

    @cached_property
    def columns(self) -> Integers:
        """The columns whose coefficients may move."""
        return self.free[:-1].nonzero()[0]

    @cached_property
    def unknowns(self) -> Integers:
        """The rows of θ that a Hessian covers: `columns`, and then the intercept."""
        return np.concatenate([self.columns, [self.rows.n_features]])

    @cached_property
    def held(self) -> Integers:
        """The rows of θ that stay at zero."""
        return (~self.free).nonzero()[0]

    def centre(self, theta: Floats) -> Floats:
        """θ for the centred columns, from θ for the columns as given, with the same scores."""
        centred = theta * self.free[:, None]
        if self.free[-1]:
            centred[-1] += self.survey.centre @ theta
        return centred

    def uncentre(self, theta: Floats) -> Floats:
        """θ for the columns as given, or a stack of them."""
        raw = theta.copy()
        raw[..., -1, :] -= self.survey.centre @ theta
        if self.l1 and self.shape[1] > 1:
            # L1 coefficients do not sum to zero over the classes, but the intercepts still should.
            raw[..., -1, :] -= raw[..., -1, :].mean(axis=-1, keepdims=True)
        return raw

    def penalty(self, theta: Floats) -> float:
        """The L2 and L1 terms of J."""
        weights = theta[:-1]
        ridge = self.l2 / 2 * float(np.vdot(weights, weights)) if self.l2 else 0.0
        return ridge + self.l1 * float(np.abs(weights).sum()) if self.l1 else ridge

    def penalties(self, thetas: Floats) -> Floats:
        """`penalty` for each θ of a stack."""
        weights = np.abs(thetas[:, :-1]).reshape(len(thetas), -1)
        return np.asarray(np.vecdot(weights, self.l2 / 2 * weights + self.l1))

    def add_l2(self, gradient: Floats, theta: Floats) -> None:
        """Add the L2 term's gradient at θ, in place. ``gradient`` must be contiguous."""
        if self.l2:
            daxpy(theta.ravel(), gradient.ravel(), theta.size - theta.shape[1], self.l2)

    def pay(self, nanoseconds: float) -> None:
        """Announce work that is about to be done. An objective on a budget may refuse it."""

    def value(self, theta: Floats) -> float:
        """J on these rows."""
        total: float = self.rows.sum(Block.value, pad(theta), self.survey.shift)
        return total / self.total_weight + self.penalty(theta)

    def evaluate(self, theta: Floats) -> Point:
        """J and its gradient, in one pass."""
        total, sums = self.rows.sum(Block.evaluate, pad(theta), self.survey.shift)
        if self.blend.barrier:
            extra, extra_sums = self.rows.sum(barrier.evaluate, pad(theta), self.survey.shift)
            total = self.blend.loss * total + self.blend.barrier * extra
            sums = self.blend.loss * sums + self.blend.barrier * extra_sums
        loss, gradient = total / self.total_weight + self.penalty(theta), self._mean(sums)
        self.add_l2(gradient, theta)
        if self.past is not None:
            value, slope = self.past.evaluate(theta)
            loss, gradient = loss + value, gradient + slope
        if len(self.held):
            gradient[self.held] = 0.0
        return Point(theta, loss, gradient)

    def adopt(self, point: Point, other: "Objective") -> Point:
        """A point of an objective that differs only in its penalty, as a point of this one. It takes no pass."""
        gradient = point.gradient.copy()
        gradient[:-1] += (self.l2 - other.l2) * point.theta[:-1]
        loss = point.loss + self.penalty(point.theta) - other.penalty(point.theta)
        return Point(point.theta, loss, gradient)

    def subgradient(self, theta: Floats, gradient: Floats) -> Floats:
        """The smallest subgradient of J from the gradient of its smooth part, for one θ or a stack."""
        if not self.l1:
            return gradient
        result = gradient + self.l1 * np.sign(theta)
        result -= np.minimum(np.maximum(gradient, -self.l1), self.l1) * (theta == 0)
        result[..., -1, :] = gradient[..., -1, :]
        return result

    def gradient_norm(self, point: Point) -> float:
        """The Euclidean norm of the smallest subgradient, for the columns as given."""
        gradient = point.gradient + np.outer(self.survey.centre * self.free, point.gradient[-1])
        return float(np.linalg.norm(self.subgradient(point.theta, gradient)))

    def movement(self, theta: Floats, step: Floats, limit: float) -> float:
        """The most that the step moves a row's margin. Below ``limit``, the result may be only a bound."""
        return float(max(self.rows.sum(margins.movement, pad(theta), self.survey.shift, pad(step), limit)))

    def classifies_all(self, theta: Floats) -> bool:
        """Whether every row is on the right side of the boundary."""
        return bool(min(self.rows.sum(margins.least_margin, pad(theta), self.survey.shift)) > 0)

    def falls_forever(self, theta: Floats, direction: Floats) -> bool:
        """Whether the direction helps some rows and harms none, apart from those that θ already fits exactly."""
        found = self.rows.sum(margins.gains_and_harm, pad(theta), self.survey.shift, pad(direction))
        gain, harm = np.max(found, axis=0)
        # A Newton step raises separated margins by 1. A tenth of that is clearly more than rounding.
        return bool(gain > 0.1 and harm == 0)

    def _mean(self, sums: Floats) -> Floats:
        return unpad(sums[:-3], self.rows.n_classes) * (1 / self.total_weight)

    # The curvature below leaves out the penalty, which solvers add in the form that suits them.

    def hessian(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        """The Hessian over ``columns`` and the intercept, from a sample of about ``n_terms`` of its terms."""
        matrix = hessian.assemble(self.grams(theta, columns, n_terms, by_class=False), self.rows.n_classes)
        return matrix if self.past is None else matrix + self.past.matrix(columns)

    def grams(self, theta: Floats, columns: Integers, n_terms: float, *, by_class: bool) -> Floats:
        """The Hessian's block for each class, or its part for each pair of classes."""
        per_row = n_terms / self.rows.n_rows
        sums: Floats = self.rows.sum(
            hessian.grams, pad(theta), self.survey.shift, columns, per_row, self.blend, by_class
        )
        sums *= 1 / self.total_weight
        return sums

    def hessian_root(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        """A matrix R with RᵀR = `hessian`, for columns too nearly dependent to be squared."""
        per_row, n_classes = n_terms / self.rows.n_rows, self.rows.n_classes
        size = (len(columns) + 1) * self.shape[1]
        parts: list[Floats] = [np.zeros((1, size))]
        for pair, root in self.rows.sum(
            hessian.pair_roots, pad(theta), self.survey.shift, columns, per_row, self.blend
        ):
            low, high = hessian.pairs_of(n_classes)[:, pair]
            contrast = np.eye(n_classes)[high] - np.eye(n_classes)[low]
            parts.append(np.kron(root, contrast[-self.shape[1] :]))
            if sum(map(len, parts)) > 4 * size:
                parts = [hessian.merge_roots(parts)]
        return np.asarray(np.vstack(parts) / np.sqrt(self.total_weight))

    def linearise(self, theta: Floats) -> tuple[Floats, Floats, Operator]:
        """Within each class, the Hessian's row for the intercept and its diagonal. Then the product v ↦ H·v."""
        W, shift = pad(theta), self.survey.shift
        if theta[:-1].any() or self.past is not None:
            coupling, diagonal = map(self._mean, self.rows.sum(Block.moments, W, shift))
        else:
            # Every row has the same probabilities, so the survey has the sums already.
            p = expit(theta[-1]) if self.shape[1] == 1 else softmax(theta[-1])
            coupling, diagonal = (np.outer(sums, p * (1 - p)) for sums in (self.survey.mean, self.survey.mean_square))

        def product(v: Floats) -> Floats:
            result = self._mean(self.rows.sum(Block.hessian_product, W, shift, pad(v)))
            return result if self.past is None else result + self.past.product(v)

        return coupling, diagonal if self.past is None else diagonal + self.past.diagonal(), product
