"""The one loop that runs every method: it owns the stop rules, the history and the watchers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sklogreg._solvers.protocol import Iterate, Method, Reason, Verdict
from sklogreg._types import Floats

#: The reasons to stop that count as convergence.
_CONVERGED = frozenset({Reason.OPTIMUM, Reason.GAP, Reason.COST, Reason.GRAD, Reason.VALIDATION})


@dataclass
class History:
    """A run so far. In the end, ``last`` is what the model keeps."""

    first: Iterate
    last: Iterate
    #: The iterate with the lowest J, the start included, and whether the run will end by going back to it.
    lowest: Iterate
    keep_lowest: bool
    losses: list[float]
    path: list[Floats] | None
    verdict: Verdict = field(default=Verdict(Reason.MAX_ITER))
    #: Whether the run ended at a J that is not finite. That iteration is not recorded.
    overflowed: bool = False

    @property
    def n_iter(self) -> int:
        return len(self.losses) - 1

    @property
    def above_start(self) -> bool:
        """Whether J ended higher than it began, by more than rounding, with no going back to the lowest."""
        return not self.keep_lowest and self.losses[-1] > self.losses[0] * (1 + 1e-12)

    @property
    def rose(self) -> bool:
        """Whether J ended above its start, whichever iterate is kept."""
        return self.above_start or self.verdict.reason is Reason.DIVERGED

    @property
    def fell_short(self) -> bool:
        """Whether the run ended before its rule was met."""
        return self.verdict.reason in (Reason.MAX_ITER, Reason.STALLED, Reason.DIVERGED)

    @property
    def converged(self) -> bool:
        return self.verdict.reason in _CONVERGED and not self.above_start

    def amend(self, iterate: Iterate) -> None:
        """Let the last iteration end at this iterate instead."""
        self.last, self.losses[-1] = iterate, iterate.loss
        if self.path is not None:
            self.path[-1] = iterate.theta


#: Looks at the run after each iteration, and gives a reason to stop or None.
Rule = Callable[[History], Reason | None]


class Watcher(Protocol):
    """Follows a run from outside."""

    def begin(self, history: History) -> None: ...

    def end(self, history: History) -> bool:
        """Return True to stop the run."""


def cost_rule(tol: float) -> Rule:
    return lambda history: Reason.COST if abs(history.losses[-2] - history.losses[-1]) < tol else None


def gradient_rule(tol: float) -> Rule:
    return lambda history: Reason.GRAD if history.last.gradient_norm < tol else None


class ValidationRule:
    """Stop once the held-out loss has not improved by ``tol`` for ``patience`` iterations."""

    def __init__(self, held_out_loss: Callable[[Floats], float], tol: float, patience: int) -> None:
        self.held_out_loss, self.tol, self.patience = held_out_loss, tol, patience
        self.best: Iterate | None = None
        self.lowest, self.stale = math.inf, 0

    def __call__(self, history: History) -> Reason | None:
        loss = self.held_out_loss(history.last.theta)
        self.stale = 0 if loss < self.lowest - self.tol else self.stale + 1
        if loss < self.lowest:
            self.best, self.lowest = history.last, loss
        return Reason.VALIDATION if self.stale >= self.patience else None


def drive(
    method: Method, rule: Rule | None, max_iter: int, *, judges_itself: bool, keep_lowest: bool, keep_path: bool,
    watchers: Sequence[Watcher] = (),
) -> History:  # fmt: skip
    """Run a method until it, the rule, a watcher, an overflow or ``max_iter`` ends it."""
    first = next(method)
    history = History(first, first, first, keep_lowest, [first.loss], [first.theta] if keep_path else None)
    try:
        while len(history.losses) <= max_iter:
            iterate = next(method)
            if not math.isfinite(iterate.loss):
                history.verdict, history.overflowed = Verdict(Reason.DIVERGED), True
                break
            for watcher in watchers:
                watcher.begin(history)
            history.last = iterate
            if iterate.loss <= history.lowest.loss:
                history.lowest = iterate
            history.losses.append(iterate.loss)
            if history.path is not None:
                history.path.append(iterate.theta)
            reason = rule(history) if rule else None
            for watcher in watchers:
                reason = (reason or Reason.CALLBACK) if watcher.end(history) else reason
            if reason:
                history.verdict = Verdict(reason)
                break
        else:
            if judges_itself:
                next(method)  # The last iteration allowed may have been the last one needed.
    except StopIteration as end:
        history.verdict = end.value
    finally:
        method.close()
    if keep_lowest:
        history.last = history.lowest
    elif isinstance(rule, ValidationRule) and rule.best is not None and rule.best is not history.last:
        history.last = rule.best
        # What the method concluded is about its last iterate, and the held-out rows have chosen another.
        if history.verdict.reason in (Reason.OPTIMUM, Reason.SEPARATION, Reason.STALLED):
            history.verdict = Verdict(Reason.VALIDATION)
    return history
