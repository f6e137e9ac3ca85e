"""Sizes that come from data, sizes that turn out to be 0 or 1, and indices that the caller gets wrong."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto

from support import assert_mentions
from variants import Variants, error_of

LEAST, MOST = -(2**63), 2**63 - 1


def given(net, name, *axes, dtype=np.int64):
    """An input whose values each run takes from its sizes, under `name`."""
    return net.input(*axes, dtype=dtype, make=lambda _, sizes: sizes[name])


def check(net, camshaft, names, *rows):
    net.check(camshaft, *(dict(zip(names.split(), row, strict=True)) for row in rows))


def test_reshape(camshaft):
    net = Variants()
    x = net.input("n", 6, "w")
    (y,) = net.out("Reshape", x, given(net, "shape", 3))
    net.out("Softmax", net.op("Transpose", y))
    net.out("Reshape", x, given(net, "literal", 2), allowzero=1)
    net.out("Reshape", x, net.op("Concat", [-1], given(net, "middle", 1), [2], axis=0))
    check(
        net,
        camshaft,
        "n w shape literal middle",
        (2, 4, [4, 3, 4], [8, 6], [3]),
        (2, 4, [0, -1, 2], [-1, 3], [0]),
        (3, 5, [-1, 0, 0], [9, -1], [5]),
        (0, 5, [0, 3, 10], [7, 0], [3]),
        (1, 1, [1, 1, -1], [6, 1], [1]),
    )


def test_builds_where_two_sizes_must_both_change_from_their_guesses(camshaft):
    net = Variants()
    few = net.op("Slice", net.input("rows", 5), [2], [8], [0])
    net.out("GatherElements", net.op("Transpose", few), given(net, "picks", 2, "count"), axis=0)
    check(net, camshaft, "rows count picks", (9, 3, [[4, 0, 2], [1, 1, 3]]), (3, 1, [[0], [4]]))


def test_what_is_known_of_a_shape_stays_known(camshaft):
    net = Variants()
    shape = net.op("Concat", [1, 4], net.op("Unsqueeze", given(net, "h"), [0]), [-1], axis=0)
    picture = net.op("Reshape", net.input("n"), shape)
    net.out("Conv", picture, net.weights(8, 4, 3, 3), pads=[1, 1, 1, 1])
    check(net, camshaft, "n h", (96, 4), (96, 8), (60, 5))
    (output,) = camshaft.json("inspect", "model.onnx")["outputs"]
    assert output["shape"][:2] == [1, 8]


def test_shapes_that_fill_and_repeat(camshaft):
    net = Variants()
    shape = given(net, "shape", 3)
    x = net.input("n", 1)
    net.out("Expand", x, shape)
    net.out("Add", net.op("ConstantOfShape", shape), net.input(1))
    net.out("Tile", x, given(net, "repeats", 2))
    net.out(
        "OneHot", net.integers(5, least=-3, most=3, dtype=np.int64), given(net, "depth"), np.float32([1, 7])
    )
    check(
        net,
        camshaft,
        "n shape repeats depth",
        (3, [2, 3, 4], [2, 3], 4),
        (3, [1, 1, 1], [1, 0], 9),
        (1, [2, 5, 0], [4, 1], 3),
        (1, [2, 0, 3], [0, 2], 3),
        (0, [2, 1, 3], [3, 2], 3),
    )


def test_range(camshaft):
    net = Variants()
    for dtype, names in ((np.int64, "abc"), (np.int32, "abc"), (np.float32, "xyz")):
        net.out("Range", *(given(net, name, dtype=dtype) for name in names))
    length = net.op("Cast", net.op("Size", net.input("n")), to=TensorProto.FLOAT)
    net.out("Range", 0.0, net.op("Sqrt", length), 0.3)
    check(
        net,
        camshaft,
        "a b c x y z n",
        (0, 7, 2, 0, 0.3, 0.1, 5),
        (9, -4, -3, 1, -2.5, -0.5, 0),
        (3, 3, 1, 2, 1, 1, 100),
        (5, 4, 3, 0, 1, 0.1, 1),
        (0, 6, 3, 1e3, 2e3, 37.5, 2),
    )


def test_slice_and_split(camshaft):
    net = Variants()
    x = net.input("n", 7)
    start, end = given(net, "start", 1), given(net, "end", 1)
    for axis, step in product((0, 1), ([1], [3], [-1], [-2], given(net, "step", 1))):
        net.out("Neg", net.op("Slice", x, start, end, [axis], step))
    net.out("Slice", x, given(net, "starts", 2, dtype=np.int32), np.int32([-1, 6]))
    net.out("Split", x, given(net, "parts", 3), axis=1, wanted=(0, 1, 2))
    check(
        net,
        camshaft,
        "n start end step starts parts",
        (9, [1], [6], [2], [2, 3], [2, 4, 1]),
        (9, [-2], [LEAST], [-3], [-4, -9], [0, 7, 0]),
        (4, [MOST], [-3], [-1], [9, 0], [3, 0, 4]),
        (5, [LEAST], [MOST - 1], [2**40], [0, 6], [1, 1, 5]),
        (0, [0], [3], [1], [0, 0], [7, 0, 0]),
        (1, [30], [-30], [-(2**40)], [0, -1], [2, 2, 3]),
    )


def test_pad_and_crop(camshaft):
    net = Variants(opset=19)
    x = net.input("h", 5)
    pads = given(net, "pads", 4)
    net.out("Pad", x, pads, net.input())
    for mode in ("edge", "reflect"):
        net.out("Pad", x, pads, mode=mode)
    net.out("Pad", x, given(net, "around", 2), None, [1], mode="wrap")
    net.out("CenterCropPad", x, given(net, "sizes", 2))
    check(
        net,
        camshaft,
        "h pads around sizes",
        (4, [1, 2, 3, 0], [2, 4], [7, 2]),
        (6, [-1, 1, 2, -2], [0, 0], [1, 8]),
        (3, [0, 0, 0, 0], [5, 1], [3, 5]),
    )


def test_resize(camshaft):
    net = Variants(opset=19)
    x = net.input(1, 2, "h", "w")
    scales, sizes = given(net, "scales", 2, dtype=np.float32), given(net, "sizes", 2)
    all_scales = net.op("Concat", np.float32([1, 1]), scales, axis=0)
    all_sizes = net.op("Concat", [1, 2], sizes, axis=0)
    transforms = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, transform in product(("nearest", "linear", "cubic"), transforms):
        attributes = {"mode": mode, "coordinate_transformation_mode": transform}
        net.out("Resize", x, None, all_scales, **attributes)
        net.out("Resize", x, None, None, all_sizes, **attributes)
    net.out("Resize", x, None, all_scales, mode="linear", antialias=1)
    net.out("Resize", x, None, None, all_sizes, mode="cubic", antialias=1)
    for policy in ("not_larger", "not_smaller"):
        net.out("Resize", x, None, None, sizes, axes=[2, 3], mode="linear", keep_aspect_ratio_policy=policy)
    region = given(net, "region", 8, dtype=np.float32)
    net.out(
        "Resize",
        x,
        region,
        None,
        all_sizes,
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
    )
    check(
        net,
        camshaft,
        "h w scales sizes region",
        (10, 7, [0.7, 2.3], [7, 16], [0, 0, 0.1, 0.3, 1, 1, 0.8, 1.2]),
        (5, 12, [2, 0.25], [13, 5], [0, 0, -0.3, 0, 1, 1, 0.6, 0.9]),
    )


def test_upsample(camshaft):
    net = Variants(opset=9)
    x, scales = net.input(1, 2, "h", 3), given(net, "scales", 4, dtype=np.float32)
    for mode in ("nearest", "linear"):
        net.out("Upsample", x, scales, mode=mode)
    check(net, camshaft, "h scales", (4, [1, 1, 2, 3]), (5, [1, 1, 1.3, 1]))


def test_lengths_of_pictures_and_signals(camshaft):
    net = Variants(opset=20)
    net.out(
        "Col2Im", net.input(1, "c", "l"), given(net, "picture", 2), given(net, "block", 2), strides=[1, 2]
    )
    net.out("AffineGrid", net.input(2, 2, 3), given(net, "grid", 4))
    length = given(net, "length")
    signal = net.input(1, 24, 1)
    net.out("DFT", signal, length)
    (window,) = net.out("HannWindow", length)
    net.out("STFT", signal, given(net, "step"), window)
    check(
        net,
        camshaft,
        "c l picture block grid length step",
        (12, 6, [4, 5], [2, 3], [2, 1, 3, 4], 8, 4),
        (2, 9, [3, 6], [1, 2], [2, 3, 5, 2], 11, 3),
    )


def test_shape_arithmetic_on_a_count(camshaft):
    """As PyTorch's exporters write `x[mask]`, `topk(min(k, n))`, `arange(n)` and `view(n, -1)`."""
    net = Variants()
    x = net.input("n", 6)
    mask = net.op("Greater", net.op("Gather", x, 0, axis=1), given(net, "threshold", dtype=np.float32))
    kept = net.op("GatherND", x, net.op("Transpose", net.op("NonZero", mask)))
    count = net.op("Gather", net.op("Shape", kept), [0])
    k = net.op("ReduceMin", net.op("Concat", count, [5], axis=0))
    _, best = net.out("TopK", net.op("Gather", kept, 1, axis=1), k, wanted=(0, 1))
    rows = net.op("Gather", kept, best)
    net.out("Reshape", rows, net.op("Concat", k, [3, 2], axis=0), allowzero=1)
    numbers = net.op("Range", 0, net.op("Squeeze", count), 1)
    column = net.op("Unsqueeze", net.op("Cast", numbers, to=TensorProto.FLOAT), [1])
    net.out("Concat", column, kept, net.op("ConstantOfShape", net.op("Shape", kept)), axis=1)
    net.out("Concat", x, net.op("Slice", kept, [0], net.op("Div", count, [2])), rows, axis=0)
    net.out("Gemm", kept, kept, net.weights(6), transA=1)
    check(net, camshaft, "n threshold", (20, 0), (20, 9), (3, -9), (0, 0), (400, 1))


def test_broadcasting_of_open_sizes(camshaft):
    net = Variants()
    a, b, c = net.input("a", 3), net.input("b", "w"), net.input("c", 1)
    (total,) = net.out("Add", a, b)
    net.out("Where", net.op("Less", c, a), total, b)
    net.out("MatMul", net.op("Unsqueeze", a, [1]), net.input("c", 3, 2))
    net.out("ReduceSum", net.op("Mul", total, a), [0])
    check(
        net,
        camshaft,
        "a b c w",
        (4, 4, 4, 3),
        (1, 5, 1, 1),
        (2, 1, 1, 3),
        (0, 1, 1, 3),
        (1, 0, 0, 1),
        (1, 1, 3, 3),
    )


def test_axes_of_one_name_that_differ(camshaft):
    net = Variants()
    first = net.input("n", "n", make=lambda _, sizes: net.weights(*sizes["first"]))
    second = net.input("n", "n", make=lambda _, sizes: net.weights(*sizes["second"]))
    net.out("MatMul", first, second)
    check(net, camshaft, "first second", ((3, 3), (3, 3)), ((2, 5), (5, 4)), ((1, 1), (1, 1)))
    inputs = [f"--input=test_data_set_1/input_{k}.pb" for k in range(2)]
    camshaft("check", "model.onnx", *inputs)
    assert camshaft.run("model.onnx", *inputs)[0].shape == (2, 4)


def test_squeezing_whichever_sizes_are_one(camshaft):
    net = Variants()
    net.out("Softmax", net.op("Squeeze", net.input("n", 1, 3, "w")))
    check(net, camshaft, "n w", (2, 4), (1, 4), (2, 1), (1, 1))


def test_convolutions_after_a_measured_size(camshaft):
    net = Variants()
    x = net.op("Relu", net.op("Conv", net.input(6, 16, 12, 12), net.weights(32, 16, 3, 3, scale=0.1)))
    part = net.op("Slice", x, given(net, "starts", 2), given(net, "ends", 2), [0, 3])
    y = net.op("Relu", net.op("Conv", part, net.weights(32, 32, 3, 3, scale=0.1), pads=[1, 1, 1, 1]))
    net.out("MatMul", net.op("ReduceMax", y, axes=[2, 3], keepdims=0), net.weights(32, 24))
    check(net, camshaft, "starts ends", ([1, 2], [4, 9]), ([3, 0], [3, 5]), ([0, -1], [9, 99]))


def test_empty_tensors(camshaft):
    net = Variants()
    picture = net.op("Relu", net.op("Conv", net.input("n", 8, 6, 6), net.weights(16, 8, 3, 3)))
    net.out("MaxPool", picture, kernel_shape=[2, 2], wanted=(0, 1))
    net.out("ReduceSum", picture, [0])
    net.out("GlobalAveragePool", net.op("ConvTranspose", picture, net.weights(16, 4, 2, 2), strides=[2, 2]))
    left, right = net.input("n", "k"), net.input("k", "m")
    net.out("Sigmoid", net.op("Add", net.op("MatMul", left, right), net.input(1)))
    net.out("Relu", net.op("Gemm", left, net.input("k", 16), net.weights(16)))
    net.out("Softmax", left)
    net.out("ReduceMax", left, axes=[1])
    net.out("Concat", net.op("Exp", left), net.input(2, "k"), net.op("Transpose", right), axis=0)
    net.out("Pad", left, [1, 0, 0, 2], 3.0)
    net.out("AveragePool", net.input(1, 2, "w"), kernel_shape=[3])
    check(
        net,
        camshaft,
        "n k m w",
        (2, 3, 4, 5),
        (0, 3, 4, 2),
        (2, 0, 4, 3),
        (2, 3, 0, 2),
        (0, 0, 0, 2),
        (1, 5, 2, 4),
    )


def test_a_size_whose_formula_doubles_with_each_layer(camshaft):
    net = Variants()
    x = net.input("n")
    for _ in range(24):
        x = net.op("Concat", *(net.op("Slice", x, [start], [-1], [0], [3]) for start in range(3)), axis=0)
    net.out("Neg", x)
    check(net, camshaft, "n", (100,), (31,), (5,))


@pytest.mark.parametrize(
    ("kind", "values", "facts"),
    [
        ("Reshape", [5, 5], ["12 elements", "[5,5]"]),
        ("Reshape", [-1, -1], ["more than one -1"]),
        ("Reshape", [-2, -6], ["[-2,-6]", "negative"]),
        ("Expand", [2, 4], ["[3,4] and [2,4]", "broadcast"]),
        ("Tile", [1, -3], ["[1,-3]", "negative"]),
        ("Pad", [-2, 0, -2, 0], ["more than all of axis 0"]),
    ],
)
def test_sizes_that_do_not_fit(camshaft, kind, values, facts):
    net = Variants()
    net.out(kind, net.input(3, 4), given(net, "values", len(values)))
    assert_mentions(error_of(net, camshaft, values=values), f'"{kind} 0"', *facts)


def test_a_size_beyond_any_memory(camshaft):
    net = Variants()
    net.out("ConstantOfShape", given(net, "shape", 2))
    assert error_of(net, camshaft, shape=[2**40, 2**40])
    assert error_of(net, camshaft, shape=[2**30, 2**20])


@pytest.mark.parametrize(("kind", "stray"), [("Gather", 5), ("GatherElements", -6), ("GatherND", 2**40)])
def test_an_index_out_of_range(camshaft, kind, stray):
    net = Variants()
    net.out(kind, net.input(5, 1), net.op("Unsqueeze", given(net, "indices", "n"), [1]))
    check(net, camshaft, "n indices", (3, [4, -5, 0]), (0, []))
    message = error_of(net, camshaft, n=3, indices=[1, stray, 2])
    assert_mentions(message, f'"{kind} 1"', f"index {stray} is outside an axis of size 5")


def test_one_stray_among_many_indices(camshaft):
    net = Variants()
    net.out(
        "Gather",
        net.weights(7),
        net.op("Cast", given(net, "indices", 50_000, dtype=np.int32), to=TensorProto.INT64),
    )
    indices = np.arange(50_000) % 7
    net.check(camshaft, {"indices": indices})
    indices[-1] = 7
    assert_mentions(error_of(net, camshaft, indices=indices), "index 7 is outside")
