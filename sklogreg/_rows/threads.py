"""The thread pool, and how many of its threads a call may use."""

import contextlib
import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController


class _Limits:
    """The limits on this process's threads, and the hold that running fits have on BLAS."""

    def __init__(self) -> None:
        self.cores: int = joblib.cpu_count()
        libraries = ThreadpoolController()
        self.blas, self.openmp = (libraries.select(user_api=api).lib_controllers for api in ("blas", "openmp"))
        self._no_library = libraries.select(user_api=[])
        self.lock = threading.Lock()
        #: A token for each fit that holds BLAS to one thread.
        self.holders: set[object] = set()
        #: What was allowed before the first of them: our own threads, and each BLAS library's.
        self.allowed = 1
        self._before: dict[Any, int] = {}
        #: The libraries that have shown a separate limit for each thread, as MKL's can be.
        self._per_thread: set[Any] = set()

    def count(self) -> int:
        return max(1, min([self.cores, *(library.get_num_threads() or 1 for library in self.blas + self.openmp)]))

    def _set(self, counts: dict[Any, int]) -> None:
        # threadpoolctl ignores every other thread's limits until the one that set a limit leaves a `limit` block.
        with self._no_library.limit():
            for library, count in counts.items():
                library.set_num_threads(count)

    def hold(self, token: object) -> None:
        counts = {library: library.get_num_threads() or 1 for library in self.blas}
        if self.holders:
            self._per_thread.update(library for library in self.blas if counts[library] > 1)
        else:
            self.allowed, self._before, self._per_thread = self.count(), counts, set()
        self.holders.add(token)
        self._set(dict.fromkeys(self.blas, 1))

    def release(self, tokens: set[object]) -> None:
        if tokens & self.holders:
            self.holders -= tokens
            self._set({library: self._before[library] for library in (self._per_thread if self.holders else self.blas)})


_limits: _Limits | None = None
_creating = threading.Lock()


def _process_limits() -> _Limits:
    global _limits
    with _creating:
        _limits = _limits or _Limits()
    return _limits


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_process_limits().cores, thread_name_prefix="sklogreg")


def _before_fork() -> None:
    """End the pool's threads, since Python warns of a fork beside any. The next large pass starts new ones."""
    if _pool.cache_info().currsize:
        _pool().shutdown()
        _pool.cache_clear()


def _after_fork() -> None:
    """Start afresh in the child, where the parent's other threads and their fits no longer exist."""
    global _limits, _creating
    if _limits:
        _limits.release(set(_limits.holders))
    _limits, _creating = None, threading.Lock()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def thread_count() -> int:
    """The least that the cores, ``OMP_NUM_THREADS``, ``threadpool_limits`` and joblib's workers allow."""
    limits = _process_limits()
    return limits.allowed if limits.holders else limits.count()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle threads would take the cores from ours, and their number changes its rounding.

    The limit is usually the whole process's, so the first fit to arrive sets it and the last to leave restores it.
    """
    limits, token = _process_limits(), object()
    try:
        with limits.lock:
            limits.hold(token)
        yield
    finally:
        with limits.lock:
            limits.release({token})


def add(left: Any, right: Any) -> Any:
    """The sum of two results, each a number, an array, a list to join, or a tuple of those. May reuse ``left``."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right, strict=True))
    left += right
    return left


def parallel_sum[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Result:
    """Add up ``function(item)``, always in the items' order, so that the thread count changes no bit."""
    n_helpers = min(len(items), thread_count()) - 1 if len(items) > 1 else 0
    if n_helpers == 0:
        total = function(items[0])
        for item in items[1:]:
            total = add(total, function(item))
        return total

    tickets, lock = itertools.count(), threading.Lock()
    waiting: dict[int, Result] = {}
    added, abandoned = 0, False

    def work() -> None:
        nonlocal total, added
        while not abandoned and (ticket := next(tickets)) < len(items):
            result = function(items[ticket])
            with lock:
                waiting[ticket] = result
                while added in waiting:
                    total = add(total, waiting.pop(added)) if added else waiting.pop(added)
                    added += 1

    helpers = []
    try:
        # The pool refuses work once the main script has ended, or during a fork. The caller then does it all.
        with contextlib.suppress(RuntimeError):
            for _ in range(n_helpers):
                # Helpers run in a copy of the caller's context, which holds NumPy's floating-point error settings.
                helpers.append(_pool().submit(contextvars.copy_context().run, work))
        work()
        for helper in helpers:
            # A helper that has not started, because another fit has the pool, is no longer needed.
            if not helper.cancel():
                helper.result()
    finally:
        abandoned = True
    return total
