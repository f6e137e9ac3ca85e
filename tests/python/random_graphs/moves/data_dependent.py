"""What depends on the data."""

from collections.abc import Sequence

import numpy as np
from onnx import helper

from ..network import TRIALS, Network, Step, Unfit, Value
from .common import grow, move, pick, pick_float, pick_with_axis, size_of
from .elementwise import compare


def run_time_integers(net: Network, least: int, most: Sequence[int]) -> Value:
    return net.given([np.array([net.between(min(least, each), each)]) for each in most])


@move(1)
def run_time_slice(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    bounds = (run_time_integers(net, 0, [1] * TRIALS), run_time_integers(net, 1, x.sizes[axis]))
    return net.add("Slice", x, *bounds, net.integers(axis))


@move(1.5)
def top_k(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    size = x.sizes[axis]
    k = run_time_integers(net, 1, size) if net.chance(0.4) else net.integers(net.between(1, min(size)))
    values, places = net.add_several("TopK", 2, x, k, axis=axis, largest=net.between(0, 1))
    if net.chance(0.5):
        return values
    return net.add("GatherElements", pick(net, lambda y: y.sizes == x.sizes), places, axis=axis)


@move(1.5)
def selection(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    if net.chance(0.4):
        places = net.add("NonZero", compare(net, x))
        return net.add("GatherND", x, net.add("Transpose", places)) if net.chance(0.7) else places
    mask = net.input([x.sizes[axis]], np.bool_)
    if net.chance(0.5):
        return net.add("Compress", x, mask, axis=axis)
    return net.add("Gather", x, net.add("Squeeze", net.add("NonZero", mask), net.integers(0)), axis=axis)


@move(1.5)
def scatter(net: Network) -> Value:
    x, axis = pick_with_axis(net, lambda x: x.dtype in (np.float32, np.int32, np.int64))
    updates = pick(net, lambda y: y.sizes == x.sizes and y.dtype == x.dtype)
    reduction = net.one_of("none", "add", "max", "min")
    whole_rows = net.chance(0.4)

    def places(array: np.ndarray) -> np.ndarray:
        shape, along = ((len(array), 1), 0) if whole_rows else (array.shape, axis)
        if reduction == "none":  # Which of two equal indices would win is undefined.
            return net.random.random(shape).argsort(along)
        return net.random.integers(-shape[along], max(shape[along], 1), shape)

    indices = net.given([places(array) for array in x.arrays])
    if whole_rows:
        return net.add("ScatterND", x, indices, updates, reduction=reduction)
    return net.add("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


def grow_apart(net: Network, start: Value, moves: int) -> tuple[list[Step], Value]:
    """Steps for a subgraph, which may read outer values too, and their last result."""
    outer_steps, outer_values = net.steps, net.values
    net.steps, net.values = [], [*outer_values, start]
    try:
        grow(net, moves)
        if not net.steps:
            raise Unfit
        return net.steps, net.steps[-1].results[0]
    finally:
        net.steps, net.values = outer_steps, outer_values


def captured(steps: list[Step], *own: Value) -> list[Value]:
    made = {*own, *(value for step in steps for value in step.results)}
    return [value for step in steps for value in step.reads if value not in made]


@move(1.2)
def branch(net: Network) -> Value:
    x = pick(net)
    sides = {side: grow_apart(net, x, net.between(1, 3)) for side in ("then_branch", "else_branch")}
    if len({(result.dtype, result.rank) for _, result in sides.values()}) > 1:
        raise Unfit
    if x.rank > 0 and net.chance(0.3):
        condition = net.add("Greater", size_of(net, x, 0), net.integers(1))
    else:
        condition = net.given([np.array(t % 2 == 0) for t in net.random.permutation(TRIALS)])
    graphs = {
        side: helper.make_graph([step.node for step in steps], side, [], [result.port()])
        for side, (steps, result) in sides.items()
    }
    step = net.step("If", 1, [condition], graphs)
    step.reads += [value for steps, _ in sides.values() for value in captured(steps)]
    return net.add_step(step, max(result.stray for _, result in sides.values()))[0]


@move(1.2)
def loop(net: Network) -> Value:
    x = pick_float(net)
    state = Value(next(net.names), x.arrays, x.shadows, x.stray)
    # Only the first trip is looked at from within, so later ones might land on a jump unseen.
    forbade, net.forbids_jumps = net.forbids_jumps, True
    try:
        steps, result = grow_apart(net, state, net.between(1, 3))
    finally:
        net.forbids_jumps = forbade
    if result.dtype != x.dtype or result.sizes != x.sizes:
        raise Unfit

    trip, going, still_going = net.constant(0), net.constant(True), net.constant(True)
    nodes = [step.node for step in steps] + [helper.make_node("Identity", [going.name], [still_going.name])]
    outputs = [still_going.port(), result.port()]
    stacks = x.rank < 5 and net.chance(0.4)
    if stacks:
        copy = Value(next(net.names), x.arrays, x.shadows)
        nodes.append(helper.make_node("Neg", [result.name], [copy.name]))
        outputs.append(copy.port())
    body = helper.make_graph(nodes, "body", [trip.port(), going.port(), state.port()], outputs)
    # With no trips, the shape of what is stacked is left open by ONNX.
    counts = [np.array(net.between(int(stacks), 3)) for _ in range(TRIALS)]
    trips = net.given(counts) if net.chance(0.6) else net.constant(counts[0])
    step = net.step("Loop", 1 + stacks, [trips, net.constant(True), x], {"body": body})
    step.reads += captured(steps, state)
    return net.add_step(step, 3 * result.stray)[0]
