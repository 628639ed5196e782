"""Short vectors of float64 for kernels, which LLVM maps to the SIMD registers of any processor.

LLVM's own vectoriser handles a row of ten or twenty columns mostly in its scalar remainder loop. With these,
the last few columns are one masked load. Lanes support ``+``, ``-`` and ``*`` with each other and with floats.

An index is a pair in memory order, slowest axis first, or one number that counts from the array's start.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: Inside a kernel, a value of `LanesType`.
type Lanes = Any
#: What an intrinsic gives for the types of its arguments: its signature, and the function that writes its code.
type Typed = tuple[Signature, Callable[..., ir.Value | None]]

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):
    """numba's type for ``width`` float64 values held in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"lanes{width}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(_DOUBLE, kind.width))


_FOUR = LanesType(4)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _broadcast(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, _INT32(0))
    return _shuffle(builder, vector, vector, [0] * width)


def _first(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """A mask that is true in the first ``count`` of four lanes."""
    positions = ir.Constant(ir.VectorType(_INT64, 4), [0, 1, 2, 3])
    return builder.icmp_signed("<", positions, _broadcast(builder, count, 4))


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, *index: ir.Value
) -> ir.Value:
    """The address of an element. Indices go from the slowest axis in memory to the fastest."""
    view = context.make_array(kind)(context, builder, array)
    offset = index[-1]
    if len(index) == 2:
        length = builder.extract_value(view.shape, 0 if kind.layout == "F" else 1)
        offset = builder.add(builder.mul(index[0], length), offset)
    return builder.gep(view.data, [offset])


def _load(builder: ir.IRBuilder, address: ir.Value, width: int, count: ir.Value = None) -> ir.Value:
    vector = ir.VectorType(address.type.pointee, width)
    address = builder.bitcast(address, vector.as_pointer())
    single = isinstance(vector.element, ir.FloatType)
    if count is None:
        value = builder.load(address, align=4)
    else:
        mask = _first(builder, count)
        kind = ir.FunctionType(vector, [address.type, _INT32, mask.type, vector])
        name = f"llvm.masked.load.v4f{32 if single else 64}.p0"
        masked = cgutils.get_or_insert_function(builder.module, kind, name)
        value = builder.call(masked, [address, _INT32(4), mask, ir.Constant(vector, None)])
    return builder.fpext(value, ir.VectorType(_DOUBLE, width)) if single else value


def _load_up_to(builder: ir.IRBuilder, address: ir.Value, count: ir.Value) -> ir.Value:
    """Load four values, or ``count`` and then zeros. Some processors emulate masks, so only tails use one."""
    result = cgutils.alloca_once(builder, ir.VectorType(_DOUBLE, 4))
    with builder.if_else(builder.icmp_signed(">=", count, _INT64(4))) as (whole, tail):
        with whole:
            builder.store(_load(builder, address, 4), result)
        with tail:
            builder.store(_load(builder, address, 4, count), result)
    return builder.load(result)


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: next((x for x in (left, right) if isinstance(x, LanesType)), None)

    @lower_builtin(operation, LanesType, LanesType)
    @lower_builtin(operation, LanesType, types.float64)
    @lower_builtin(operation, types.float64, LanesType)
    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        left, right = (_broadcast(builder, value, signature.return_type.width) for value in args)
        return getattr(builder, instruction)(left, right, flags=["contract"])


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


@intrinsic(prefer_literal=True)
def zeros(typing: Context, width: types.Type) -> Typed:
    """``width`` lanes of zero. The width is a constant."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return ir.Constant(ir.VectorType(_DOUBLE, width.literal_value), None)

    return LanesType(width.literal_value)(width), generate


def _indices(index: types.Type) -> types.Type:
    return types.UniTuple(types.intp, 2) if isinstance(index, types.BaseTuple) else types.intp


def _element(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    """The address of ``args[0][args[1]]``."""
    pair = isinstance(signature.args[1], types.BaseTuple)
    index = cgutils.unpack_tuple(builder, args[1]) if pair else [args[1]]
    return _address(context, builder, signature.args[0], args[0], *index)


@intrinsic
def load(typing: Context, array: types.Type, index: types.Type, like: types.Type) -> Typed:
    """As many values as ``like`` has lanes, from ``array[index]`` on."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return _load(builder, _element(context, builder, signature, args), like.width)

    return like(array, _indices(index), like), generate


@intrinsic
def load_up_to(typing: Context, array: types.Type, index: types.Type, count: types.Type) -> Typed:
    """Four lanes from ``array[index]`` on. Those past the first ``count`` are zero, and are not read."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return _load_up_to(builder, _element(context, builder, signature, args), args[2])

    return _FOUR(array, _indices(index), types.intp), generate


@intrinsic
def load_lines(
    typing: Context,
    X: types.Type,
    lines: types.Type,
    position: types.Type,
    count: types.Type,
    shift: types.Type,
    square: types.Type,
) -> Typed:
    """`load_up_to` at one position in several lines of X, less each column's shift, and squared on request."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        values = []
        for line in cgutils.unpack_tuple(builder, args[1]):
            if X.layout == "F":
                centre = _broadcast(builder, builder.load(_address(context, builder, shift, args[4], line)), 4)
            else:
                centre = _load(builder, _address(context, builder, shift, args[4], args[2]), 4)
            value = _load_up_to(builder, _address(context, builder, X, args[0], line, args[2]), args[3])
            values.append(builder.fsub(value, centre))
        # A branch that is marked as rare costs the other passes nothing, where selecting each square would slow them.
        result = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
        with builder.if_then(args[5], likely=False):
            builder.store(cgutils.pack_array(builder, [builder.fmul(value, value) for value in values]), result)
        return builder.load(result)

    indices = types.UniTuple(types.intp, len(lines))
    return types.UniTuple(_FOUR, len(lines))(X, indices, types.intp, types.intp, shift, types.boolean), generate


@intrinsic
def peek(typing: Context, array: types.Type, index: types.Type) -> Typed:
    """``array[index]`` as float64, with no test for a negative index."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        value = builder.load(_element(context, builder, signature, args))
        return context.cast(builder, value, array.dtype, types.float64)

    return types.float64(array, _indices(index)), generate


@intrinsic
def peek_index(typing: Context, array: types.Type, index: types.Type) -> Typed:
    """`peek` for an array of integers, of any width."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return context.cast(builder, builder.load(_element(context, builder, signature, args)), array.dtype, types.intp)

    return types.intp(array, _indices(index)), generate


@intrinsic
def poke(typing: Context, array: types.Type, index: types.Type, value: types.Type) -> Typed:
    """``array[index] = value``, with no test for a negative index."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        value = context.cast(builder, args[2], types.float64, array.dtype)
        builder.store(value, _element(context, builder, signature, args))

    return types.void(array, _indices(index), types.float64), generate


@intrinsic
def store(typing: Context, array: types.Type, index: types.Type, value: types.Type) -> Typed:
    """Write the lanes of ``value`` from ``array[index]`` on."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        address = builder.bitcast(_element(context, builder, signature, args), args[2].type.as_pointer())
        builder.store(args[2], address, align=8)

    return types.void(array, _indices(index), value), generate


@intrinsic
def prefetch(typing: Context, array: types.Type, index: types.Type) -> Typed:
    """Start bringing ``array[index]`` into the cache. An index past the end does no harm."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        address = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, _indices(index)), generate


@intrinsic
def total(typing: Context, lanes: types.Type) -> Typed:
    """The sum of four lanes."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        half = builder.fadd(*(_shuffle(builder, args[0], args[0], order) for order in ([0, 1], [2, 3])))
        return builder.fadd(*(builder.extract_element(half, _INT32(i)) for i in (0, 1)))

    return types.float64(_FOUR), generate


@intrinsic
def totals(typing: Context, a: types.Type, b: types.Type, c: types.Type, d: types.Type, count: types.Type) -> Typed:
    """The sums of ``a``, ``b``, ``c`` and ``d`` as four lanes. Those past the first ``count`` are zero."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        def fold(left: ir.Value, right: ir.Value, *orders: list[int]) -> ir.Value:
            return builder.fadd(*(_shuffle(builder, left, right, order) for order in orders))

        halves = (fold(*args[i : i + 2], [0, 4, 2, 6], [1, 5, 3, 7]) for i in (0, 2))
        sums = fold(next(halves), next(halves), [0, 1, 4, 5], [2, 3, 6, 7])
        return builder.select(_first(builder, args[4]), sums, ir.Constant(sums.type, None))

    return _FOUR(a, b, c, d, types.intp), generate


@intrinsic
def to_bits(typing: Context, value: types.Type) -> Typed:
    """The 64 bits of a float, as an integer."""
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(args[0], _INT64)


@intrinsic
def from_bits(typing: Context, bits: types.Type) -> Typed:
    """The float with these 64 bits."""
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(args[0], _DOUBLE)


@intrinsic
def lesser(typing: Context, a: types.Type, b: types.Type) -> Typed:
    """``min`` of two integers. numba compiles the built-in anew for each use, which slows the first fit."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.select(builder.icmp_signed("<", *args), *args)

    return types.intp(types.intp, types.intp), generate


@intrinsic
def in_c_order(typing: Context, array: types.Type) -> Typed:
    """Whether the array's rows are contiguous, as a constant."""
    return types.boolean(array), lambda *_: ir.IntType(1)(array.layout == "C")


@intrinsic
def keep_small(typing: Context) -> Typed:
    """Tell LLVM not to unroll or vectorise the calling function's loops, which saves a quarter of the compile time.

    This suits loops that are short or use lanes already. It slows the products with sparse rows.
    """

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), generate
