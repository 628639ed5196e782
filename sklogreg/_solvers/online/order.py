"""Whether a stream's rows are sorted by class. One pass cannot learn from those, since it keeps no rows."""

import math
from typing import TypedDict

#: Chunks are pooled into windows of at least this many rows, so that the test is the same for any size of chunk.
_WINDOW = 50
#: The rows count as sorted once a row's window tells this share of its class's entropy, and this many nats more.
_SHARE, _EVIDENCE = 0.4, 10.0


class Mixing(TypedDict):
    """The number of rows of each class, in the stream and in its open window, and a summary of the closed windows."""

    counts: list[int]
    window: list[int]
    n_windows: int
    entropy: float


def _entropy(counts: list[int]) -> float:
    """The nats needed to tell each row's class."""
    total = sum(counts)
    return sum(count * math.log(total / count) for count in counts if count)


def _added(first: list[int], second: list[int]) -> list[int]:
    return [a + b for a, b in zip(first, second, strict=True)]


def with_chunk(old: Mixing | None, counts: list[int]) -> Mixing:
    """The record after a chunk with so many rows of each class."""
    if old is None:
        return Mixing(counts=counts, window=counts, n_windows=0, entropy=0.0)
    totals = _added(old["counts"], counts)
    if sum(old["window"]) < _WINDOW:
        return {**old, "counts": totals, "window": _added(old["window"], counts)}
    entropy = old["entropy"] + _entropy(old["window"])
    return Mixing(counts=totals, window=counts, n_windows=old["n_windows"] + 1, entropy=entropy)


def is_sorted(mixing: Mixing) -> bool:
    """A G-test of class against window, which asks for a large effect as well as for a clear one."""
    total = _entropy(mixing["counts"])
    told = total - mixing["entropy"] - _entropy(mixing["window"])
    # By chance a window tells about half a nat for each class but one, and less for a class that most windows lack.
    windows = 0.6 * mixing["n_windows"]
    chance = sum(count * math.log1p(windows / count) for count in sorted(mixing["counts"])[:-1] if count)
    return told - chance > _SHARE * (total - chance) + _EVIDENCE
