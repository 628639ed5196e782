"""Clocks, memory and the table's rows."""

import time
import tracemalloc
from dataclasses import dataclass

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


def best_time(call, runs=5):
    """The best of several runs: up to ten times as many for quick calls, and fewer for slow ones."""
    time.sleep(0.05)  # Let the other side's idle threads stop spinning.
    times = []
    while not times or (len(times) < runs and sum(times) < 1.5) or (len(times) < 10 * runs and sum(times) < 0.1):
        times.append(timed(call)[0])
    return min(times)


def best_peer_time(call, runs=5):
    """A peer's best time, with one thread or with all."""
    with threadpool_limits(1):
        alone = best_time(call, runs)
    return min(alone, best_time(call, runs))


def race(case, ours, peer, theirs, runs=5):
    ours()
    return Row(case, best_time(ours, runs), peer, best_peer_time(theirs, runs))


def peak_memory(call):
    """The most memory, in MB, that a call holds at once. Kernels allocate through NumPy, so all is traced."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
