import math

import torch
import torch.nn.functional as F
from einops import rearrange

from tests.reference.weights import conv, linear, pad


def norm(weights, x):
    return F.layer_norm(x, x.shape[-1:], weights["weight"], weights["bias"], 1e-5)


def to_sequence(x):
    return x.flatten(2).transpose(1, 2)


def to_image(x, size):
    return x.transpose(1, 2).unflatten(2, size)


def partition(x, window):
    return rearrange(x, "b (y i) (x j) c -> b (y x) (i j) c", i=window, j=window)


def bias_index(window, device):
    pixel = torch.arange(window * window, device=device)
    row, column = pixel // window, pixel % window
    return (row[:, None] - row + window - 1) * (2 * window - 1) + column[:, None] - column + window - 1


def shift_mask(size, window, like):
    """-100 between pixels of a rolled window that come from opposite sides of the image."""
    wrapped_row = torch.arange(size[0], device=like.device) >= size[0] - window // 2
    wrapped_column = torch.arange(size[1], device=like.device) >= size[1] - window // 2
    side = partition((2 * wrapped_row[:, None] + wrapped_column)[None, :, :, None], window)[0]
    return (side != side.mT).to(like.dtype)[:, None] * -100


def split_heads(qkv, heads):
    return rearrange(qkv, "b g n (three h d) -> three b g h n d", three=3, h=heads)


def window_attention(weights, block, qkv, size, index, mask):
    window, shift = block.window, 0 if mask is None else block.window // 2
    qkv = qkv.unflatten(1, size)
    if shift:
        qkv = qkv.roll((-shift, -shift), (1, 2))
    q, k, v = split_heads(partition(qkv, window), block.heads)
    scores = (q / math.sqrt(q.shape[-1])) @ k.mT
    scores = scores + weights["relative_position_bias_table"][index].permute(2, 0, 1).contiguous()
    if shift:
        scores = scores + mask
    out = scores.softmax(-1) @ v
    out = rearrange(out, "b (y x) h (i j) d -> b (y i) (x j) (h d)", y=size[0] // window, i=window)
    if shift:
        out = out.roll((shift, shift), (1, 2))
    return linear(weights["proj"], out.flatten(1, 2))


def category_attention(weights, block, qkv, category):
    count = qkv.shape[1]
    group = min(count, block.category_size)
    order = category.argsort(dim=1, stable=True)[..., None]
    ordered = qkv.gather(1, order.expand_as(qkv))
    filler = ordered[:, count - (-count % group) :].flip(1)
    q, k, v = split_heads(torch.cat([ordered, filler], 1).unflatten(1, (-1, group)), block.heads)
    if block.edition == "cvpr":
        scale = weights["logit_scale"].clamp(max=math.log(100)).exp()
    else:
        scale = 1 / math.sqrt(q.shape[-1])
    out = rearrange((q @ k.mT * scale).softmax(-1) @ v, "b g h n d -> b (g n) (h d)")[:, :count]
    return linear(weights["proj"], torch.empty_like(out).scatter(1, order.expand_as(out), out))


def dictionary_attention(weights, block, y, dictionary):
    queries, keys = linear(weights["wq"], y), linear(weights["wk"], dictionary)
    similarity = F.normalize(queries, dim=-1) @ F.normalize(keys, dim=-1).mT
    if block.edition == "original":
        chosen = (similarity / weights["log_tau"].exp()).softmax(-1)
    else:
        scale = weights["scale"].clamp(0, 1 if block.edition == "cvpr" else 3)
        chosen = (similarity * (1 + scale * math.log(block.tokens))).softmax(-1)
    out = chosen @ linear(weights["wv"], dictionary)
    return linear(weights["proj"], out) if "proj" in weights else out, similarity, chosen


def layer(weights, block, x, dictionary, size, index, mask):
    y = norm(weights["norm1"], x)
    qkv = linear(weights["wqkv"], y)
    x = x + window_attention(weights["attn_win"], block, qkv, size, index, mask)
    if "td" in weights:
        dictionary = weights["td"].expand(len(x), -1, -1)
    if "attn_atd" in weights:
        out, similarity, chosen = dictionary_attention(weights["attn_atd"], block, y, dictionary)
        x = x + out
    if "attn_aca" in weights:
        category = chosen.argmax(-1)
        x = x + category_attention(weights["attn_aca"], block, qkv, category)

    ffn = weights["convffn"]
    hidden = F.gelu(linear(ffn["fc1"], norm(weights["norm2"], x)))
    if "fc_td" in weights:
        by_token = linear(weights["fc_td"], dictionary)
        hidden = torch.cat([hidden, by_token.take_along_dim(category[..., None], 1)], -1)
    local = conv(ffn["dwconv"]["depthwise_conv"]["0"], to_image(hidden, size), groups=hidden.shape[-1])
    x = x + linear(ffn["fc2"], hidden + to_sequence(F.gelu(local)))

    if "log_sigma" in weights:
        reached = similarity.mT >= block.threshold
        logits = (similarity.mT / weights["log_sigma"].exp()).masked_fill(~reached, -1e30)
        dictionary = torch.where(reached.any(-1, keepdim=True), logits.softmax(-1) @ x, dictionary)
    if "sigma" in weights:
        logits = F.instance_norm(chosen.mT, weight=weights["norm3"]["weight"], bias=weights["norm3"]["bias"])
        keep = weights["sigma"].sigmoid()
        dictionary = keep * dictionary + (1 - keep) * (logits.softmax(-1) @ x)
    return x, dictionary


def run_block(weights, block, x, size, geometry=None):
    index, mask = geometry or (bias_index(block.window, x.device), shift_mask(size, block.window, x))
    dictionary = weights["td"].expand(len(x), -1, -1) if "td" in weights else None
    for number in range(block.depth):
        own_mask = mask if number % 2 else None
        x, dictionary = layer(weights["layers"][str(number)], block, x, dictionary, size, index, own_mask)
    return x


def closing_conv(weights, x):
    if "weight" in weights:
        return conv(weights, x)
    return conv(weights["4"], F.leaky_relu(conv(weights["2"], F.leaky_relu(conv(weights["0"], x), 0.2)), 0.2))


def head(weights, config, features, image):
    if config.upsampler == "":
        return image + conv(weights["conv_last"], features)
    if config.upsampler == "pixelshuffledirect":
        return F.pixel_shuffle(conv(weights["upsample"]["0"], features), config.upscale)
    x = F.leaky_relu(conv(weights["conv_before_upsample"]["0"], features), 0.01)
    if config.upsampler == "pixelshuffle":
        for step in weights.get("upsample", {}).values():
            x = F.pixel_shuffle(conv(step, x), 3 if config.upscale == 3 else 2)
    else:
        for name in ("conv_up1", "conv_up2"):
            x = F.leaky_relu(conv(weights[name], F.interpolate(x, scale_factor=2)), 0.2)
        x = F.leaky_relu(conv(weights["conv_hr"], x), 0.2)
    return conv(weights["conv_last"], x)


def super_resolve(weights, config, image):
    height, width = image.shape[2:]
    mean = image.new_tensor(config.channel_means)[:, None, None]
    image = pad(image, config.window_size, repeat_edge=True)
    if config.norm:
        image = (image - mean) * config.img_range
    size = image.shape[2:]
    geometry = bias_index(config.window_size, image.device), shift_mask(size, config.window_size, image)
    features = conv(weights["conv_first"], image)
    x = to_sequence(features)
    if config.patch_norm:
        x = norm(weights["patch_embed"]["norm"], x)
    for number, block in enumerate(config.blocks()):
        own = weights["layers"][str(number)]
        body = run_block(own["residual_group"], block, x, size, geometry)
        x = x + to_sequence(closing_conv(own["conv"], to_image(body, size)))
        if config.edition == "tpami":
            x = norm(own["norm"], x)
    features = features + closing_conv(weights["conv_after_body"], to_image(norm(weights["norm"], x), size))
    out = head(weights, config, features, image)
    if config.norm:
        out = out / config.img_range + mean
    return out[:, :, : height * config.upscale, : width * config.upscale]


def u_net(weights, config, image):
    def stage(own, block, x):
        return to_image(run_block(own["block"], block, to_sequence(x), x.shape[2:]), x.shape[2:])

    height, width = image.shape[2:]
    image = pad(image, config.size_multiple, repeat_edge=True)
    x = shallow = conv(weights["conv_first"], image)
    skips = {}
    for level in (0, 1, 2):
        skips[level] = stage(weights["encoders"][str(level)], config.block(level), x)
        x = F.pixel_unshuffle(conv(weights["downs"][str(level)]["down"]["0"], skips[level]), 2)
    x = stage(weights["middle_blks"], config.block(3), x)
    for step, level in (("0", 2), ("1", 1), ("2", 0)):
        x = torch.cat([F.pixel_shuffle(conv(weights["ups"][step]["up"]["0"], x), 2), skips[level]], 1)
        if level:
            x = to_image(linear(weights["reduces"][step], to_sequence(x)), x.shape[2:])
        x = stage(weights["decoders"][step], config.block(level, width_factor=1 if level else 2), x)
    x = stage(weights["refine_blks"], config.block(0, width_factor=2, head_factor=2), x)
    out = image + conv(weights["conv_last"], conv(weights["conv_after_body"], x) + shallow)
    return out[:, :, :height, :width]
