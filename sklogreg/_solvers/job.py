"""What the user asked a fit to do."""

from typing import Any, NamedTuple

from sklogreg._rows.source import Rows
from sklogreg._solvers.descent.fixed_rate import Pace

DEFAULT_TOL = {"auto": 1e-3, "iter": 0.0, "cost": 1e-6, "grad": 1e-4, "validation": 1e-4}


class Job(NamedTuple):
    """The estimator's parameters, checked. None stands for "auto", or for a batch of all the rows."""

    alpha: float | None
    batch_size: int | None
    stop: str
    tol: float | None
    max_iter: int
    count_updates: bool
    schedule: str
    shuffle: bool
    patience: int
    keep_path: bool

    @property
    def is_newton(self) -> bool:
        return self.alpha is None and self.batch_size is None

    @property
    def seeks_minimum(self) -> bool:
        """Whether this is a descent under ``stop="auto"``, which is measured against J* and keeps its lowest J."""
        return self.stop == "auto" and not self.is_newton

    @property
    def threshold(self) -> float:
        """The stop rule's ``tol``. Under "auto", the default method has its own."""
        return DEFAULT_TOL[self.stop] if self.tol is None else self.tol

    def batches_per_epoch(self, rows: Rows) -> int:
        return -(-rows.n_present // self.batch_size) if self.batch_size else 1

    def updates_per_iteration(self, rows: Rows) -> int:
        return 1 if self.count_updates else self.batches_per_epoch(rows)

    @property
    def descent_name(self) -> str:
        """The ``solver_`` of a job that is not for the default method."""
        if self.alpha is None:
            return "svrg"
        return {None: "batch", 1: "stochastic"}.get(self.batch_size, "mini-batch")

    def pace(self, **progress: Any) -> Pace:
        return Pace(self.alpha or 0.0, self.schedule, self.patience, **progress)
