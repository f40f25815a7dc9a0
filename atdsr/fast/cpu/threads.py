"""Compiled code on PyTorch's OpenMP threads, with no turn at Python's lock for any of them.

Those threads spin for milliseconds after each operation, so other threads would fight them for the cores.
"""

import ctypes
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from atdsr.fast.cpu.vectors import intrinsic

# The address of OpenMP's entry point, or zero where PyTorch does not link to one.
OPENMP = ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value or 0


@intrinsic
def on_each_thread(_: Any, openmp: Any, threads: Any, function: Any, state: Any) -> Any:
    """`function(state)` on that many threads, or on this one if `openmp` is zero. It must raise nothing."""
    compiled = function.dispatcher.get_compile_result(types.void(state))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        context.add_linking_libs([compiled.library])
        shared = cgutils.alloca_once_value(builder, values[3])
        task = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [shared.type]), "task")
        task.linkage, inner = "internal", ir.IRBuilder(task.append_basic_block())
        context.call_internal_no_propagate(
            inner, compiled.fndesc, compiled.signature, [inner.load(task.args[0])]
        )
        inner.ret_void()
        word = ir.IntType(32)
        entry = ir.FunctionType(ir.VoidType(), [task.type, shared.type, word, word])
        with builder.if_else(cgutils.is_not_null(builder, values[0])) as (together, alone):
            with together:
                builder.call(
                    builder.inttoptr(values[0], entry.as_pointer()), [task, shared, values[1], word(0)]
                )
            with alone:
                builder.call(task, [shared])

    return types.void(types.intp, types.int32, function, state), lower


@intrinsic
def take_number(_: Any, counter: Any) -> Any:
    """The array's one number, which then goes up. No two threads get the same."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), lower
