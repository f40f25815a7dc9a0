"""Agreement between the processes of a run. Everything here works in a single process too."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from basicsr.utils.dist_util import get_dist_info
from torch import Tensor, nn
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from atdsr.errors import AtdsrError

T = TypeVar("T")


def uses_gpu(num_gpu: int | str) -> bool:
    return num_gpu != 0 and torch.cuda.is_available()


def rank() -> int:
    return get_dist_info()[0]


def world_size() -> int:
    return get_dist_info()[1]


def on_main(job: Callable[[], T]) -> T:
    """Run `job` on rank 0. Every rank waits for it, and gets its result or its AtdsrError."""
    if world_size() == 1:
        return job()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome[0] = job()
        except AtdsrError as error:
            outcome[0] = error
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], AtdsrError):
        raise outcome[0]
    return outcome[0]


def wait_for_all() -> None:
    gather(None)


def gather(value: T) -> list[T]:
    """Every rank's `value`, on every rank."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def sum_over_ranks(values: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(values)
    return values


def average_gradients(weights: Sequence[Tensor]) -> None:
    """For weights that DistributedDataParallel does not look after."""
    gradients = [weight.grad for weight in weights if weight.grad is not None] if world_size() > 1 else []
    if gradients:
        means = sum_over_ranks(torch.cat([gradient.flatten() for gradient in gradients])) / world_size()
        for gradient, mean in zip(gradients, means.split([part.numel() for part in gradients]), strict=True):
            gradient.copy_(mean.view(gradient.shape))


def share_weights(net: nn.Module) -> None:
    if world_size() > 1:
        for tensor in net.state_dict().values():
            dist.broadcast(tensor, 0)


def share_buffers(net: nn.Module) -> None:
    """Give every rank rank 0's running statistics, which are the ones that get saved."""
    if world_size() > 1:
        for buffer in running_statistics(net):
            dist.broadcast(buffer, 0)


def running_statistics(net: nn.Module) -> list[Tensor]:
    """The saved buffers, if training can change them. Integers alone are tables, such as position indices."""
    saved = net.state_dict().keys()
    buffers = [buffer for name, buffer in net.named_buffers() if name in saved]
    return buffers if any(buffer.is_floating_point() for buffer in buffers) else []


def data_parallel(net: nn.Module, *, find_unused_parameters: bool) -> DistributedDataParallel:
    wrapped = DistributedDataParallel(
        net, find_unused_parameters=find_unused_parameters, gradient_as_bucket_view=True
    )
    # Otherwise the tables would be sent before every step. The argument's name depends on PyTorch's version.
    wrapped.broadcast_buffers = bool(running_statistics(net))
    if world_size() > 2 and dist.get_backend() == "gloo":
        wrapped.register_comm_hook(None, _mean_in_rank_order)
    return wrapped


def _mean_in_rank_order(_: None, bucket: dist.GradBucket) -> Future[Tensor]:
    # A ring all-reduce adds in an order that depends on a value's place in its bucket, and DDP rearranges
    # the buckets after a process's first step. A resumed run would then round differently.
    gradients = bucket.buffer()
    parts = [gradients.new_empty(gradients.shape) for _ in range(world_size())]
    gathering: Any = dist.all_gather(parts, gradients, async_op=True)

    def mean(gathered: Future) -> Tensor:
        gathered.wait()  # raises if a rank has died
        return gradients.copy_(sum(parts[1:], parts[0])).div_(len(parts))

    return gathering.get_future().then(mean)
