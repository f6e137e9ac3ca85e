"""Products and windows."""

from math import prod
from typing import Any

import numpy as np

from ..network import Network, Unfit, Value
from .common import CHANNELS, either_way, move, pick, pick_float, positive, weights
from .elementwise import activate, scale_or_shift


def window(net: Network, x: Value, dilates: bool = True) -> dict[str, Any]:
    rank = x.rank - 2
    side = net.one_of(1, 1, 2, 3, 3, 3, 5)
    kernel = [side] * rank if net.chance(0.8) else [net.between(1, 3) for _ in range(rank)]
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    if net.chance(0.7):
        attributes["pads"] = [size // 2 for size in kernel] * 2
    elif net.chance(0.5):
        attributes["pads"] = [net.between(0, size - 1) for size in kernel * 2]
    if net.chance(0.25):
        attributes["strides"] = [net.one_of(1, 2, 2, 3) for _ in kernel]
    if dilates and net.chance(0.12):
        attributes["dilations"] = [net.between(1, 2) for _ in kernel]
    # ONNX Runtime lets through some windows that are larger than the padded input.
    pads, dilations = attributes.get("pads", [0] * 2 * rank), attributes.get("dilations", [1] * rank)
    for axis, size in enumerate(x.sizes[2:]):
        if (
            min(size) == 0
            or min(size) + pads[axis] + pads[rank + axis] <= (kernel[axis] - 1) * dilations[axis]
        ):
            raise Unfit
    return attributes


def convolve(net: Network, x: Value, filters: int = 0, attributes: dict[str, Any] | None = None) -> Value:
    channels = x.fixed(1)
    attributes = attributes or window(net, x)
    groups = 1 if filters else net.one_of(1, 1, 1, 1, channels, 2 - channels % 2)
    filters = filters or (net.one_of(channels, *CHANNELS) if groups == 1 else groups * net.one_of(1, 1, 2))
    shape = [filters, channels // groups, *attributes["kernel_shape"]]
    bias = [weights(net, x, [filters], 0.5)] if net.chance(0.6) else []
    return net.add(
        "Conv", x, weights(net, x, shape, prod(shape[1:]) ** -0.5), *bias, group=groups, **attributes
    )


def pick_picture(net: Network) -> Value:
    return pick_float(net, 3, 4, 5)


@move(10)
def convolution(net: Network) -> Value:
    return convolve(net, pick_picture(net))


@move(1)
def transposed_convolution(net: Network) -> Value:
    x = pick_picture(net)
    attributes = window(net, x)
    shape = [x.fixed(1), net.one_of(*CHANNELS[:6]), *attributes["kernel_shape"]]
    return net.add("ConvTranspose", x, weights(net, x, shape, shape[0] ** -0.5), **attributes)


@move(3)
def residual(net: Network) -> Value:
    x = pick_picture(net)
    side = net.one_of(1, 3)
    same = {"kernel_shape": [side] * (x.rank - 2), "pads": [side // 2] * 2 * (x.rank - 2)}
    y = convolve(net, x, x.fixed(1), same)
    for _ in range(net.between(0, 2)):
        y = net.one_of(activate, scale_or_shift)(net, y)
    if net.chance(0.5):
        y = convolve(net, y, x.fixed(1), same)
    shortcut = convolve(net, x, x.fixed(1), same) if net.chance(0.5) else x
    return either_way(net, net.one_of("Add", "Add", "Add", "Sub", "Mul"), y, shortcut)


@move(2.5)
def side_by_side(net: Network) -> Value:
    """Convolutions that slide alike over different inputs, summed or joined as in an Inception block."""
    x = pick_picture(net)
    attributes, filters = window(net, x), net.one_of(*CHANNELS)
    pointwise = {"kernel_shape": [1] * (x.rank - 2)}
    sources = [convolve(net, x, net.one_of(8, 16), pointwise), net.one_of(x, x, pick_picture(net))]
    if net.chance(0.6):
        sources[1] = activate(net, convolve(net, x, 8, pointwise))
    first, second = (convolve(net, source, filters, attributes) for source in sources)
    joined = net.add("Add", first, second) if net.chance(0.5) else net.add("Concat", first, second, axis=1)
    return net.one_of(activate, scale_or_shift)(net, joined)


@move(5)
def product_with_weights(net: Network) -> Value:
    x, columns = pick(net, lambda x: x.rank > 0 and x.dtype not in (np.bool_, np.int8)), net.one_of(*CHANNELS)
    depth = x.fixed(-1)
    if x.rank == 2 and net.chance(0.6):
        flipped = net.between(0, 1)
        matrix = weights(net, x, [columns, depth] if flipped else [depth, columns], depth**-0.5)
        bias = weights(net, x, net.one_of([columns], [1, columns], [1]))
        return net.add(
            "Gemm", x, matrix, bias, transB=flipped, alpha=net.one_of(1.0, 0.5), beta=net.one_of(1.0, 2.0)
        )
    if x.rank > 1 and net.chance(0.2):
        return net.add("MatMul", weights(net, x, [columns, x.fixed(-2)], x.fixed(-2) ** -0.5), x)
    return net.add("MatMul", x, weights(net, x, net.one_of(*[[depth, columns]] * 5, [depth]), depth**-0.5))


@move(2)
def attention(net: Network) -> Value:
    queries = pick_float(net, 2, 3, 4)
    keys = pick(net, lambda y: y.sizes == queries.sizes and y.dtype == queries.dtype)
    order = [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2]
    scaled = net.add(net.one_of("Mul", "Div"), queries, positive(net, queries, []))
    scores = net.add("MatMul", scaled, net.add("Transpose", keys, perm=order))
    return net.add("MatMul", net.add("Softmax", scores), keys) if net.chance(0.7) else scores


@move(4)
def pool(net: Network) -> Value:
    x = pick_picture(net)
    if net.chance(0.2) and min(map(min, x.sizes[2:])) > 0:
        return net.add(net.one_of("GlobalAveragePool", "GlobalMaxPool"), x)
    attributes = window(net, x, dilates=False) | {"ceil_mode": int(net.chance(0.2))}
    if net.chance(0.5):
        return net.add("MaxPool", x, **attributes)
    return net.add("AveragePool", x, count_include_pad=net.between(0, 1), **attributes)
