"""Elementwise."""

from typing import Any

import numpy as np
from onnx import helper

from ..network import Network, Value, is_float
from .common import INTEGERS, broadcast_shape, either_way, move, partner, pick, pick_float, positive, weights


def activate(net: Network, x: Value) -> Value:
    operator = net.one_of(
        *("Relu", "Relu", "Relu", "Relu", "SiLU", "SiLU", "Clip", "PRelu", "Sigmoid", "Tanh", "LeakyRelu"),
        *(
            "HardSwish",
            "HardSigmoid",
            "Gelu",
            "Erf",
            "Elu",
            "Softplus",
            "Abs",
            "Neg",
            "Exp",
            "Sin",
            "Identity",
        ),
    )
    if operator == "SiLU":
        return either_way(net, "Mul", x, net.add("Sigmoid", x))
    if operator == "Clip":
        return net.add(operator, x, net.constant(net.one_of(0, -1), x.dtype), net.constant(1, x.dtype))
    if operator == "PRelu":
        return net.add(operator, x, weights(net, x, broadcast_shape(net, x)))
    return net.add(operator, x)


def scale_or_shift(net: Network, x: Value) -> Value:
    shape = broadcast_shape(net, x)
    if net.chance(0.2):
        return net.add("Div", x, positive(net, x, shape))
    plain = net.chance(0.1)  # Numbers that invite a shortcut.
    other = net.constant(np.full(shape, net.one_of(0, 1)), x.dtype) if plain else weights(net, x, shape)
    return either_way(net, net.one_of("Mul", "Mul", "Add", "Add", "Sub"), x, other)


@move(8)
def activation(net: Network) -> Value:
    return activate(net, pick_float(net))


@move(8)
def affine(net: Network) -> Value:
    return scale_or_shift(net, pick(net, lambda x: x.dtype != np.bool_))


@move(7)
def binary(net: Network) -> Value:
    x = pick(net)
    operators = ("And", "Or", "Xor") if x.dtype == np.bool_ else ("Add", "Add", "Sub", "Mul", "Max", "Min")
    return either_way(net, net.one_of(*operators), x, partner(net, x))


@move(0.7)
def rounding(net: Network) -> Value:
    return net.add(net.one_of("Floor", "Ceil", "Round", "Sign"), pick_float(net))


@move(1.5)
def integer_arithmetic(net: Network) -> Value:
    x = pick(net, lambda x: x.dtype.kind in "iu")
    operator = net.one_of("Mod", "Mod", "BitwiseAnd", "BitwiseXor", "Mul")
    attributes = {"fmod": net.between(0, 1)} if operator == "Mod" else {}
    return net.add(operator, x, positive(net, x, broadcast_shape(net, x)), **attributes)


def compare(net: Network, x: Value) -> Value:
    if x.dtype == np.bool_:
        return net.add("Not", x)
    return net.add(net.one_of("Greater", "Less", "GreaterOrEqual", "Equal"), x, partner(net, x))


@move(2.5)
def choice(net: Network) -> Value:
    x = pick(net)
    condition = compare(net, x)
    return net.add("Where", condition, x, partner(net, x)) if net.chance(0.7) else condition


def cast_to(net: Network, x: Value, dtype: Any) -> Value:
    if is_float(x) and np.dtype(dtype).itemsize == 1 and dtype != np.bool_:
        x = net.add("Clip", x, net.constant(0, x.dtype), net.constant(100, x.dtype))  # Else it is undefined.
    return net.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@move(3)
def cast(net: Network) -> Value:
    x = pick(net)
    if not is_float(x) and net.chance(0.6):
        return net.add("Mul", cast_to(net, x, np.float32), net.constant(0.1, np.float32))
    y = cast_to(net, x, net.one_of(*INTEGERS, np.bool_, np.float16, np.float32, np.float64))
    return cast_to(net, y, np.float32) if net.chance(0.5) else y
