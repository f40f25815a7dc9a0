"""Record what the plain networks compute, for tests/archs/test_conformance.py to hold them to.

    python -m scripts.make_conformance_cases

Run it only for a new case, or when a network is meant to compute something else.
"""

import torch
from safetensors.torch import save_file

from atdsr import networks
from tests.archs.networks import ALL, OWN_CASES, by_formula, wave

if __name__ == "__main__":
    outputs = {}
    for name, network_g in ALL.items():
        net = by_formula(networks.build_plain(network_g))
        with torch.no_grad():
            outputs[name] = net(wave((1, net.config.in_channels, 9, 11), 1) / 2 + 0.5).float()
    save_file(outputs, OWN_CASES)
