import torch
import torch.nn.functional as F
from einops import rearrange

from tests.reference.weights import conv, pad


def norm(weights, x):
    weights, x = weights["body"], x.permute(0, 2, 3, 1)
    deviation = torch.sqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)
    if "bias" in weights:
        x = (x - x.mean(-1, keepdim=True)) / deviation * weights["weight"] + weights["bias"]
    else:
        x = x / deviation * weights["weight"]
    return x.permute(0, 3, 1, 2)


def learnable_dilation(weights, dilations, x):
    x = conv(weights["input_conv"], x)
    shares = weights["combine_weights"].softmax(0)
    terms = (shares[i] * conv(weights["conv_layers"][str(i)], x, rate) for i, rate in enumerate(dilations))
    return conv(weights["output_conv"], sum(terms))


def noise_estimate(weights, config, x):
    paths = (("noise_est_local", config.local_dilations), ("noise_est_global", config.global_dilations))
    responses = [learnable_dilation(weights[name], rates, x) for name, rates in paths if rates]
    return conv(weights["out_conv"], torch.cat(responses, 1))


def attention(weights, config, x):
    guided = config.attention == "noise_guided"
    qkv = noise_estimate(weights["ldr_qkv"], config, x) if guided else conv(weights["qkv"], x)
    heads = len(weights["temperature"])
    q, k, v = rearrange(qkv, "b (three h c) y x -> three b h c (y x)", three=3, h=heads)
    scores = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT * weights["temperature"]
    return conv(weights["project_out"], (scores.softmax(-1) @ v).reshape(x.shape))


def feed_forward(weights, config, x):
    x = conv(weights["project_in"], x)
    if config.ffn == "noise_guided":
        x = noise_estimate(weights["ldr"], config, x)
    if config.gate:
        first, second = x.chunk(2, 1)
        return conv(weights["project_out"], F.gelu(first) * second)
    return conv(weights["project_out"], F.gelu(x))


def layer(weights, config, x):
    x = x + attention(weights["attn"], config, norm(weights["norm1"], x))
    return x + feed_forward(weights["ffn"], config, norm(weights["norm2"], x))


def denoise(weights, config, image):
    weights = weights["transformer"]

    def stage(name, x):
        for block in weights.get(name, {}).values():
            x = layer(block, config, x)
        return x

    height, width = image.shape[2:]
    image = pad(image, 8, repeat_edge=False)
    x = conv(weights["patch_embed"]["proj"], image)
    skips = {}
    for level in (1, 2, 3):
        skips[level] = stage(f"encoder_level{level}", x)
        x = F.pixel_unshuffle(conv(weights[f"down{level}_{level + 1}"]["body"]["0"], skips[level]), 2)
    x = stage("latent", x)
    for level in (3, 2, 1):
        x = F.pixel_shuffle(conv(weights[f"up{level + 1}_{level}"]["body"]["0"], x), 2)
        x = torch.cat([x, skips[level]], 1)
        if level > 1:
            x = conv(weights[f"reduce_chan_level{level}"], x)
        x = stage(f"decoder_level{level}", x)
    return (image + conv(weights["output"], stage("refinement", x)))[:, :, :height, :width]
