"""Statistics."""

from ..network import Network, Unfit, Value, is_float
from .common import move, pick_float, pick_with_axis, positive, some_axes, weights


@move(3)
def batch_norm(net: Network) -> Value:
    x = pick_float(net, 2, 3, 4, 5)
    shape = [x.fixed(1)]
    return net.add(
        "BatchNormalization", x, *(weights(net, x, shape) for _ in range(3)), positive(net, x, shape)
    )


@move(3)
def normalisation(net: Network) -> Value:
    x, axis = pick_with_axis(net, is_float)
    operator = net.one_of("Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization")
    if operator == "LayerNormalization":
        axis = net.one_of(-1, -1, axis)
        shape = [x.fixed(each) for each in range(x.rank)[axis:]]
        return net.add(operator, x, weights(net, x, shape), weights(net, x, shape), axis=axis, epsilon=1e-2)
    if operator == "InstanceNormalization" and x.rank > 2:
        return net.add(
            operator, x, weights(net, x, [x.fixed(1)]), weights(net, x, [x.fixed(1)]), epsilon=1e-2
        )
    return net.add(operator, x, axis=axis)


def filled_axes(net: Network, x: Value) -> Value:
    """ONNX leaves the mean of nothing undefined."""
    axes = some_axes(net, x)
    if any(min(x.sizes[axis]) == 0 for axis in axes):
        raise Unfit
    return net.integers(*axes)


@move(2)
def spelled_out_norm(net: Network) -> Value:
    x, _ = pick_with_axis(net, is_float)
    axes = filled_axes(net, x)
    centred = net.add("Sub", x, net.add(net.one_of("ReduceMean", "ReduceMax"), x, axes))
    variance = net.add(
        "ReduceMean", net.add("Mul", centred, centred), net.one_of(axes, axes, filled_axes(net, x))
    )
    return net.add("Div", centred, net.add("Sqrt", net.add("Add", variance, net.constant(0.1, x.dtype))))


@move(3)
def reduction(net: Network) -> Value:
    x, _ = pick_with_axis(net)
    operator = net.one_of("Sum", "Max", "Min", *(("Mean", "Mean", "L2", "LogSumExp") if is_float(x) else ()))
    axes = net.integers(*some_axes(net, x)) if operator == "Sum" else filled_axes(net, x)
    return net.add(f"Reduce{operator}", x, axes, keepdims=int(net.chance(0.7)))


@move(1)
def arg_max(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    x.fixed(axis)
    last = net.between(0, 1)
    return net.add(
        net.one_of("ArgMax", "ArgMin"), x, axis=axis, keepdims=net.between(0, 1), select_last_index=last
    )


@move(0.7)
def running_sum(net: Network) -> Value:
    x, axis = pick_with_axis(net)
    return net.add("CumSum", x, net.constant(axis), exclusive=net.between(0, 1), reverse=net.between(0, 1))
