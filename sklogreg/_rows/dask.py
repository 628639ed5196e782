"""Rows in Dask blocks. Workers run the kernels, and only their sums come back."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np

from sklogreg._rows.compiled.block import Block
from sklogreg._rows.source import Rows
from sklogreg._rows.threads import add
from sklogreg._types import Floats, Integers, Matrix

#: Results are added in groups of this size on the workers, so that no one place receives them all.
_FAN_IN = 16
#: Nanoseconds to schedule a pass, and each block in it. They make a better Hessian worth more than another pass.
_PASS_COST, _TASK_COST = 2e7, 2e6


def _apply(X: Matrix, labels: tuple[Integers, Floats], call: functools.partial[Any]) -> Any:
    with np.errstate(all="ignore"):
        return call(X, *labels)


def _on_block(function: Callable[..., Any], args: Any, n_classes: int, X: Matrix, y: Integers, weight: Floats) -> Any:
    return function(Block(X, y, weight, n_classes), *args)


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

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        # One node holds θ, so the graph carries it once.
        call = dask.delayed(functools.partial)(
            _on_block, function, dask.delayed([args], traverse=False)[0], self.n_classes
        )
        results = [
            dask.delayed(_apply)(X, labels, call) for X, labels in zip(self._matrices, self._labels, strict=True)
        ]
        while len(results) > 1:
            results = [dask.delayed(_add_all)(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
        return results[0].compute(optimize_graph=False)

    def typical_values(self) -> Floats:
        return self._typical
