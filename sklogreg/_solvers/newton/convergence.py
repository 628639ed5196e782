"""The test of convergence, for every Newton-type method and every penalty.

A Newton step estimates the gap from a quadratic model of J. The estimate is believed only if that model holds all the
way to the minimum. So its Hessian must have been made nearby, must have seen every direction that moves a row, and
the step must leave each row's curvature almost as it is.
"""

import math
from enum import Enum

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Point
from sklogreg._solvers.newton.method import FLAT_STEPS, SAFETY, NewtonMethod, Step
from sklogreg._solvers.newton.renewal import HessianMatrix
from sklogreg._solvers.protocol import Reason, Verdict
from sklogreg._solvers.separation import partial_separation, saturated_separation
from sklogreg._types import Floats

#: A Newton step that moves no margin by more than this changes no row's curvature by more than 10%. One huge value, or
#: separated classes, keep the margins moving by 1.
SETTLED = 0.1
#: A Hessian made before the margins moved by more than this could hide that they are still creeping.
_OLDEST_HESSIAN = 2.0
#: Changes of J below this share of it are rounding.
_ROUNDING = 1e-13


class Finding(Enum):
    """What an estimate of the gap is worth."""

    FAR = "the minimum is still some way off"
    OUTDATED = "the Hessian must be renewed before it can be believed"
    CREEPING = "J hardly falls, but some margins still move"
    CONFIRMED = "the gap is as small as required"


def zeroes_any(theta: Floats, step: Floats) -> bool:
    """Whether the step sets some coefficient to zero, which is worth one more iteration however little J gains."""
    return bool(((theta + step == 0) & (step != 0)).any())


class ConvergenceTest:
    """Follows one method's run, and says when it is over."""

    def __init__(self, method: NewtonMethod) -> None:
        self._method, self._objective, self._curvature = method, method.objective, method.curvature
        self.finding = Finding.FAR
        #: How many steps in a row have left J flat, and how many have been creeping.
        self._n_flat = self._n_creeping = 0

    def examine(self, point: Point, step: Step) -> Verdict | None:
        """Update ``finding`` for a proposed step. Return a verdict if the step need not be taken."""
        if self.finding is not Finding.CONFIRMED:
            found = self._find(point, step)
            if isinstance(found, Verdict):
                return found
            self.finding, self._n_creeping = found, self._n_creeping + 1 if found is Finding.CREEPING else 0
        if self._n_creeping > self._method.most_creeping and self._objective.unpenalised:
            return Verdict(Reason.SEPARATION)
        if self.finding is not Finding.CONFIRMED:
            return None
        close = step.gap <= SAFETY * self._method.accuracy.wanted * point.loss
        done = close and not (self._objective.penalty.l1 and zeroes_any(point.theta, step.direction))
        return Verdict(Reason.OPTIMUM) if done or self._n_flat >= FLAT_STEPS else None

    def accepts(self, old: Point, new: Point) -> bool:
        """Whether a step counts as progress. It does not if too many before it gained no more than rounding."""
        if self._n_flat >= self._method.most_flat and not self.past_saturation:
            self._n_flat = 0
            return False
        flat = old.loss - new.loss <= _ROUNDING * new.loss and not self.past_saturation
        self._n_flat = self._n_flat + 1 if flat else 0
        return True

    @property
    def past_saturation(self) -> bool:
        """Whether the steps are crossing the loss's exponential tail, where they are short and leave J flat."""
        return self.finding is Finding.CREEPING and not self._objective.penalty.l1

    def at_standstill(self) -> Verdict | None:
        """The verdict, if there is one, when the method can go no further as it is."""
        if self.finding is Finding.CONFIRMED:
            return Verdict(Reason.OPTIMUM)
        creeping = self.finding is Finding.CREEPING and self._objective.unpenalised
        return Verdict(Reason.SEPARATION) if creeping else None

    def _find(self, point: Point, step: Step) -> Finding | Verdict:
        hessian, allowed = step.hessian, self._method.allowed_gap(point)
        near = step.sound_gap <= allowed
        if hessian is not None:
            if hessian.misses(point.gradient) and self._curvature.improve():
                return Finding.OUTDATED
            if not near:
                return Finding.FAR
            if doubt := self._doubt(hessian, point, step.sound_gap, allowed):
                return doubt
        rows = self._objective if hessian is None else hessian.source
        if step.probe is None or rows.movement(point.theta, step.probe, SETTLED) <= SETTLED:
            return Finding.CONFIRMED if near else Finding.FAR
        # The rows that creep have too little curvature to be sampled.
        if hessian and (self._curvature.improve(costs.Level.EXACT) or hessian.point.theta is not point.theta):
            return Finding.OUTDATED
        return partial_separation(self._objective, point.theta, step.probe) or Finding.CREEPING

    def _doubt(self, hessian: HessianMatrix, point: Point, gap: float, allowed: float) -> Finding | Verdict | None:
        """Why this Hessian's estimate of the gap may be too low, or None if it is not."""
        if hessian.point.theta is not point.theta:
            # When margins move by δ, no curvature shrinks by more than e^δ.
            room = min(math.log(allowed / gap), _OLDEST_HESSIAN) if gap > 0 else _OLDEST_HESSIAN
            moved = hessian.source.movement(point.theta, hessian.point.theta - point.theta, room)
            if moved > room:
                # Another step or two make more room, and cost less than an expensive Hessian.
                return Finding.FAR if moved <= _OLDEST_HESSIAN and self._curvature.expensive else Finding.OUTDATED
        # A direction with no curvature must be one that moves no row, in the sample or out of it.
        flat = hessian.null_direction()
        if flat is not None and self._objective.movement(point.theta, flat, np.inf) > 1e-3:
            if self._curvature.improve(costs.Level.EXACT):
                return Finding.OUTDATED
            if self._objective.unpenalised:
                return saturated_separation(self._objective, flat)
        return None
