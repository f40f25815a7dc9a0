"""The networks written the slow, literal way: the tests' oracle and the benchmarks' baseline.

They share no arithmetic with the package, only its configuration and the names of its weights.
"""

from tests.reference import akdt, atd
from tests.reference.weights import Weights

FORWARDS = {"ATD": atd.super_resolve, "ATDUNet": atd.u_net, "AKDT": akdt.denoise}


def forward(net, image):
    """What `net` should give for `image`, computed from its parameters so that gradients reach them."""
    return FORWARDS[net.config.type](Weights.of(net), net.config, image)
