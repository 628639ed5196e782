"""The little that differs between the supported releases of scikit-learn."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import sklearn

F = TypeVar("F", bound=Callable[..., Any])

_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

if _RELEASE >= (1, 9):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Callbacks arrived in scikit-learn 1.9."""

    def with_callbacks(method: F) -> F:
        return method


#: The ``stacklevel`` at which a warning from a method under `with_callbacks` points at its caller.
CALLER = 3 if _RELEASE >= (1, 9) else 2

__all__ = ["CALLER", "CallbackSupportMixin", "callback_context", "penalty_parameters", "with_callbacks"]


def callback_context(estimator: Any, max_iter: int) -> Any:
    """The context of a fit's callbacks, or None if it has none: a context for each iteration is not free."""
    if not getattr(estimator, "_skl_callbacks", None):
        return None
    return estimator._init_callback_context(max_subtasks=max_iter)


def penalty_parameters(reg_lambda: float, l1_ratio: float) -> dict[str, Any]:
    """How to ask `LogisticRegression` for this penalty."""
    if _RELEASE >= (1, 8):
        return {"C": 1 / reg_lambda, "l1_ratio": l1_ratio} if reg_lambda else {"C": math.inf}
    if not reg_lambda:
        return {"penalty": None}
    return {"C": 1 / reg_lambda} | ({"penalty": "elasticnet", "l1_ratio": l1_ratio} if l1_ratio else {})
