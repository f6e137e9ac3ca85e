"""The register of moves, and how they pick values and make constants."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ..network import TRIALS, Network, Unfit, Value, is_float

Move = Callable[[Network], Value]
MOVES: dict[Move, float] = {}
CHANNELS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 24, 32, 33)
INTEGERS = (np.int64, np.int32, np.int16, np.int8, np.uint8)


def move(weight: float) -> Callable[[Move], Move]:
    def register(function: Move) -> Move:
        MOVES[function] = weight
        return function

    return register


def grow(net: Network, moves: int) -> None:
    known = sorted(MOVES, key=lambda function: function.__name__)  # A seed must not depend on import order.
    odds = np.array([MOVES[function] for function in known])
    for _ in range(20 * moves):
        with suppress(Unfit):
            known[net.random.choice(len(odds), p=odds / odds.sum())](net)
            if (moves := moves - 1) == 0:
                return


def pick(net: Network, suits: Callable[[Value], bool] = lambda _: True) -> Value:
    """Mostly the newest, which makes chains; else an older one, which gains a second reader."""
    fit = [value for value in net.values if suits(value)]
    return net.one_of(*(fit[-1:] if net.chance(0.75) else fit))


def pick_float(net: Network, *ranks: int) -> Value:
    return pick(net, lambda x: is_float(x) and (not ranks or x.rank in ranks))


def pick_with_axis(net: Network, suits: Callable[[Value], bool] = lambda _: True) -> tuple[Value, int]:
    x = pick(net, lambda x: x.rank > 0 and suits(x))
    return x, net.between(-x.rank, x.rank - 1)


def some_axes(net: Network, x: Value) -> list[int]:
    return sorted({net.between(0, x.rank - 1) for _ in range(net.between(1, 3))})


def weights(net: Network, like: Value, shape: Sequence[int], spread: float = 1) -> Value:
    """Now and then, weights that another node has too."""
    if not is_float(like):
        return net.constant(net.draw(shape, like.dtype))
    same = [each for each in net.constants if each.shape == list(shape) and each.dtype == like.dtype]
    if same and net.chance(0.3):
        return net.one_of(*same)
    return net.constant(net.random.normal(0, spread, shape), like.dtype)


def positive(net: Network, like: Value, shape: Sequence[int]) -> Value:
    least, most = (0.5, 2) if is_float(like) else (1, 6)
    return net.constant(net.random.uniform(least, most, shape), like.dtype)


def broadcast_shape(net: Network, x: Value) -> list[int]:
    """A scalar, one value for each channel or column, or any shape that repeats to that of `x`."""
    kept = net.one_of([], [1], [1], [x.rank - 1], [axis for axis in range(x.rank) if net.chance(0.5)])
    shape = [(size or 1) if axis in kept else 1 for axis, size in enumerate(x.shape)]
    while shape and shape[0] == 1 and net.chance(0.5):
        shape.pop(0)
    return shape


def partner(net: Network, x: Value) -> Value:
    """Something that broadcasts with `x`: an older value, a new input or a constant."""

    def broadcasts(y: Value) -> bool:
        pairs = zip(reversed(x.sizes), reversed(y.sizes), strict=False)
        return y.dtype == x.dtype and all(a == b or {1} in ({*a}, {*b}) for a, b in pairs)

    older = [y for y in net.values if y is not x and broadcasts(y)]
    if older and net.chance(0.8):
        return net.one_of(*older)
    if net.chance(0.3):
        return net.input([size if net.chance(0.7) else (1,) * TRIALS for size in x.sizes], x.dtype)
    return x if net.chance(0.1) else weights(net, x, broadcast_shape(net, x))


def either_way(net: Network, operator: str, a: Value, b: Value) -> Value:
    return net.add(operator, *net.one_of((a, b), (a, b), (b, a)))


def size_of(net: Network, x: Value, axis: int) -> Value:
    return net.add("Gather", net.add("Shape", x), net.integers(axis))
