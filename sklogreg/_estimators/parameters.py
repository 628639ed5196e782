"""What each parameter may be. scikit-learn's own machinery for this is private."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from sklogreg._solvers.descent.fixed_rate import Schedule
from sklogreg._solvers.job import Stop


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong value or a wrong type."""


class Allowed(NamedTuple):
    """A set of values, in words and as a test."""

    words: str
    test: Callable[[Any], bool]

    def __or__(self, other: Allowed) -> Allowed:
        return Allowed(f"{self.words} or {other.words}", lambda value: self.test(value) or other.test(value))

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.test(value):
            raise ParameterError(f"The {name!r} parameter of {owner} must be {self.words}. Got {value!r} instead.")


def number(words: str, test: Callable[[Any], bool], kind: type = Real) -> Allowed:
    quick = int if kind is Integral else float
    return Allowed(
        words,
        lambda value: (
            (type(value) is quick or (isinstance(value, kind) and not isinstance(value, bool))) and test(value)
        ),
    )


def integer(least: int) -> Allowed:
    return number(f"an integer of at least {least}", lambda value: value >= least, Integral)


def one_of(*options: str) -> Allowed:
    return Allowed(" or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options)


def instance(words: str, *kinds: type) -> Allowed:
    return Allowed(words, lambda value: isinstance(value, kinds))


def sequence(words: str, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(words, lambda value: isinstance(value, list | tuple | range | np.ndarray) and test(value))


NONE = Allowed("None", lambda value: value is None)
BOOLEAN = instance("True or False", bool, np.bool_)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
NON_NEGATIVE = number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
FRACTION = number("a number strictly between 0 and 1", lambda value: 0 < value < 1)

CLASSIFIER = {
    "alpha": one_of("auto") | Allowed("a finite learning rate above 0 (the penalty is reg_lambda)", POSITIVE.test),
    "reg_lambda": NON_NEGATIVE,
    "batch_size": NONE | integer(1),
    "stop": one_of(*map(str, Stop)),
    "tol": one_of("auto") | NON_NEGATIVE,
    "max_iter": integer(1),
    "iter_unit": one_of("epoch", "update"),
    "schedule": one_of(*map(str, Schedule)),
    "shuffle": BOOLEAN,
    "validation_fraction": FRACTION,
    "n_iter_no_change": integer(1),
    "l1_ratio": number("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "fit_intercept": BOOLEAN,
    "class_weight": NONE
    | one_of("balanced")
    | Allowed(
        "a dict of finite weights of at least 0",
        lambda value: isinstance(value, Mapping) and all(map(NON_NEGATIVE.test, value.values())),
    ),
    "warm_start": BOOLEAN,
    "keep_path": BOOLEAN,
    "random_state": NONE
    | integer(0)
    | instance("a NumPy RandomState or Generator", np.random.RandomState, np.random.Generator),
    "verbose": integer(0) | BOOLEAN,
}


def check_parameters(estimator: object, allowed: Mapping[str, Allowed]) -> None:
    """Raise `ParameterError` for the first parameter that is not allowed."""
    owner = type(estimator).__name__
    for name, values in allowed.items():
        values.check(name, getattr(estimator, name), owner)
