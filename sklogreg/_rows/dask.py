"""Rows in Dask blocks. Workers run the passes, and only their sums come back."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate

import dask
import numpy as np

from sklogreg._rows.block import Block
from sklogreg._rows.source import Rows, is_small, make_block
from sklogreg._rows.threads import add
from sklogreg._types import Floats, Integers, Matrix

#: Results are added in groups of this size on the workers, so that no one place receives them all.
_FAN_IN = 16
#: Nanoseconds to schedule a pass, and each block in it. They make a better Hessian worth more than another pass.
_PASS_COST, _TASK_COST = 2e7, 2e6


class _Pass:
    """A call to make on every block. Dask does not look inside such an object, and so leaves the arguments alone."""

    def __init__(
        self, rows: Rows, function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        self.n_classes, self.centre = rows.n_classes, rows.centre
        self.function, self.args, self.options = function, args, options

    def run(self, X: Matrix, labels: tuple[Integers, Floats]) -> Any:
        small = is_small(X.shape[0], X.shape[1], X.size, self.n_classes)
        block = make_block(X, *labels, self.n_classes, self.centre, (0, X.shape[0]), small=small)
        with np.errstate(all="ignore"):
            return self.function(block, *self.args, **self.options)


def _add_all(*results: Any) -> Any:
    # A task may run twice, so it must not add into its input.
    return functools.reduce(add, results[1:], copy.deepcopy(results[0]))


class DaskRows(Rows):
    """Delayed matrices, each with a delayed pair of its class numbers and weights.

    X is read anew in each pass, unless the user has persisted it. No task keeps any state, so one that is lost
    with its worker can simply run again.
    """

    def __init__(
        self, matrices: Sequence[Any], labels: Sequence[Any], shape: tuple[int, int], n_values: int, sparse: bool,
        class_totals: Floats, typical: Floats,
    ) -> None:  # fmt: skip
        super().__init__(shape, n_values, sparse, class_totals)
        self.cost += _PASS_COST + _TASK_COST * len(matrices)
        self._matrices, self._labels, self._typical = matrices, labels, typical

    def sum[**P, Result](
        self, function: Callable[Concatenate[Block, P], Result], *args: P.args, **options: P.kwargs
    ) -> Result:
        # One node holds θ, so the graph carries it once.
        call, run = dask.delayed(_Pass(self, function, args, options), traverse=False), dask.delayed(_Pass.run)
        results = [run(call, X, labels) for X, labels in zip(self._matrices, self._labels, strict=True)]
        while len(results) > 1:
            results = [dask.delayed(_add_all)(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
        total: Result = results[0].compute(optimize_graph=False)
        return total

    def typical_values(self) -> Floats:
        return self._typical
