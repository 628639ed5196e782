"""J, its gradient and its curvature. Nothing here knows how the rows are stored.

θ has shape (n_features + 1, 1) for two classes and (n_features + 1, n_classes) for more. Its last row is the
intercept of the *centred* columns: the score of x is (x − centre)·θ[:-1] + θ[-1]. Centring changes the
intercept alone, which is not penalised, so it does not move the optimum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from sklogreg._objective import barrier, hessian, margins
from sklogreg._objective.hessian import LOSS_ALONE, Blend
from sklogreg._objective.penalty import Penalty
from sklogreg._objective.survey import Survey, survey
from sklogreg._rows.block import width_for
from sklogreg._rows.checks import column_label
from sklogreg._rows.compression import compressed
from sklogreg._rows.source import Rows
from sklogreg._types import Array, Floats, Integers, Mask

Operator = Callable[[Floats], Floats]


class Point(NamedTuple):
    """θ, with J there and the gradient of all of J but its L1 term."""

    theta: Floats
    loss: float
    gradient: Floats


@dataclass(frozen=True)
class Objective:
    """J(θ) = Σ weight·loss / total_weight + the penalty."""

    rows: Rows
    survey: Survey
    total_weight: float
    penalty: Penalty
    #: Which rows of θ may move. The others stay at zero.
    free: Mask
    #: What stands for the loss in `evaluate`, `hessian` and `hessian_root`. See `with_barrier`.
    blend: Blend = LOSS_ALONE

    @classmethod
    def of(
        cls, rows: Rows, *, fit_intercept: bool, sampled: bool = True, names: Array | None = None,
        centre: Floats | None = None, compress: bool = False,
    ) -> Objective:  # fmt: skip
        """Survey the rows and make their unpenalised objective. An intercept does a constant column's job.

        With ``compress``, the objective may hold a centred copy of the rows, and then has no `uncentred` form.
        """
        if centre is None:
            centre = rows.typical_values() if fit_intercept else np.zeros(rows.n_features)
        if compress and (copy := compressed(rows, centre)):
            rows, found = copy, survey(copy, sampled=sampled, names=names)
            found = found._replace(centre=np.append(centre, 0.0))
        else:
            rows = rows.centred(centre[: rows.n_features])
            found = survey(rows, sampled=sampled, names=names)
        free = (found.mean_square != 0) | (found.mean != 0) | (not fit_intercept)
        free[-1] = fit_intercept
        return cls(rows, found, float(rows.class_totals.sum()), Penalty(), free)

    @classmethod
    def unsurveyed(cls, rows: Rows, penalty: Penalty, *, fit_intercept: bool) -> Objective:
        """The objective of the columns as given, with every one free. It can be evaluated, but knows no scales."""
        nothing, free = np.zeros(rows.n_features + 1), np.ones(rows.n_features + 1, bool)
        free[-1] = fit_intercept
        return cls(rows, Survey(nothing, nothing, nothing, None), float(rows.class_totals.sum()), penalty, free)

    def penalised(self, reg_lambda: float, l1_ratio: float, names: Array | None = None) -> Objective:
        """The same rows under this penalty."""
        # Any penalty leaves such a column no effect, but without one it needs a coefficient past 1e140.
        if not reg_lambda and (tiny := (self.survey.mean_square < 1e-280) & (self.survey.mean != 0)).any():
            raise ValueError(
                f"Column {column_label(int(tiny.argmax()), names)} of X has values so small that their squares "
                "underflow. Scale it up, for example with MaxAbsScaler."
            )
        return replace(self, penalty=Penalty.of(reg_lambda, l1_ratio, self.total_weight))

    def with_barrier(self, strength: float, *, loss: float = 1.0) -> Objective:
        """This objective with so much of its loss, plus ``strength`` times the mean barrier of its margins."""
        n_margins = self.rows.n_present * (self.rows.n_classes - 1)
        return replace(self, blend=Blend(loss, strength * self.total_weight / n_margins))

    def on_sample(self) -> Objective:
        """An estimate of this objective from the survey's sample, or itself if there is none."""
        if self.survey.sample is None:
            return self
        return replace(self, rows=self.survey.sample, survey=self.survey._replace(sample=None))

    def uncentred(self) -> Objective:
        """This objective on the columns as given."""
        found = self.survey
        return replace(
            self,
            rows=self.rows.centred(np.zeros(self.rows.n_features)),
            survey=Survey(
                centre=np.zeros_like(found.centre),
                mean=found.mean + found.centre,
                mean_square=found.mean_square + found.centre * (2 * found.mean + found.centre),
                sample=None,
            ),
        )

    @property
    def unpenalised(self) -> bool:
        """Whether nothing but the loss holds θ back, so that J may have no minimum."""
        return not self.penalty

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
        if self.penalty.l1 and self.shape[1] > 1:
            # L1 coefficients do not sum to zero over the classes, but the intercepts still should.
            raw[..., -1, :] -= raw[..., -1, :].mean(axis=-1, keepdims=True)
        return raw

    def pay(self, nanoseconds: float) -> None:
        """Announce work that is about to be done. An objective on a budget may refuse it."""

    def value(self, theta: Floats) -> float:
        """J on these rows."""
        return float(self.rows.sum(lambda block: block.loss(theta))) / self.total_weight + self.penalty.value(theta)

    def evaluate(self, theta: Floats) -> Point:
        """J and its gradient, in one pass."""
        total, sums = self.rows.sum(lambda block: block.loss_and_gradient(theta))
        if self.blend.barrier:
            extra, extra_sums = self.rows.sum(barrier.evaluate, theta)
            total = self.blend.loss * total + self.blend.barrier * extra
            sums = self.blend.loss * sums + self.blend.barrier * extra_sums
        loss, gradient = float(total) / self.total_weight + self.penalty.value(theta), self._mean(sums)
        self.penalty.add_gradient(theta, gradient)
        if len(self.held):
            gradient[self.held] = 0.0
        return Point(theta, loss, gradient)

    def evaluate_path(self, thetas: Floats, *, with_gradients: bool) -> tuple[Floats, Floats | None]:
        """J for each θ of a stack, all at once, and on request the loss's gradients. The rows must be small."""
        if with_gradients:
            totals, sums = self.rows.sum(lambda block: block.loss_and_gradient(thetas))
        else:
            totals, sums = self.rows.sum(lambda block: block.loss(thetas)), None
        return totals / self.total_weight + self.penalty.values(thetas), None if sums is None else self._mean(sums)

    def adopt(self, point: Point, other: Objective) -> Point:
        """A point of an objective that differs only in its penalty, as a point of this one. It takes no pass."""
        theta, new, old = point.theta, self.penalty, other.penalty
        loss = point.loss + new.value(theta) - old.value(theta)
        return Point(theta, loss, point.gradient + (new.gradient(theta) - old.gradient(theta)))

    def gradient_norm(self, point: Point) -> float:
        """The Euclidean norm of the smallest subgradient, for the columns as given."""
        gradient = point.gradient + np.outer(self.survey.centre * self.free, point.gradient[-1])
        return float(np.linalg.norm(self.penalty.subgradient(point.theta, gradient)))

    def movement(self, theta: Floats, step: Floats, limit: float) -> float:
        """The most that the step moves a row's margin. Below ``limit``, the result may be only a bound."""
        return float(max(self.rows.sum(margins.movement, theta, step, limit)))

    def _mean(self, sums: Floats) -> Floats:
        return np.multiply(sums, 1 / self.total_weight, order="C")

    # The curvature below leaves out the penalty, which solvers add in the form that suits them.

    def hessian(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        """The Hessian over ``columns`` and the intercept, from a sample of about ``n_terms`` of its terms."""
        sums = self.rows.sum(hessian.pair_sums, theta, columns, n_terms / self.rows.n_rows, self.blend)
        sums *= 1 / self.total_weight
        return hessian.assemble(sums, self.rows.n_classes)

    def hessian_root(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        """A matrix R with RᵀR = `hessian`, for columns too nearly dependent to be squared."""
        per_row, n_classes = n_terms / self.rows.n_rows, self.rows.n_classes
        size = (len(columns) + 1) * self.shape[1]
        parts: list[Floats] = [np.zeros((1, size))]
        for pair, root in self.rows.sum(hessian.pair_roots, theta, columns, per_row, self.blend):
            low, high = hessian.pairs_of(n_classes)[:, pair]
            contrast = np.eye(n_classes)[high] - np.eye(n_classes)[low]
            parts.append(np.kron(root, contrast[-self.shape[1] :]))
            if sum(map(len, parts)) > 4 * size:
                parts = [hessian.merge_roots(parts)]
        return np.asarray(np.vstack(parts) / np.sqrt(self.total_weight))

    def linearise(self, theta: Floats) -> tuple[Floats, Floats, Operator]:
        """Within each class, the Hessian's row for the intercept and its diagonal. Then the product v ↦ H·v."""
        theta = theta.view()  # Blocks keep their probabilities for this very array, and for no later one.
        if theta[:-1].any():
            coupling, diagonal = map(self._mean, self.rows.sum(hessian.moments, theta))
        else:
            # Every row has the same probabilities, so the survey has the sums already. That spares two passes.
            p = expit(theta[-1]) if self.shape[1] == 1 else softmax(theta[-1])
            coupling, diagonal = (np.outer(sums, p * (1 - p)) for sums in (self.survey.mean, self.survey.mean_square))

        def product(v: Floats) -> Floats:
            return self._mean(self.rows.sum(lambda block: block.hessian_product(theta, v)))

        return coupling, diagonal, product
