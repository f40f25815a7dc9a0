import torch
import torch.nn.functional as F


class Weights(dict):
    """Parameters as a tree: `weights["layers"]["0"]` holds everything under `layers.0.`."""

    @classmethod
    def of(cls, net):
        root = cls()
        for name, parameter in net.named_parameters():
            *path, leaf = name.split(".")
            node = root
            for part in path:
                node = node.setdefault(part, cls())
            node[leaf] = parameter
        return root


def linear(weights, x):
    return F.linear(x, weights["weight"], weights.get("bias"))


def conv(weights, x, dilation=1, groups=1):
    padding = weights["weight"].shape[-1] // 2 * dilation
    return F.conv2d(x, weights["weight"], weights.get("bias"), 1, padding, dilation, groups)


def pad(image, multiple, repeat_edge):
    """Lay mirror images beside and below the image until it is large enough, then cut."""
    for axis in (2, 3):
        size = image.shape[axis]
        wanted = size + -size % multiple
        skip = 0 if repeat_edge or size == 1 else 1
        pieces, last = [image], image
        while sum(piece.shape[axis] for piece in pieces) < wanted:
            last = last.flip(axis)
            pieces.append(last.narrow(axis, skip, size - skip))
        image = torch.cat(pieces, axis).narrow(axis, 0, wanted)
    return image
