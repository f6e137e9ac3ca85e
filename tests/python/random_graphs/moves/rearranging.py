"""Rearranging."""

import numpy as np

from ..network import TRIALS, Network, Unfit, Value, is_float
from .common import move, partner, pick, pick_float, pick_with_axis, size_of, some_axes
from .elementwise import activate, scale_or_shift
from .products import convolution, pool


@move(4)
def transpose(net: Network) -> Value:
    x = pick(net, lambda x: x.rank > 1)
    return net.add("Transpose", x, perm=net.random.permutation(x.rank).tolist())


@move(4)
def reshape(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    axis %= x.rank
    size = x.shape[axis]
    if size == 1 and net.chance(0.5):
        return net.add("Squeeze", x, net.integers(axis))
    if x.rank < 5 and net.chance(0.2):
        return net.add("Unsqueeze", x, net.integers(net.between(0, x.rank)))
    if net.chance(0.15):
        return net.add("Flatten", x, axis=axis)

    # One axis is split, or two are joined. The others are spelled as exporters do.
    sizes = [size_of(net, x, k) if each is None else net.integers(each) for k, each in enumerate(x.shape)]
    factors = [k for k in range(2, size or 0) if size and size % k == 0]
    if size and factors and x.rank < 5 and net.chance(0.6):
        sizes[axis] = net.integers(factor := net.one_of(*factors), size // factor)
    elif axis + 1 < x.rank:
        sizes[axis : axis + 2] = [net.add("Mul", sizes[axis], sizes[axis + 1])]
    return net.add("Reshape", x, net.add("Concat", *sizes, axis=0), allowzero=1)


@move(4)
def concat(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    axis = 1 if x.rank > 1 and net.chance(0.5) else axis % x.rank

    def joins(y: Value) -> bool:
        agree = (a == b for k, (a, b) in enumerate(zip(x.sizes, y.sizes, strict=False)) if k != axis)
        return y.dtype == x.dtype and y.rank == x.rank and all(agree)

    parts = [x, *(net.one_of(*filter(joins, net.values)) for _ in range(net.between(1, 3)))]
    return net.add("Concat", *(parts[k] for k in net.random.permutation(len(parts))), axis=axis)


@move(2.5)
def split(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    cut = net.between(1, x.fixed(axis) - 1)
    first, second = net.add_several("Split", 2, x, net.integers(cut, x.fixed(axis) - cut), axis=axis)
    if net.chance(0.5):
        return first
    changed = net.one_of(activate, scale_or_shift)(net, second) if is_float(x) else second
    return net.add(
        "Concat", *net.one_of((first, changed), (changed, first), (first, second, changed)), axis=axis
    )


@move(3)
def strided_slice(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    start, end, step = net.one_of(
        (net.between(0, 2), net.one_of(-1, 3, 8, 2**62), net.one_of(1, 1, 2)),
        (net.between(-3, -1), 2**62, 1),
        (-1, -(2**62), net.one_of(-1, -2)),
    )
    return net.add("Slice", x, *map(net.integers, (start, end, axis, step)))


@move(2)
def pad(net: Network) -> Value:
    x, _ = pick_with_axis(net)
    axes = list(range(2, x.rank)) if x.rank > 2 and net.chance(0.6) else some_axes(net, x)
    mode = net.one_of("constant", "constant", "constant", "edge", "reflect")
    if mode != "constant" and min(min(x.sizes[axis]) for axis in axes) < 3:
        raise Unfit
    amounts = net.integers(*(net.between(0, 2) for _ in axes * 2))
    y = net.add("Pad", x, amounts, net.constant(net.chance(0.3), x.dtype), net.integers(*axes), mode=mode)
    return net.one_of(convolution, pool)(net) if net.chance(0.5) else y


@move(1)
def repeat(net: Network) -> Value:
    x, _ = pick_with_axis(net)
    if net.chance(0.5):
        return net.add("Tile", x, net.integers(*(net.one_of(1, 1, 2) for _ in x.shape)))
    return net.add("Expand", x, net.add("Shape", partner(net, x)))


@move(1)
def resample(net: Network) -> Value:
    x = pick_float(net, 4)
    if min(map(min, x.sizes[1:])) == 0:
        raise Unfit
    operator = net.one_of("Resize", "Resize", "DepthToSpace", "SpaceToDepth")
    if operator != "Resize":
        return net.add(operator, x, blocksize=2)
    scales = net.constant([1, 1, 2, 2], np.float32)
    return net.add(operator, x, None, scales, mode=net.one_of("nearest", "linear"))


@move(1.5)
def gather(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    size = min(x.sizes[axis])
    if size == 0:
        raise Unfit
    shape = net.one_of([], [1], [3], [2, 2])
    drawn = [np.asarray(net.random.integers(-size, size, shape)) for _ in range(TRIALS)]
    return net.add("Gather", x, net.given(drawn) if net.chance(0.4) else net.constant(drawn[0]), axis=axis)
