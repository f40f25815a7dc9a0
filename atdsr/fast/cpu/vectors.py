"""A vector of floats for Numba, whose own vectoriser does not keep a tile of sums in registers.

Vectors take +, -, * and /, with numbers on either side.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

# Two registers of an x86 processor, or four of an Arm one.
LANES = 32 if "+avx512f" in codegen.get_host_cpu_features() else 16

# What compiled code handles has no Python class.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any
# An intrinsic is called without its first parameter.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


_vector, _pointer = _VectorType(f"Vector{LANES}"), types.CPointer(types.float32)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's lowering for `build(builder, *vectors)`, with numbers spread over all lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        operands = zip(values, signature.args, strict=True)
        return build(
            builder, *(value if kind == _vector else spread(value, kind) for value, kind in operands)
        )

    return lower


def _define_operator(functions: list[Any], instruction: str) -> None:
    # `contract` fuses a product with a sum, and permits nothing else: NaN and infinity keep their meaning.
    lower = _lanewise(lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"]))
    for function in functions:
        type_callable(function)(lambda _: lambda left, right: _vector if _vector in (left, right) else None)
        for kinds in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
            lower_builtin(function, *kinds)(lower)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub, operator.isub], "fsub")
_define_operator([operator.mul, operator.imul], "fmul")
_define_operator([operator.truediv], "fdiv")


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """`number` in every lane."""
    return _vector(number), _lanewise(lambda _, vector: vector)


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def build(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _vector(left, right, then, otherwise), _lanewise(build)


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        return builder.bitcast(
            builder.and_(builder.bitcast(vector, _INTEGERS), _INTEGERS(2**31 - 1)), _FLOATS
        )

    return _vector(vector), _lanewise(build)


@intrinsic
def root(_: Any, vector: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), [vector]
        )

    return _vector(vector), _lanewise(build)


@intrinsic
def low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(vector, _INTEGERS), _INTEGERS(23)), _FLOATS)

    return _vector(vector), _lanewise(build)


@intrinsic
def at(_: Any, memory: Any, offset: Any) -> Any:
    """The address `offset` floats into an array, or past another address."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = (
            values[0] if memory == _pointer else context.make_array(memory)(context, builder, values[0]).data
        )
        return builder.gep(start, [values[1]])

    return (_pointer(memory, types.intp), lower) if memory.dtype == types.float32 else None


@intrinsic
def load(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], _FLOATS.as_pointer()), align=4)

    return _vector(_pointer), lower


@intrinsic
def store(_: Any, address: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.bitcast(values[0], _FLOATS.as_pointer()), align=4)

    return types.void(_pointer, _vector), lower


@intrinsic
def copy_lanes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy the first `count` floats of a vector. The rest is neither read nor written."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = (builder.bitcast(address, _FLOATS.as_pointer()) for address in values[:2])
        word = ir.IntType(32)
        first = builder.insert_element(_INTEGERS(None), builder.trunc(values[2], word), word(0))
        limit = builder.shuffle_vector(first, first, _INTEGERS(None))
        mask = builder.icmp_signed("<", _INTEGERS(list(range(LANES))), limit)

        def masked(action: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            name = f"llvm.masked.{action}.v{LANES}f32.p0"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

        vector = masked("load", _FLOATS, source, word(4), mask, _FLOATS(None))
        masked("store", ir.VoidType(), vector, target, word(4), mask)

    return types.void(_pointer, _pointer, types.intp), lower


@intrinsic
def transpose_square(_: Any, targets: Any, target_offset: Any, sources: Any, source_offset: Any) -> Any:
    """Write the columns of eight rows of eight as rows. Where targets coincide, the first one wins."""
    row = ir.VectorType(ir.FloatType(), 8)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def addresses(starts: Any, offset: Any) -> list[Any]:
            moved = (builder.gep(start, [offset]) for start in cgutils.unpack_tuple(builder, starts))
            return [builder.bitcast(address, row.as_pointer()) for address in moved]

        def shuffled(one: Any, other: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), 8)(order))

        rows = [builder.load(address, align=4) for address in addresses(*values[2:])]
        # Each round is one x86 instruction for each row.
        for orders in (
            ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
            ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
            ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
        ):
            rows = [shuffled(rows[one], rows[one + 1], order) for order in orders for one in (0, 2, 4, 6)]
        targets = addresses(*values[:2])
        for column, place in reversed(list(enumerate((0, 2, 1, 3, 4, 6, 5, 7)))):
            builder.store(rows[place], targets[column], align=4)

    return types.void(targets, types.intp, sources, types.intp), lower


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start bringing a cache line in. Any address is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [values[0].type, word, word, word])
        # For reading, into the second level, as data.
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [values[0], word(0), word(2), word(1)])

    return types.void(_pointer), lower


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        reduction = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32"
        )
        return builder.call(reduction, [ir.FloatType()(0), vector], fastmath=["reassoc"])

    return types.float32(_vector), _lanewise(build)
