"""Vector operations for kernels, where Numba's own vectoriser gives up.

They emit portable LLVM vectors, which become whatever instructions the processor has. Loads and stores
are unchecked and need contiguous arrays.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
WORD = 64

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Lanes(types.Type):
    """Integers of one width, held in registers. One-bit lanes are the answers of a comparison."""

    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        super().__init__(name=f"Lanes{bits}x{count}")


def _vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _lanes_model(manager: Any, lanes: Lanes) -> Any:
    return extending.models.PrimitiveModel(manager, lanes, _vector(lanes.bits, lanes.count))


extending.register_model(Lanes)(_lanes_model)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _vector(array_type.dtype.bitwidth, count).as_pointer())


def _as_lanes(builder: Any, value: Any, like: Lanes) -> Any:
    """Lanes as they are; an integer copied to every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    element = (builder.trunc if value.type.width > like.bits else builder.sext)(value, ir.IntType(like.bits))
    first = builder.insert_element(_vector(like.bits, like.count)(None), element, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _vector(32, like.count)(None))


@intrinsic
def changes(_: Any, array: Any, index: Any) -> Any:
    """A word whose bit `k` says whether `array[index + k]` differs from the element after it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        here, after = (
            builder.load(_address(context, builder, array, values[0], at, WORD), align=1)
            for at in (values[1], builder.add(values[1], ir.IntType(64)(1)))
        )
        return builder.bitcast(builder.icmp_unsigned("!=", here, after), ir.IntType(WORD))

    return types.uint64(array, types.int64), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


def _loader(count: int) -> Callable[..., Any]:
    def typed(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, values[0], values[1], count), align=1)

        return Lanes(array.dtype.bitwidth, count)(array, types.int64), emit

    return intrinsic(typed)


load, load_word = _loader(LANES), _loader(WORD)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """One of LLVM's own functions of vectors."""
    lanes, kind = values[0].type, ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{lanes.count}i{lanes.element.width}")
    return builder.call(function, values)


@intrinsic
def smallest(_: Any, lanes: Any) -> Any:
    """Of the lanes, taken as unsigned."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(_call(builder, "vector.reduce.umin", ir.IntType(lanes.bits), *values), ir.IntType(64))

    return types.int64(lanes), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], LANES), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, lanes), emit


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        lanes = _vector(array.dtype.bitwidth, LANES)(None)
        for lane in map(ir.IntType(32), range(LANES)):
            element = builder.load(builder.gep(data, [builder.extract_element(values[1], lane)]))
            lanes = builder.insert_element(lanes, element, lane)
        return lanes

    return Lanes(array.dtype.bitwidth, LANES)(array, indices), emit


@intrinsic
def widen(_: Any, lanes: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sext(values[0], _vector(like.bits, like.count))

    return like(lanes, like), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(values[0], _as_lanes(builder, values[1], otherwise), values[2])

    return otherwise(mask, chosen, otherwise), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's answers as a word, with the first lane's in the lowest bit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(WORD))

    return types.uint64(mask), emit


def _lanewise(operation: Callable[[Any, Any, Any], Any], compares: bool = False) -> Callable[..., Any]:
    """An operation between lanes and either lanes or an integer."""

    def typed(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return operation(builder, values[0], _as_lanes(builder, values[1], first))

        return (Lanes(1, first.count) if compares else first)(first, second), emit

    return intrinsic(typed)


plus = _lanewise(lambda builder, a, b: builder.add(a, b))
times = _lanewise(lambda builder, a, b: builder.mul(a, b))
shift_right = _lanewise(lambda builder, a, b: builder.ashr(a, b))
minus = _lanewise(lambda builder, a, b: builder.sub(a, b))
maximum = _lanewise(lambda builder, a, b: _call(builder, "smax", a.type, a, b))
minimum = _lanewise(lambda builder, a, b: _call(builder, "smin", a.type, a, b))
unsigned_minimum = _lanewise(lambda builder, a, b: _call(builder, "umin", a.type, a, b))
capped_plus = _lanewise(lambda builder, a, b: _call(builder, "uadd.sat", a.type, a, b))
both = _lanewise(lambda builder, a, b: builder.and_(a, b))
either = _lanewise(lambda builder, a, b: builder.or_(a, b))
greater = _lanewise(lambda builder, a, b: builder.icmp_signed(">", a, b), compares=True)
at_least = _lanewise(lambda builder, a, b: builder.icmp_signed(">=", a, b), compares=True)
