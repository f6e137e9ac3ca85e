"""Tiling through the program, on the CPU. tests/stress/tiling_test.cpp tries random networks."""

import re
import resource
import signal
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx.helper import make_node as node

from support import PROGRAM, assert_mentions, port

CPU = ("--device", "cpu", "--threads", "1")


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.2, shape).astype(np.float32)


def widen_and_narrow(source="x", target="y"):
    """Two convolutions with a large tensor between them."""
    return [
        node("Conv", [source, "widen"], ["wide"], "widen", pads=[1] * 4),
        node("Conv", ["wide", "narrow"], [target], "narrow", pads=[1] * 4),
    ]


WEIGHTS = {"widen": noise(32, 2, 3, 3), "narrow": noise(2, 32, 3, 3)}


def convolutions(camshaft, shape):
    return camshaft.model(widen_and_narrow(), [port("x", shape)], [port("y", shape)], WEIGHTS)


def regions(camshaft, model, *options):
    return camshaft.json("inspect", model, *CPU, *options)["memory"]["tiling"]


def assert_agrees(camshaft, model, x, *options):
    got = camshaft.run(model, *CPU, "--input", camshaft.save("x.npy", x), *options)
    peer = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for ours, theirs in zip(got, peer.run(None, {"x": x}), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, strict=True)


def test_a_batch_is_split_before_space(camshaft):
    model = convolutions(camshaft, [5, 2, 61, 67])
    (region,) = regions(camshaft, model, "--memory", "800KiB")
    assert (region["split"], region["tiles"]) == ("[1,2,61,67] of [5,2,61,67]", 5)
    assert region["nodes"] == ["widen", "narrow"]
    (region,) = regions(camshaft, model, "--memory", "200KiB")
    assert re.fullmatch(r"\[1,2,[1-4]\d,[1-4]\d\] of \[5,2,61,67\]", region["split"])


@pytest.mark.parametrize("batch", [0, 1, 7, 40])
def test_an_open_batch_is_split_as_it_comes(camshaft, batch):
    model = convolutions(camshaft, ["n", 2, 31, 33])
    options = ("--shape", "x=0..2..40x2x31x33", "--memory", "600KiB")
    assert regions(camshaft, model, *options)[0]["tiles"] > 8
    assert_agrees(camshaft, model, noise(batch, 2, 31, 33), *options)


def test_an_open_batch_with_no_range_only_adds_tiles(camshaft):
    model = convolutions(camshaft, ["n", 2, 61, 67])
    camshaft("build", model, "-o", "tiled.engine", *CPU, "--memory", "200KiB")
    x = camshaft.save("x.npy", noise(9, 2, 61, 67))
    (whole,) = camshaft.run(model, *CPU, "--input", x)
    np.testing.assert_allclose(camshaft.run("tiled.engine", *CPU, "--input", x)[0], whole, atol=1e-4)


def test_open_rows_and_columns_must_be_fixed(camshaft):
    model = convolutions(camshaft, [1, 2, "h", "w"])
    message = camshaft.error(
        "inspect", model, *CPU, "--shape", "x=1x2x8..64..256x8..64..256", "--memory", "1MiB"
    )
    assert_mentions(message, 'input "x" is f32[1,2,h,w]', "--shape fixes")
    assert_agrees(camshaft, model, noise(1, 2, 256, 255), "--memory", "1MiB")  # The input's file fixes them.


def test_a_global_operator_ends_a_region(camshaft):
    nodes = [
        *widen_and_narrow(target="features"),
        node("InstanceNormalization", ["features", "ones", "ones"], ["normal"], "norm"),
        node("Conv", ["normal", "widen"], ["again"], "widen_again"),
        node("Conv", ["again", "narrow"], ["y"], "narrow_again"),
    ]
    constants = WEIGHTS | {"ones": np.ones(2, np.float32)}
    model = camshaft.model(nodes, [port("x", [1, 2, 101, 99])], [port("y", [1, 2, 97, 95])], constants)
    tiled = [region["nodes"] for region in regions(camshaft, model, "--memory", "600KiB")]
    assert tiled == [["widen", "narrow"], ["widen_again", "narrow_again"]]
    assert_agrees(camshaft, model, noise(1, 2, 101, 99), "--memory", "600KiB")


def test_a_constant_that_is_joined_on_is_tiled_too(camshaft):
    nodes = [
        node("Conv", ["x", "widen"], ["wide"], "widen", pads=[1] * 4),
        node("Concat", ["wide", "grid"], ["joined"], "join", axis=1),
        node("Conv", ["joined", "narrow"], ["y"], "narrow"),
    ]
    constants = WEIGHTS | {"grid": noise(1, 1, 101, 99), "narrow": noise(2, 33, 3, 3)}
    model = camshaft.model(nodes, [port("x", [1, 2, 101, 99])], [port("y", [1, 2, 99, 97])], constants)
    assert regions(camshaft, model, "--memory", "600KiB")[0]["nodes"] == ["widen", "join", "narrow"]
    assert_agrees(camshaft, model, noise(1, 2, 101, 99), "--memory", "600KiB")


def test_outputs_may_repeat_be_inputs_or_be_measured(camshaft):
    shape = [1, 2, 101, 99]
    nodes = [
        *widen_and_narrow(),
        node("Identity", ["y"], ["twin"]),
        node("Identity", ["x"], ["echo"]),
        node("ReduceMax", ["x"], ["peaks"], axes=[0, 1, 2], keepdims=0),
        node("Greater", ["peaks", "half"], ["high"]),
        node("NonZero", ["high"], ["places"]),
    ]
    outputs = [
        port("y", shape),
        port("twin", shape),
        port("echo", shape),
        port("places", [1, None], np.int64),
    ]
    model = camshaft.model(nodes, [port("x", shape)], outputs, WEIGHTS | {"half": np.float32(0.5)})
    assert regions(camshaft, model, "--memory", "400KiB")
    assert_agrees(camshaft, model, noise(*shape), "--memory", "400KiB")


def test_a_branch_is_tiled(camshaft):
    shape = [1, 2, 101, 99]
    nodes = [
        node("ReduceMax", ["x"], ["peak"], keepdims=0),
        node("Cast", ["peak"], ["is_lit"], to=9),
        node(
            "If",
            ["is_lit"],
            ["y"],
            then_branch=helper.make_graph(widen_and_narrow(target="a"), "then", [], [port("a", shape)]),
            else_branch=helper.make_graph([node("Neg", ["x"], ["b"])], "else", [], [port("b", shape)]),
        ),
    ]
    model = camshaft.model(nodes, [port("x", shape)], [port("y", shape)], WEIGHTS)
    assert regions(camshaft, model, "--memory", "1200KiB")
    assert_agrees(camshaft, model, noise(*shape), "--memory", "1200KiB")


def test_eight_bit_steps_know_where_the_real_borders_are(camshaft):
    """Padding with a zero point other than 0 takes a correction that depends on the position."""
    rng = np.random.default_rng(0)
    constants = {
        "scale": np.float32(0.02),
        "zero": np.uint8(101),
        "none": np.int8(0),
        "widen": rng.integers(-9, 9, (32, 2, 3, 3), np.int8),
        "narrow": rng.integers(-3, 4, (2, 32, 5, 5), np.int8),
    }

    def convolve(source, weights, target, **attributes):
        inputs = [source, "scale", "zero", weights, "scale", "none", "scale", "zero"]
        return node("QLinearConv", inputs, [target], **attributes)

    nodes = [
        convolve("x", "widen", "wide", pads=[1] * 4),
        convolve("wide", "narrow", "y", pads=[2] * 4, strides=[2, 2]),
    ]
    model = camshaft.model(
        nodes, [port("x", [1, 2, 151, 163], np.uint8)], [port("y", [1, 2, 76, 82], np.uint8)], constants
    )
    x = camshaft.save("x.npy", rng.integers(0, 256, (1, 2, 151, 163), np.uint8))
    assert regions(camshaft, model, "--memory", "200KiB")
    (whole,) = camshaft.run(model, *CPU, "--input", x)
    assert len(np.unique(whole)) > 50
    np.testing.assert_array_equal(camshaft.run(model, *CPU, "--input", x, "--memory", "200KiB")[0], whole)


def test_bench_and_check_take_a_tiled_engine(camshaft):
    camshaft(
        "build", convolutions(camshaft, [1, 2, 61, 67]), "-o", "tiled.engine", *CPU, "--memory", "200KiB"
    )
    assert regions(camshaft, "tiled.engine")
    camshaft("check", "tiled.engine", *CPU)
    assert_mentions(
        camshaft("bench", "tiled.engine", *CPU, "--seconds", 0, "--profile").stdout, "widen", "narrow"
    )


def run_under(limit, amount, folder, *arguments):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(limit, (amount, amount))

    command = [PROGRAM, "run", *arguments, *CPU, "--output", "out"]
    return subprocess.run(
        command, cwd=folder, preexec_fn=restrict, capture_output=True, text=True, check=False
    )


def test_arrays_are_mapped_rather_than_loaded(camshaft):
    x = np.arange(24 << 20, dtype=np.int32)
    model = camshaft.model(
        [node("Neg", ["x"], ["y"])], [port("x", x.shape, x.dtype)], [port("y", x.shape, x.dtype)]
    )
    done = run_under(
        resource.RLIMIT_DATA, x.nbytes * 2 // 3, camshaft.folder, model, "--input", camshaft.save("x.npy", x)
    )
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(camshaft.folder / "out/output_0.npy"), -x)


@pytest.mark.skipif("sanitize" in str(PROGRAM), reason="a sanitizer's memory would be limited too")
def test_planning_takes_no_memory_for_the_length_of_an_axis(camshaft):
    """Reflection is not linear, and a record of what each position reads would take 64 MiB."""
    length = 4 << 20
    nodes = [
        node("Pad", ["x", "pads"], ["padded"], mode="reflect"),
        node("Conv", ["padded", "widen"], ["wide"], strides=[2]),
        node("Conv", ["wide", "narrow"], ["y"], strides=[8]),
    ]
    constants = {"pads": np.array([0, 0, 3, 0, 0, 4]), "widen": noise(4, 1, 8), "narrow": noise(1, 4, 8)}
    model = camshaft.model(nodes, [port("x", [1, 1, length])], [port("y", [1, 1, length // 16])], constants)
    x = noise(1, 1, length)
    options = ("--input", camshaft.save("x.npy", x), "--memory", "8MiB")
    done = run_under(resource.RLIMIT_DATA, 64 << 20, camshaft.folder, model, *options)
    assert done.returncode == 0, done.stderr
    (expected,) = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    np.testing.assert_allclose(np.load(camshaft.folder / "out/output_0.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_long_resize_is_tiled(camshaft, mode):
    nodes = [
        node("Resize", ["x", "", "scales"], ["long"], "resize", mode=mode),
        node("Conv", ["long", "widen"], ["wide"], pads=[1, 1]),
        node("Conv", ["wide", "narrow"], ["y"], strides=[2]),
    ]
    constants = {"scales": np.float32([1, 1, 1.5]), "widen": noise(32, 1, 3), "narrow": noise(1, 32, 2)}
    model = camshaft.model(nodes, [port("x", [1, 1, 1 << 16])], [port("y", [1, 1, 3 << 14])], constants)
    (region,) = regions(camshaft, model, "--memory", "1MiB")
    assert "resize" in region["nodes"]
    # ONNX Runtime's coordinates are too coarse this far along, so the judge is the engine with no tiles.
    given = *CPU, "--input", camshaft.save("x.npy", noise(1, 1, 1 << 16))
    (whole,) = camshaft.run(model, *given)
    np.testing.assert_allclose(camshaft.run(model, *given, "--memory", "1MiB")[0], whole, atol=1e-6)


def test_a_long_gather_by_a_table_is_tiled(camshaft):
    picks = np.arange(50_000) * 4 // 5
    nodes = [
        node("Conv", ["x", "widen"], ["wide"]),
        node("Gather", ["wide", "picks"], ["long"], "gather", axis=2),
        node("Conv", ["long", "narrow"], ["y"], pads=[1, 1]),
    ]
    constants = {"picks": picks, "widen": noise(32, 1, 1), "narrow": noise(1, 32, 3)}
    model = camshaft.model(nodes, [port("x", [1, 1, 40_000])], [port("y", [1, 1, 50_000])], constants)
    given = *CPU, "--input", camshaft.save("x.npy", noise(1, 1, 40_000))
    (whole,) = camshaft.run(model, *given)
    np.testing.assert_allclose(camshaft.run(model, *given, "--memory", "2MiB")[0], whole, atol=1e-4)


def test_no_output_changes_if_one_has_no_room(camshaft):
    nodes = [node("ReduceMax", ["x"], ["small"]), node("Neg", ["x"], ["large"])]
    model = camshaft.model(nodes, [port("x", [100_000])], [port("small", [1]), port("large", [100_000])])
    former = camshaft.save("out/output_0.npy", np.float32([7]))
    done = run_under(resource.RLIMIT_FSIZE, 100_000, camshaft.folder, model)
    assert done.returncode == 1
    assert_mentions(done.stderr, "output_1.npy", "cannot write")
    assert list(former.parent.iterdir()) == [former]
    assert np.load(former) == 7


def test_no_output_changes_if_a_folder_is_in_the_way_of_one(camshaft):
    model = camshaft.identity([3], names=("a", "b"))
    former = camshaft.save("out/output_0.npy", np.float32([7]))
    (former.parent / "output_1.npy").mkdir()
    assert_mentions(camshaft.error("run", model, *CPU, "--output", "out"), "output_1.npy", "cannot write")
    assert np.load(former).tolist() == [7]


def test_an_output_may_replace_the_input_that_it_came_from(camshaft):
    model = camshaft.model([node("Neg", ["x"], ["y"])], [port("x", [5000])], [port("y", [5000])])
    path = camshaft.save("out/output_0.npy", noise(5000))
    camshaft("run", model, *CPU, "--input", path, "--output", "out")
    np.testing.assert_array_equal(np.load(path), -noise(5000))
