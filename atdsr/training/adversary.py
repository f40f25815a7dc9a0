"""The discriminator's side of a GAN, as BasicSR's SRGAN and Real-ESRGAN models play it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from atdsr.options.training import TrainOptions
from atdsr.training.objective import Term
from atdsr.training.optimizers import build_optimizers

Autocast = Callable[[], torch.autocast]


class Adversary:
    def __init__(self, net_d: nn.Module, options: TrainOptions) -> None:
        assert options.optim_d is not None and options.gan_opt is not None
        self.net, self.options = net_d.train(), options
        self.trainable = [weight for weight in net_d.parameters() if weight.requires_grad]
        self.term = Term("gan_opt", options.gan_opt).to(self.trainable[0].device)
        self.optimizers = build_optimizers(net_d, options.optim_d)

    def lets_generator_learn(self, step: int) -> bool:
        return step > self.options.net_d_init_iters and step % self.options.net_d_iters == 0

    def generator_loss(self, output: Tensor, autocast: Autocast) -> Tensor:
        """Its gradient reaches `output`, and not the discriminator's weights."""
        for weight in self.trainable:
            weight.requires_grad_(False)
        loss = self.term.loss(self._judge(output, autocast), True, is_disc=False)
        for weight in self.trainable:
            weight.requires_grad_(True)
        return loss

    def own_loss(self, image: Tensor, autocast: Autocast, *, is_real: bool) -> dict[str, Tensor]:
        verdict = self._judge(self.term.truth(image) if is_real else image.detach(), autocast)
        kind = "real" if is_real else "fake"
        mean = {f"out_d_{kind}": verdict.detach().mean()} if isinstance(verdict, Tensor) else {}
        return {f"l_d_{kind}": self.term.loss(verdict, is_real, is_disc=True), **mean}

    def _judge(self, image: Tensor, autocast: Autocast) -> Any:
        with autocast():
            return _in_float32(self.net(image))


def _in_float32(verdict: Any) -> Any:
    """A multi-scale discriminator gives lists of maps."""
    return verdict.float() if isinstance(verdict, Tensor) else [_in_float32(part) for part in verdict]
