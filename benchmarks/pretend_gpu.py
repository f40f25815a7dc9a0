"""Counting what a GPU would be asked to do, on tensors that have shapes and no memory.

PyTorch runs no backward pass on fake CUDA tensors unless the machine has a GPU. So these are fake CPU tensors
that claim to be on one, and CUDA's choices that differ are made here: which operations autocast widens to
float32, and which fused attention and norm run.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

# Of those that the networks use. The list is in PyTorch's documentation of `torch.amp`.
_WIDENED = {"exp", "layer_norm", "norm", "normalize", "pow", "rsqrt", "square", "linalg_vector_norm"}
_WIDENED_RESULT = {"softmax", "sum"}
_NO_LAUNCH = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}
_NO_LAUNCH |= {"device", "lift_fresh", "resize_", "promote_types"}
# These read nothing of their first argument, and the next ones only as much of it as they return.
_FILLS = {
    "copy_",
    "index_copy_",
    "fill_",
    "zero_",
    "zeros_like",
    "ones_like",
    "new_zeros",
    "new_ones",
    "new_full",
}
_LOOKUPS = {"index_select", "gather", "embedding", "index"}
_SYNCHRONISES = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}


@dataclass
class Costs:
    """By operation. Each counts as one launch, which reads its arguments and writes its results once."""

    launches: Counter[str] = field(default_factory=Counter)
    moved_bytes: Counter[str] = field(default_factory=Counter)
    synchronisations: int = 0  # values read by the host, or copied from it
    peak_bytes: int = 0


def _size(tensor: Tensor) -> int:
    """A broadcast axis is read once."""
    count = 1
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else min(size, 1)
    return count * tensor.element_size()


class Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.costs, self._held, self._seen = Costs(), 0, weakref.WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        read, written = ([x for x in tree_leaves(own) if isinstance(x, Tensor)] for own in (args, result))
        self.costs.synchronisations += name in _SYNCHRONISES
        if func.is_view or name == "device":
            return result
        self._seen.update(tensor.untyped_storage() for tensor in read)
        for storage in (tensor.untyped_storage() for tensor in written):
            if storage not in self._seen:
                self._seen.add(storage)
                self._hold(storage.nbytes())
                weakref.finalize(storage, self._hold, -storage.nbytes())
        if name not in _NO_LAUNCH:
            read = read[1:] + written * (name in _LOOKUPS) if name in _FILLS | _LOOKUPS else read
            self.costs.launches[name] += 1
            self.costs.moved_bytes[name] += sum(map(_size, read + written))
        return result

    def count_kernel(self, kernel: Any, _: Any, *arguments: Any, **settings: Any) -> None:
        """In place of a Triton launch. Of each map it moves the rows that its table lists."""
        pixels, members = len(arguments[0]), arguments[5].numel()
        sizes = (
            _size(x) * min(members, pixels) // pixels if x.shape[:1] == (pixels,) else _size(x)
            for x in arguments
            if isinstance(x, Tensor)
        )
        self.costs.launches[kernel.__name__] += 1
        self.costs.moved_bytes[kernel.__name__] += sum(sizes)

    def _hold(self, size: int) -> None:
        self._held += size
        self.costs.peak_bytes = max(self.costs.peak_bytes, self._held)


def _fused_attention(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None = None, **named: Any
) -> Tensor:
    if torch.is_autocast_enabled(q.device.type):
        q, k, v, attn_mask = tree_map_only(Tensor, Tensor.bfloat16, (q, k, v, attn_mask))
    assert q.shape[-1] % 8 == v.shape[-1] % 8 == 0, "CUDA would store every score"
    if attn_mask is None and q.element_size() == 2 and q.shape[-1] == v.shape[-1]:
        return aten._scaled_dot_product_flash_attention(q, k, v, **named)[0]
    mask = None if attn_mask is None else attn_mask.expand(*q.shape[:3], k.shape[2])
    return aten._scaled_dot_product_efficient_attention(q, k, v, mask, torch.is_grad_enabled(), **named)[0]


class _FusedRMSNorm(torch.autograd.Function):
    """Costs what CUDA's `_fused_rms_norm` does. A CPU has no such kernel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0]


class AsCuda(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func is F.scaled_dot_product_attention:
            return _fused_attention(*args, **kwargs)
        if name == "rms_norm":
            return _FusedRMSNorm.apply(args[0])
        if torch.is_autocast_enabled("cpu") and args and getattr(args[0], "dtype", None) == torch.bfloat16:
            if name in _WIDENED:
                args = (args[0].float(), *args[1:])
            elif name in _WIDENED_RESULT:
                kwargs = {"dtype": torch.float32} | kwargs
        return func(*args, **kwargs)


@contextmanager
def pretending() -> Iterator[None]:
    """Tensors that are made within are fake, and take the GPU's way through our code."""
    with (
        FakeTensorMode(allow_non_fake_inputs=True),
        mock.patch.object(FakeTensor, "is_cuda", True),
        mock.patch.object(FakeTensor, "is_cpu", False),
        AsCuda(),
    ):
        yield
