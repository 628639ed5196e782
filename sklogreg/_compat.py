"""The little that differs between the supported releases of scikit-learn."""

import math
from typing import Any
from uuid import UUID

import scipy.sparse as sp
import sklearn
from sklearn.utils.metadata_routing import process_routing

RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

if RELEASE >= (1, 10):
    from sklearn.utils.metadata_routing import AutoRequestMixin
else:

    class AutoRequestMixin:  # type: ignore[no-redef]
        """Before scikit-learn 1.10, no estimator requests ``sample_weight`` by default."""


__all__ = [
    "RELEASE",
    "AutoRequestMixin",
    "callback_context",
    "callback_metadata",
    "default_solver",
    "enclosing_search",
    "penalty_parameters",
    "preferred_csr",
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

    Searches and pipelines lend each estimator their callback context for the length of its fit.
    """
    context = getattr(estimator, "_parent_callback_ctx", None)
    while context is not None:
        if "candidate-split-evaluation" in (context.task_name, context.source_task_name):
            search: UUID = context.root_uuid
            return search
        context = context.parent
    return None


def preferred_csr(values: Any) -> Any:
    """The values as a CSR array or matrix, whichever ``sparse_interface`` names."""
    return (sp.csr_array if sklearn.get_config()["sparse_interface"] == "sparray" else sp.csr_matrix)(values)


def penalty_parameters(reg_lambda: float, l1_ratio: float = 0.0) -> dict[str, Any]:
    """How to ask `LogisticRegression` for this penalty."""
    if RELEASE >= (1, 10):
        return {"alpha": reg_lambda, "l1_ratio": l1_ratio}
    return {"C": 1 / reg_lambda, "l1_ratio": l1_ratio} if reg_lambda else {"C": math.inf}


def default_solver(reg_lambda: float, l1_ratio: float) -> str:
    """The solver that `LogisticRegression` picks for this penalty, or before 1.10 the one that can take it."""
    if RELEASE >= (1, 10):
        return "auto"
    return "saga" if reg_lambda and l1_ratio else "lbfgs"
