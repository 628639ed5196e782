"""What the user asked a fit to do."""

from enum import StrEnum, auto
from typing import NamedTuple

from sklogreg._rows.source import Rows
from sklogreg._solvers.descent.fixed_rate import Pace, Schedule


class Stop(StrEnum):
    """The values of ``stop``."""

    AUTO = auto()
    ITER = auto()
    COST = auto()
    GRAD = auto()
    VALIDATION = auto()


DEFAULT_TOL = {Stop.AUTO: 1e-3, Stop.ITER: 0.0, Stop.COST: 1e-6, Stop.GRAD: 1e-4, Stop.VALIDATION: 1e-4}


class Job(NamedTuple):
    """The estimator's parameters, checked. None stands for "auto", or for a batch of all the rows."""

    alpha: float | None
    batch_size: int | None
    stop: Stop
    tol: float | None
    max_iter: int
    count_updates: bool
    schedule: Schedule
    shuffle: bool
    patience: int
    keep_path: bool

    @property
    def is_newton(self) -> bool:
        return self.alpha is None and self.batch_size is None

    @property
    def seeks_minimum(self) -> bool:
        """Whether this is a descent under ``stop="auto"``, which is measured against J* and keeps its lowest J."""
        return self.stop is Stop.AUTO and not self.is_newton

    @property
    def threshold(self) -> float:
        """The stop rule's ``tol``. Under "auto", the default method has its own."""
        return DEFAULT_TOL[self.stop] if self.tol is None else self.tol

    def batches_per_epoch(self, rows: Rows) -> int:
        return -(-rows.n_present // self.batch_size) if self.batch_size else 1

    def updates_per_iteration(self, rows: Rows) -> int:
        return 1 if self.count_updates else self.batches_per_epoch(rows)

    def pace(self) -> Pace:
        return Pace(self.alpha or 0.0, self.schedule, self.patience)
