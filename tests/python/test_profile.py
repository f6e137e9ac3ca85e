"""Each step's work, rates and floor, and the Chrome trace."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper

import camshaft as package
from support import DIGITS, PROGRAM, assert_mentions, port, random_array

QUICKLY = ("--seconds", 0)
CPU = ("--device", "cpu")


def product(camshaft, rows="n"):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    return camshaft.model(
        [node], [port("x", [rows, 48])], [port("y", [rows, 16])], {"w": random_array((48, 16))}
    )


def steps_of(camshaft, model, *options):
    return camshaft.json("bench", model, "--profile", *QUICKLY, *options)["steps"]


def test_work_is_counted_at_the_sizes_that_ran(camshaft):
    camshaft("build", product(camshaft), "-o", "e", *CPU)
    (step,) = steps_of(camshaft, "e", *CPU, "--input", camshaft.save("x.npy", random_array((7, 48))))
    assert (step["flop"], step["bytes"]) == (2 * 7 * 48 * 16, 4 * (7 * 48 + 48 * 16 + 7 * 16))
    assert step["tflop_per_second"] == pytest.approx(step["flop"] / 1e12 / (step["ms"] / 1000))
    assert step["gb_per_second"] == pytest.approx(step["bytes"] / 1e9 / (step["ms"] / 1000))
    assert (step["floor_ms"], step["over_floor"]) == (None, None)
    assert "no floors" in camshaft("bench", "e", "--profile", *CPU, *QUICKLY).stdout


def test_a_grouped_convolution_counts_its_own_channels_and_the_pixels_that_it_reaches(camshaft):
    node = helper.make_node("Conv", ["x", "w"], ["y"], group=2, strides=[2, 2])
    model = camshaft.model(
        [node], [port("x", [1, 8, 10, 10])], [port("y", [1, 6, 5, 5])], {"w": random_array((6, 4, 1, 1))}
    )
    (step,) = (step for step in steps_of(camshaft, model, *CPU) if step["operation"] == "Conv")
    assert (step["flop"], step["bytes"]) == (2 * 6 * 25 * 4, 4 * (8 * 25 + 6 * 4 + 6 * 25))


def test_a_gather_is_not_charged_for_its_whole_table(camshaft):
    node = helper.make_node("Gather", ["table", "i"], ["y"])
    model = camshaft.model(
        [node], [port("i", [2], np.int64)], [port("y", [2, 8])], {"table": random_array((999, 8))}
    )
    steps = steps_of(camshaft, model, *CPU)
    assert 2 * 4 * 16 <= sum(step["bytes"] for step in steps) < 1000
    assert {step["tflop_per_second"] for step in steps} == {None}


def test_sizes_that_depend_on_the_data_give_no_work(camshaft):
    node = helper.make_node("NonZero", ["x"], ["y"])
    model = camshaft.model([node], [port("x", [9])], [port("y", [1, "found"], np.int64)])
    assert None in {step["bytes"] for step in steps_of(camshaft, model, *CPU)}


def test_tiles_add_up_to_the_whole_and_their_margins(camshaft):
    nodes = [
        helper.make_node("Conv", ["x", "a"], ["wide"], pads=[1] * 4),
        helper.make_node("Conv", ["wide", "b"], ["y"], pads=[1] * 4),
    ]
    weights = {"a": random_array((32, 2, 3, 3)), "b": random_array((2, 32, 3, 3))}
    model = camshaft.model(nodes, [port("x", [1, 2, 61, 67])], [port("y", [1, 2, 61, 67])], weights)
    assert camshaft.json("inspect", model, *CPU, "--memory", "200KiB")["memory"]["tiling"]
    whole = 2 * 2 * 61 * 67 * 32 * 2 * 9
    assert sum(step["flop"] for step in steps_of(camshaft, model, *CPU)) == whole
    assert (
        whole
        < sum(step["flop"] for step in steps_of(camshaft, model, *CPU, "--memory", "200KiB"))
        < 2 * whole
    )


def test_python_counts_every_trip_of_a_loop():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (int64 n, float[4, 4] x) => (float[4, 4] y) {
          y = Loop(n, , x) <body = b (int64 i, bool c, float[4, 4] v) => (bool d, float[4, 4] w) {
            d = Identity(c)  w = MatMul(v, x) }>
        }""")
    engine = package.build(model.SerializeToString(), device="cpu")
    roofline = engine.create_context().roofline({"n": np.array(5), "x": np.eye(4, dtype=np.float32)})
    assert len(roofline.steps) == len(engine.steps)
    assert sum(cost.flop for cost in roofline.steps) == 5 * 2 * 4**3
    assert (roofline.flop_per_second, roofline.bytes_per_second) == ({}, None)


def test_a_stored_gpu_plan_has_floors_at_the_peaks_of_its_precision(camshaft, monkeypatch):
    for name in ("CAMSHAFT_CUDA_DRIVER", "CAMSHAFT_NVRTC"):
        monkeypatch.setenv(name, str(PROGRAM.parents[1] / "lib/libcamshaft_standin.so"))
    monkeypatch.setenv("CAMSHAFT_CANDIDATES", "0")
    camshaft("build", product(camshaft, 8), "-o", "e", "--device", "cuda", "--kernels", "plain")
    report = camshaft.json("bench", "e", "--profile", *QUICKLY)
    flop, bandwidth = report["peaks"]["flop_per_second"], report["peaks"]["bytes_per_second"]
    assert flop["int8"] == flop["fp8"] == 2 * flop["fp16"] == 4 * flop["tf32"] == 32 * flop["fp32"]
    assert bandwidth == 64e9
    (step,) = report["steps"]
    assert step["floor_ms"] == pytest.approx(
        1000 * max(step["flop"] / flop["fp32"], step["bytes"] / bandwidth)
    )
    assert step["over_floor"] == pytest.approx(step["ms"] / step["floor_ms"])
    assert_mentions(
        camshaft("bench", "e", "--profile", *QUICKLY).stdout, "x floor", "floors add up", "64 GB/s"
    )


def test_a_trace_lays_the_steps_end_to_end(camshaft):
    steps = steps_of(camshaft, DIGITS / "model.onnx", "--trace", "trace.json")
    events = json.loads((camshaft.folder / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["dur"] for span in spans] == pytest.approx([1000 * step["ms"] for step in steps])
    assert [span["ts"] for span in spans] == pytest.approx(
        np.cumsum([0] + [span["dur"] for span in spans[:-1]])
    )
    assert [span["args"]["nodes"] for span in spans] == [step["nodes"] for step in steps]


def test_names_in_a_trace_stay_text(camshaft):
    name = '"}],\\\x1b[2J\né@@'
    model = camshaft.model([helper.make_node("Relu", ["x"], ["y"], name)], [port("x", [4])], [port("y", [4])])
    model.write_bytes(model.read_bytes().replace(b"@@", b"\xff\xc3"))
    assert "share" not in camshaft("bench", model, "--trace", "trace.json", *QUICKLY).stdout
    text = (camshaft.folder / "trace.json").read_bytes()
    assert not re.search(rb"[^\n -~]", text)
    assert json.loads(text)["traceEvents"][-1]["args"]["nodes"] == [name.replace("@", "\ufffd")]


def test_a_trace_that_cannot_be_written_is_an_error(camshaft):
    model = product(camshaft)
    before = model.read_bytes()
    assert_mentions(camshaft.error("bench", model, "--trace", "absent/t.json"), "absent", "does not exist")
    assert_mentions(camshaft.error("bench", model, "--trace", "."), "folder", "trace.json")
    assert_mentions(camshaft.error("bench", model, "--trace", model), "overwritten")
    assert_mentions(camshaft.error("bench", model, "--trace", "/dev/full", *QUICKLY), "/dev/full", "space")
    assert model.read_bytes() == before
