"""How kernels are compiled and cached.

numba optimises a function again inside each of its callers. So that the first fit stays short, kernels call their long
loops directly, with no function in between.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from llvmlite import binding
from numba import config, types
from numba.extending import overload, register_jitable

type Function = Callable[..., Any]

# Only fused multiply-adds are allowed: reordering would undo the centring, and NaN must reach the result.
# Kernels never allocate, so they go without numba's reference counts, which cost more than a short row does.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
#: The kernels, and the plain modules whose constants they share.
#: Read on import, so that they are the sources of the running code even if the package is upgraded later.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("*/*.py")))


def inline[F: Function](function: F) -> F:
    """Make a function callable from kernels, into which it is inlined."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine[F: Function](function: F) -> F:
    """Make a function callable from kernels, as a real call. Long functions compile sooner this way."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def by_format(
    *, dense: Function, sparse: Function, dense_softmax: Function | None = None, sparse_softmax: Function | None = None,
    inlined: bool = True,
) -> Function:  # fmt: skip
    """Join versions of one function, to be chosen at compile time by the storage of its first argument.

    The softmax versions, if there are any, are for a second argument that has an axis of classes.
    """

    def generic(*args: object) -> None:
        raise TypeError("This function can only be called from a kernel.")

    def choose(X: types.Type, *args: types.Type) -> Function:
        binary, softmax = (dense, dense_softmax) if isinstance(X, types.Array) else (sparse, sparse_softmax)
        return softmax if softmax and args[0].ndim == 2 else binary

    overload(generic, jit_options={"forceinline": inlined, **_OPTIONS}, strict=False)(choose)
    return generic


def kernel[F: Function](*writes: str) -> Callable[[F], F]:
    """Compile a function on first use, to run without the GIL. It may write only to the arguments named.

    The types of the first two arguments must settle the types of all the others.
    """

    def decorate(function: F) -> F:
        variants: dict[tuple[Any, Any], Any] = {}

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            key = _variant(args[0]), _variant(args[1])
            compiled = variants.get(key)
            if compiled is None:
                with _collector_paused():
                    compiled = variants[key] = _compile(function, writes, args)
            return compiled(*args)

        return cast(F, call)

    return decorate


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """numba makes so many objects that collecting garbage would take a quarter of the time to load a cached kernel."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _variant(argument: Any) -> Any:
    if type(argument) is tuple:
        return argument[0].dtype, argument[1].dtype
    return argument.dtype, argument.ndim, argument.flags.c_contiguous


def _read_only(kind: Any) -> Any:
    """A read-only signature accepts writable arrays too, so one compilation serves both."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([_read_only(part) for part in kind])
    return kind.copy(readonly=True) if isinstance(kind, types.Array) else kind


@functools.cache
def _target() -> tuple[Any, ...]:
    """What the machine code depends on, beside the sources."""
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return numba.__version__, *processor, config.CPU_NAME, config.CPU_FEATURES, config.ENABLE_AVX


def _compile(function: Function, writes: tuple[str, ...], args: tuple[Any, ...]) -> Any:
    if config.DISABLE_JIT:
        raise RuntimeError(
            "sklogreg's kernels cannot run uncompiled. Unset the environment variable NUMBA_DISABLE_JIT."
        )
    signature = tuple(
        numba.typeof(value) if name in writes else _read_only(numba.typeof(value))
        for name, value in zip(inspect.signature(function).parameters, args, strict=True)
    )
    # numba's cache watches only a function's own file, and two processes that add different code to one entry can
    # swap it. So each signature, for each state of this package and each processor, gets an entry of its own.
    digest = hashlib.sha256(_SOURCES + repr((signature, _target())).encode()).hexdigest()[:16]
    variant = FunctionType(function.__code__, function.__globals__, function.__name__)
    variant.__qualname__ = f"{function.__name__}_{digest}"
    jit = functools.partial(numba.njit, nogil=True, **_OPTIONS)
    # A damaged entry can raise almost anything. An error in the kernel itself is raised again by the last attempt.
    with contextlib.suppress(Exception):
        return jit(signature, cache=True)(variant)
    with contextlib.suppress(Exception):
        jit(cache=True)(variant).recompile()  # With no signature compiled, this only empties the entry.
        return jit(signature, cache=True)(variant)
    return jit(signature)(variant)  # The disk is full, or no folder is writable.
