"""Clocks, memory and the table's rows."""

import time
import tracemalloc
import warnings
from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits


@dataclass
class Row:
    case: str
    seconds: float
    peer: str
    peer_seconds: float
    gap: float | None = None
    peer_gap: float | None = None
    memory: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _quickest(call):
    """The best of up to 15 runs in about 40 ms, or the time of one slow run."""
    time.sleep(0.05)  # Let the other side's idle threads stop spinning.
    times = [timed(call)[0]]
    while len(times) < 15 and sum(times) < 0.04:
        times.append(timed(call)[0])
    return min(times)


def _on_one_thread(call):
    with threadpool_limits(1):
        return _quickest(call)


def best_times(ours, peers=(), rounds=4):
    """The best time of each of our calls, and then of each peer's, with one thread or with all.

    The sides take turns, so that a slow spell of the machine falls on both. A call drops out once it has used 1.5 s.
    """
    clocks = [partial(_quickest, call) for call in [*ours, *peers]] + [partial(_on_one_thread, call) for call in peers]
    times = [[] for _ in clocks]
    for _ in range(rounds):
        for clock, found in zip(clocks, times, strict=True):
            if sum(found) < 1.5:
                found.append(clock())
    best = [min(found) for found in times]
    shared, alone = best[len(ours) : len(ours) + len(peers)], best[len(ours) + len(peers) :]
    return [*best[: len(ours)], *map(min, shared, alone, strict=True)]


def race(case, ours, peers, rounds=4):
    """Our call against the fastest of the named peers' calls."""
    ours()
    seconds, *theirs = best_times([ours], list(peers.values()), rounds)
    return Row(case, seconds, *min(zip(peers, theirs, strict=True), key=lambda pair: pair[1]))


def peak_memory(call):
    """The most memory, in MB, that a call holds at once. Kernels allocate through NumPy, so all is traced."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def each(function, group, *more):
    """A run of `function` for each case, under a name that `-k` can pick."""
    return {" ".join([*map(str, more), case.name]): partial(function, case, *more) for case in group}


def quietly(call, *args, **options):
    with warnings.catch_warnings(action="ignore"):  # Short runs and narrow grids warn, on both sides.
        return call(*args, **options)
