"""The little that differs between the supported releases of scikit-learn."""

import math
from collections.abc import Callable
from typing import Any, TypeVar
from uuid import UUID

import scipy.sparse as sp
import sklearn
from sklearn.utils.metadata_routing import process_routing

F = TypeVar("F", bound=Callable[..., Any])

RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

if RELEASE >= (1, 9):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Callbacks arrived in scikit-learn 1.9."""

    def with_callbacks(method: F) -> F:
        return method


if RELEASE >= (1, 10):
    from sklearn.utils.metadata_routing import AutoRequestMixin
else:

    class AutoRequestMixin:  # type: ignore[no-redef]
        """Before scikit-learn 1.10, no estimator requests ``sample_weight`` by default."""


#: The ``stacklevel`` at which a warning from a method under `with_callbacks` points at its caller.
CALLER = 3 if RELEASE >= (1, 9) else 2

__all__ = [
    "CALLER",
    "RELEASE",
    "AutoRequestMixin",
    "CallbackSupportMixin",
    "callback_context",
    "callback_metadata",
    "default_solver",
    "enclosing_search",
    "penalty_parameters",
    "preferred_csr",
    "with_callbacks",
]


def _has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def callback_context(estimator: Any, max_iter: int) -> Any:
    """The context of a fit's callbacks, or None if it has none: a context for each iteration is not free."""
    if not _has_callbacks(estimator):
        return None
    return estimator._init_callback_context(max_subtasks=max_iter)


def callback_metadata(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """The metadata for the callbacks at the beginning of each task, and at its end.

    ``params`` holds the extra keyword arguments of ``fit``. Any that no callback has requested is a `TypeError`.
    """
    if not params and not _has_callbacks(estimator):
        return None, None
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if RELEASE >= (1, 10) and sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", **weights, **params)["callback"]
        return routed["on_fit_task_begin"], routed["on_fit_task_end"]
    if params:
        raise TypeError(
            f"{type(estimator).__name__}.fit() got an unexpected keyword argument {next(iter(params))!r}. Metadata "
            "for callbacks needs scikit-learn 1.10 or later, and set_config(enable_metadata_routing=True)."
        )
    return weights or None, weights or None


def enclosing_search(estimator: object) -> UUID | None:
    """The identity of the search in whose folds the estimator is being fitted. None for a lone fit or a refit.

    From 1.9, searches and pipelines lend each estimator their callback context for the length of its fit.
    """
    context = getattr(estimator, "_parent_callback_ctx", None)
    while context is not None:
        if "candidate-split-evaluation" in (context.task_name, context.source_task_name):
            search: UUID = context.root_uuid
            return search
        context = context.parent
    return None


def preferred_csr(values: Any) -> Any:
    """The values as a CSR array or matrix, whichever ``sparse_interface`` names. Older releases know only matrices."""
    return (sp.csr_array if sklearn.get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(values)


def penalty_parameters(reg_lambda: float, l1_ratio: float = 0.0) -> dict[str, Any]:
    """How to ask `LogisticRegression` for this penalty."""
    if RELEASE >= (1, 10):
        return {"alpha": reg_lambda, "l1_ratio": l1_ratio}
    if RELEASE >= (1, 8):
        return {"C": 1 / reg_lambda, "l1_ratio": l1_ratio} if reg_lambda else {"C": math.inf}
    if not reg_lambda:
        return {"penalty": None}
    return {"C": 1 / reg_lambda} | ({"penalty": "elasticnet", "l1_ratio": l1_ratio} if l1_ratio else {})


def default_solver(reg_lambda: float, l1_ratio: float) -> str:
    """The solver that `LogisticRegression` picks for this penalty, or before 1.10 the one that can take it."""
    if RELEASE >= (1, 10):
        return "auto"
    return "saga" if reg_lambda and l1_ratio else "lbfgs"
