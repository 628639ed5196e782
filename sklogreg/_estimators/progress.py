"""Following a fit from outside: printed progress, the closing report and scikit-learn's callbacks."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from sklogreg._solvers.driver import History
from sklogreg._types import Floats

#: More entries of θ would not fit the line.
_MOST_SHOWN = 8


def describe(model: Any, *, with_unit: bool = False) -> str:
    """A fitted run in a few words: its kind of descent, α, λ and stop rule."""
    solver = model.solver_
    model = model.chosen_model() if hasattr(model, "chosen_model") else model
    kind = solver + (f" of {model.batch_size}" if solver in ("mini-batch", "svrg") else "")
    alpha, tol = (value if isinstance(value, str) else f"{value:g}" for value in (model.alpha, model.tol))
    rule = model.stop if model.stop == "iter" or tol == "auto" else f"{model.stop} < {tol}"
    return f"{kind}, α={alpha}, λ={model.reg_lambda:g}, stop={rule}" + f", in {model.iter_unit}s" * with_unit


def report(model: Any) -> str:
    """The course's one-line report. θ starts with the intercept."""
    theta = np.column_stack([model.intercept_, model.coef_]).ravel()
    shown = ", ".join(f"{value:.6g}" for value in theta[:_MOST_SHOWN]) + (", …" if len(theta) > _MOST_SHOWN else "")
    return (
        f"{describe(model)}: θ=[{shown}], {model.n_iter_[0]} {model.iter_unit}s, "
        f"J={model.loss_:.8g}, {model.fit_time_:.3g} s"
    )


def say(line: str) -> None:
    """Print a line. A stream that has no Greek, such as a Windows pipe, gets escapes and not an error."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)


class Printer:
    """Prints J once a second, or after every iteration."""

    def __init__(self, unit: str, every_iteration: bool) -> None:
        self.unit, self.interval = unit, 0.0 if every_iteration else 1.0
        self.started = self.printed = time.perf_counter()

    def begin(self, history: History) -> None:
        """Nothing is known yet."""

    def end(self, history: History) -> bool:
        now = time.perf_counter()
        if now - self.printed >= self.interval:
            self.printed = now
            print(f"{self.unit} {history.n_iter}: J={history.last.loss:.8g}, {now - self.started:.1f} s", flush=True)
        return False


class Callbacks:
    """Tells scikit-learn's callbacks of the fit, and of each iteration as a task within it."""

    def __init__(
        self, context: Any, attributes: Callable[[Floats], dict[str, Any]], metadata: tuple[Any, Any], **arguments: Any
    ) -> None:
        self.context = self.task = context
        self.attributes, self.arguments = attributes, arguments
        self.begin_metadata, self.end_metadata = metadata
        context.call_on_fit_task_begin(**arguments, metadata=self.begin_metadata)

    def _at(self, history: History) -> dict[str, Any]:
        return self.arguments | {"reconstruction_attributes": lambda: self.attributes(history.last.theta)}

    def begin(self, history: History) -> None:
        self.task = self.context.subcontext(task_name="iteration")
        self.task.call_on_fit_task_begin(**self._at(history), metadata=self.begin_metadata)

    def end(self, history: History) -> bool:
        return bool(self.task.call_on_fit_task_end(**self._at(history), metadata=self.end_metadata))

    def finish(self, history: History) -> None:
        self.context.call_on_fit_task_end(**self._at(history), metadata=self.end_metadata)
