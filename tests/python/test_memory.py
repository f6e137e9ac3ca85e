"""The memory budget."""

import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import camshaft as package
from package_support import ON_STANDIN
from support import PROGRAM, ROOT, assert_mentions, port

MEBIBYTE = 1 << 20
CPU = ("--device", "cpu", "--threads", "1")


def noise(*shape):
    return np.random.default_rng(len(shape)).normal(0, 0.1, shape).astype(np.float32)


def least_budget(model, **options):
    with pytest.raises(package.ArgumentError) as refusal:
        package.build(model, device="cpu", memory=1, **options)
    return re.search(r"would work is (\d+[KM]iB)", str(refusal.value))[1]


def assert_runs_right(engine, model, x):
    peer = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(engine.run({"x": x})["y"], peer.run(None, {"x": x})[0], rtol=1e-3, atol=1e-4)


def convolutions(camshaft, shape, layers=3):
    names = ["x", *(f"t{k}" for k in range(1, layers)), "y"]
    nodes = [
        helper.make_node("Conv", [names[k], f"w{k}"], [names[k + 1]], f"conv{k}", pads=[1] * 4)
        for k in range(layers)
    ]
    weights = {f"w{k}": noise(shape[1], shape[1], 3, 3) / (k + 2) for k in range(layers)}
    return camshaft.model(nodes, [port("x", shape)], [port("y", shape)], weights)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("512MiB", 512 << 20),
        ("1.5 GB", 1_500_000_000),
        ("2g", 2 << 30),
        ("65536kib", 64 << 20),
        (10**8, 10**8),
    ],
)
def test_amounts_are_read_as_people_write_them(camshaft, text, expected):
    assert package.build(camshaft.identity([2]), device="cpu", memory=text).memory.budget == expected


@pytest.mark.parametrize("text", ["", "lots", "0", "-1GiB", "5 bits", "1e9", "nan", "9999999TiB"])
def test_a_bad_amount_is_wrong_usage(camshaft, text):
    message = camshaft.error("bench", camshaft.identity([2]), f"--memory={text} ", status=2)
    assert_mentions(message, "--memory", "512MiB")


def test_a_refusal_names_the_step_and_a_budget_that_works(camshaft):
    shape = [1, 16, 40, 40]
    model = convolutions(camshaft, shape)
    message = camshaft.error("build", model, "-o", "model.engine", *CPU, "--memory", "10KiB")
    assert_mentions(message, 'node "conv', "this step needs", "the budget is 10.0 KiB", "weights")
    least = int(re.search(r"--memory (\d+)KiB", message)[1])
    camshaft.error("build", model, "-o", "model.engine", *CPU, "--memory", f"{least - 1}KiB")
    camshaft("build", model, "-o", "model.engine", *CPU, "--memory", f"{least}KiB")

    engine = package.load(camshaft.folder / "model.engine", device="cpu", threads=1)
    assert engine.memory.total <= engine.memory.budget == least * 1024
    assert_runs_right(engine, model, noise(*shape))


def test_inspect_shows_the_parts_and_what_is_alive_at_the_peak(camshaft):
    model = convolutions(camshaft, [1, 16, 64, 64])
    memory = camshaft.json("inspect", model, *CPU, "--memory", "64MiB")["memory"]
    tensor = 16 * 64 * 64 * 4
    assert (memory["budget"], memory["budget_was_given"], memory["tiling"]) == (64 * MEBIBYTE, True, [])
    assert memory["activations"] == memory["peak_live"] == 2 * tensor
    assert [(each["type"], each["bytes"]) for each in memory["live_at_peak"]] == [
        ("f32[1,16,64,64]", tensor)
    ] * 2
    assert memory["workspace"] > 0
    parts = ("weights", "activations", "workspace", "staging", "overhead")
    assert memory["total"] == sum(memory[part] for part in parts)
    text = camshaft("inspect", model, *CPU, "--memory", "64MiB").stdout
    assert_mentions(
        text, "of a budget of 64.00 MiB", "workspace", "alive at the peak", "0.25 MiB  f32[1,16,64,64]"
    )


def test_fusion_holds_back_where_it_would_keep_too_much_alive(camshaft):
    """Each branch reads the whole input, so tiles cannot help."""
    shape = [512, 512]
    nodes = [helper.make_node("CumSum", ["x", "axis0"], ["s0"])]
    nodes += [helper.make_node("CumSum", [f"s{k - 1}", f"axis{k % 2}"], [f"s{k}"]) for k in range(1, 8)]
    for k in range(1, 8):
        nodes.append(helper.make_node("Max", [f"m{k - 1}" if k > 1 else "s0", f"s{k}"], [f"m{k}"]))
    nodes.append(helper.make_node("Tanh", ["m7"], ["y"]))
    axes = {"axis0": np.array(0), "axis1": np.array(1)}
    model = camshaft.model(nodes, [port("x", shape)], [port("y", shape)], axes)
    assert package.build(model, device="cpu", threads=1).memory.activations == 8 * MEBIBYTE
    engine = package.build(model, device="cpu", threads=1, memory="4MiB")
    assert engine.memory.activations == 3 * MEBIBYTE
    assert_runs_right(engine, model, np.abs(noise(*shape)) * 1e-15)


def test_a_table_that_is_read_where_it_lies_counts_once(camshaft):
    nodes = [helper.make_node("Gather", ["table", "x"], ["y"])]
    model = camshaft.model(
        nodes, [port("x", [4], np.int64)], [port("y", [4, 1024])], {"table": noise(2048, 1024)}
    )
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="table.bin")
    engine = package.build(model, device="cpu", threads=1, memory="9MiB")
    assert engine.memory.weights == 8 * MEBIBYTE
    assert_runs_right(engine, model, np.array([0, 5, 2047, 9]))


def test_a_range_is_budgeted_at_its_most(camshaft):
    model = convolutions(camshaft, ["batch", 16, 24, 24])
    shapes = {"x": ((1, 2, 16), 16, 24, 24)}
    engine = package.build(model, device="cpu", shapes=shapes, memory=least_budget(model, shapes=shapes))
    for batch in (1, 16, 7):
        assert_runs_right(engine, model, noise(batch, 16, 24, 24))


def test_a_run_beyond_the_budget_leaves_the_context_usable(camshaft):
    model = convolutions(camshaft, ["batch", 16, 24, 24])
    context = package.build(model, device="cpu", threads=1, memory="2MiB").create_context()
    assert_runs_right(context, model, noise(2, 16, 24, 24))
    with pytest.raises(package.DeviceError, match=r"over the memory budget: .* of 2\.0 MiB is left"):
        context.run({"x": noise(100, 16, 24, 24)})
    assert_runs_right(context, model, noise(2, 16, 24, 24))


def test_the_segments_of_a_program_share_one_budget(camshaft):
    shape = [128, 128]
    steps = [
        helper.make_node("MatMul", ["state", "w"], ["p"]),
        helper.make_node("MatMul", ["p", "w"], ["next"]),
    ]
    body = helper.make_graph(
        [*steps, helper.make_node("Identity", ["go"], ["more"])],
        "body",
        [port("i", [], np.int64), port("go", [], bool), port("state", shape)],
        [port("more", [], bool), port("next", shape)],
    )
    nodes = [
        helper.make_node("Relu", ["x"], ["r"]),
        helper.make_node("Loop", ["n", "", "r"], ["y"], body=body),
    ]
    constants = {"n": np.array(20), "w": noise(*shape) * 0.8}
    model = camshaft.model(nodes, [port("x", shape)], [port("y", shape)], constants)
    engine = package.build(model, device="cpu", memory=least_budget(model))
    assert engine.memory.staging >= 2 * 128 * 128 * 4
    assert_runs_right(engine, model, noise(*shape))


def test_a_gpus_tuner_tries_a_sample_of_what_does_not_fit(camshaft, monkeypatch):
    for name, value in (ON_STANDIN | {"CAMSHAFT_CANDIDATES": "2"}).items():
        monkeypatch.setenv(name, value)
    shape = [256, 256]
    model = camshaft.model(
        [helper.make_node("Softmax", ["x"], ["y"])], [port("x", shape)], [port("y", shape)]
    )
    log = camshaft("check", model, "--device", "cuda", "--memory", "13.1MiB", "--verbose").stderr
    assert re.search(r"on a sample of f32\[128,256\]: loops.* us", log), log
    assert "dropped" not in log


@pytest.mark.skipif("sanitize" in str(PROGRAM), reason="a sanitizer's memory would be measured too")
def test_the_system_sees_the_budget_kept(camshaft):
    """Winograd's weights alone would take 108 MiB."""
    model = convolutions(camshaft, [1, 512, 24, 24])
    gauge = [sys.executable, ROOT / "bench/peak_memory.py", "--device", "cpu", "--limit", "100", "--"]
    command = [*gauge, PROGRAM, "run", model, *CPU, "--output", camshaft.folder / "results"]
    kept = subprocess.run([*command, "--memory", "100MiB"], capture_output=True, text=True, check=False)
    assert kept.returncode == 0, kept.stderr
    assert "OVER THE LIMIT" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
