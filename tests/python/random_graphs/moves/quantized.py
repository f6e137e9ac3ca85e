"""Dequantised codes, and products of them. The codes are inputs, since rounding a float to them is a jump."""

from math import prod

import numpy as np

from ..network import Network, Value
from .common import CHANNELS, move, pick_float
from .products import window

CODES = (np.uint8, np.int8)


def dequantize(net: Network, codes: Value, spread: float, axis: int | None = None) -> Value:
    shape = [] if axis is None else [codes.fixed(axis)]
    scale = net.constant(net.random.uniform(0.5, 1, shape) * spread / 100, np.float32)
    zero = net.constant(net.draw(shape, codes.dtype) * net.between(0, 1), codes.dtype)
    return net.add("DequantizeLinear", codes, scale, zero, axis=axis or 0)


def coded_weights(net: Network, shape: list[int], axis: int, depth: int) -> Value:
    dtype = net.one_of(*CODES)
    codes = net.constant(net.draw(shape, dtype), dtype)
    return dequantize(net, codes, depth**-0.5, net.one_of(axis, axis, None, 1 - axis))


@move(1)
def coded_input(net: Network) -> Value:
    return dequantize(net, net.input(pick_float(net).sizes, net.one_of(*CODES)), 1)


@move(1.5)
def coded_product(net: Network) -> Value:
    x, width = coded_input(net), net.one_of(*CHANNELS)
    if x.rank > 2 and net.chance(0.3):
        x = net.add("MaxPool", x, **window(net, x, dilates=False))
    if x.rank < 3 or net.chance(0.3):
        depth = x.fixed(-1) if x.rank else 1
        return net.add("MatMul", x, coded_weights(net, [depth, width], 1, depth))
    attributes, channels = window(net, x), x.fixed(1)
    kernel = attributes["kernel_shape"]
    if net.chance(0.2):
        return net.add(
            "ConvTranspose", x, coded_weights(net, [channels, width, *kernel], 1, channels), **attributes
        )
    groups = net.one_of(1, 1, channels)
    shape = [width if groups == 1 else groups, channels // groups, *kernel]
    return net.add("Conv", x, coded_weights(net, shape, 0, prod(shape[1:])), group=groups, **attributes)
