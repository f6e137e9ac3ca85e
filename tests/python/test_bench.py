"""The benchmark must not call a wrong answer right, nor a refusal a crash."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from accuracy import BOUNDS, Trial, judge
from chart import read_table
from measure import Measurement
from report import Result, means_of
from support import CASES, DIGITS, PROGRAM, ROOT, port, random_array
from windows import judge_windows
from zoo import NETWORKS, PeerTime, Sample, parse_row, read_batch, standard_rows


def passes(name, got, expected, model=None, inputs=None):
    return judge(Trial(NETWORKS[name], model, Sample(inputs, expected), got, BOUNDS["fp16"])).passed


def add_network(zoo, name, model, offset=0):
    """Puts `model` in the zoo under a network's name, with the digit classifier's data."""
    session = onnxruntime.InferenceSession(DIGITS / "model.onnx", providers=["CPUExecutionProvider"])
    for number in range(2):
        (folder := zoo / name / f"test_data_set_{number}").mkdir(parents=True)
        picture = random_array((1, 1, 8, 8), seed=number) / 100
        (result,) = session.run(None, {"picture": picture})
        onnx.save_tensor(numpy_helper.from_array(picture, "picture"), folder / "input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(result + np.float32(offset)), folder / "output_0.pb")
    (zoo / name / "model.onnx").symlink_to(model)


def run_bench(zoo, *arguments):
    command = [sys.executable, ROOT / "bench/run.py", "--zoo", zoo, "--camshaft", PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_table_tells_right_from_wrong_and_refused(tmp_path):
    add_network(tmp_path, "resnet50", DIGITS / "model.onnx")
    add_network(tmp_path, "mobilenetv2", DIGITS / "model.onnx", offset=0.01)
    add_network(tmp_path, "vit-base", CASES / "broken/empty_file/model.onnx")
    done = run_bench(
        tmp_path,
        "--device",
        "cpu",
        "--seconds",
        "0.01",
        "resnet50:5",
        "mobilenetv2",
        "vit-base",
        "--json",
        tmp_path / "table.json",
    )
    rows = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert " ok " in rows["resnet50:5"]
    assert " WRONG " in rows["mobilenetv2:1"]
    assert "refused" in rows["vit-base:1"]
    assert done.returncode == 1
    saved = json.loads((tmp_path / "table.json").read_text())
    assert [row["result"] for row in saved["rows"]] == ["ok", "WRONG", "refused"]
    (mean,) = saved["geometric_means"]
    assert mean["value"] == pytest.approx(saved["rows"][0]["peer_ms"] / saved["rows"][0]["median_ms"])
    assert f"{mean['value']:.2f} over 1 row;" in done.stdout.splitlines()[-1]


def test_a_gpu_row_is_built_cold_and_then_from_the_same_cache(tmp_path):
    add_network(tmp_path, "resnet50", DIGITS / "model.onnx")
    # It notes whether its cache is there, and runs the real program on the CPU.
    (program := tmp_path / "program").write_text(f"""#!{sys.executable}
import os, pathlib, sys
words = ["cpu" if word == "cuda" else word for word in sys.argv[1:]]
if "--cache" in words:
    cache = pathlib.Path(words[words.index("--cache") + 1])
    print("warning: warm" if cache.exists() else "warning: cold", file=sys.stderr, flush=True)
    cache.mkdir(exist_ok=True)
os.execv({str(PROGRAM)!r}, ["camshaft", *words])
""")
    program.chmod(0o755)
    options = "--device", "cuda", "--seconds", "0.01", "--json", tmp_path / "table.json"
    done = run_bench(tmp_path, "--camshaft", program, *options, "resnet50:1", "resnet50:2")
    assert re.findall("warning: (cold|warm)", done.stdout) == ["cold", "warm"] * 2
    assert all(row["warm_build_seconds"] for row in json.loads((tmp_path / "table.json").read_text())["rows"])


def test_an_8_bit_row_is_calibrated_and_checked(tmp_path):
    add_network(tmp_path, "resnet50", DIGITS / "model.onnx")
    add_network(tmp_path, "mobilenetv2", DIGITS / "model.onnx", offset=10)
    done = run_bench(
        tmp_path, "--device", "cpu", "--seconds", "0.01", "resnet50:2:int8", "mobilenetv2:2:int8"
    )
    rows = {line.split()[0]: line.split() for line in done.stdout.splitlines()}
    assert {"int8", "ok"} <= set(rows["resnet50:2"])
    assert {"int8", "WRONG"} <= set(rows["mobilenetv2:2"])


def test_a_missing_device_is_a_failure_and_not_a_refusal(tmp_path):
    add_network(tmp_path, "resnet50", DIGITS / "model.onnx")
    done = run_bench(tmp_path, "--device", "cuda:99", "resnet50")
    assert "FAILED" in done.stdout
    assert done.returncode == 1


def test_a_batch_mixes_the_samples(tmp_path):
    add_network(tmp_path, "resnet50", DIGITS / "model.onnx")
    (expected,) = read_batch(tmp_path / "resnet50", 8).outputs
    assert passes("resnet50", [expected], [expected])
    assert not passes("resnet50", [np.roll(expected, 2, axis=0)], [expected])


@pytest.mark.parametrize("fault", [np.nan, 1.1])
def test_one_bad_row_of_many_fails(fault):
    expected = np.ones((1000, 4), np.float32)
    got = expected.copy()
    got[617] = fault
    assert not passes("resnet50", [got], [expected])


def test_large_boxes_cannot_hide_wrong_scores():
    expected = np.concatenate([np.full((1, 4, 9), 600), np.full((1, 80, 9), 0.01)], axis=1)
    got = np.where(expected < 1, 0, expected)
    assert passes("resnet50", [got], [expected])
    assert not passes("yolov8n", [got], [expected])


def test_detections_match_in_any_order_but_one_to_one():
    expected = [random_array((3, 4)), np.int64([1, 2, 1]), random_array(3)]
    assert passes("fasterrcnn", [part[[2, 0, 1]] for part in expected], expected)
    assert not passes("fasterrcnn", [part[[0, 0, 1]] for part in expected], expected)
    assert not passes("fasterrcnn", [part[:2] for part in expected], expected)
    assert not passes("fasterrcnn", [expected[0], np.int64([1, 1, 1]), expected[2]], expected)


@pytest.mark.parametrize(("steps", "verdict"), [(3, True), (4, False)])
def test_quantised_logits_may_differ_by_three_steps(camshaft, steps, verdict):
    scale = helper.make_node("Constant", [], ["scale"], value=numpy_helper.from_array(np.float32(0.5)))
    nodes = [scale, helper.make_node("DequantizeLinear", ["x", "scale"], ["y"])]
    model = camshaft.model(nodes, [port("x", [2], np.uint8)], [port("y", [2])])
    assert passes("mobilenetv2-qdq", [np.float32([0.5 * steps, 1])], [np.float32([0, 1])], model) == verdict


@pytest.mark.parametrize(
    ("which", "verdict"), [([0, 0], True), ([1, 0], True), ([0, 1], False), ([2, 0], False)]
)
def test_an_index_may_differ_only_at_a_near_tie(camshaft, which, verdict):
    nodes = [helper.make_node("ReduceSum", [name, "axis"], [f"sum_{name}"], keepdims=0) for name in "ab"]
    nodes.append(helper.make_node("Max", ["sum_a", "sum_b"], ["best"]))
    model = camshaft.model(
        nodes, [port(name, [1, 1, 2]) for name in "ab"], [port("best", [1, 2])], {"axis": np.int64([1])}
    )
    inputs = {"a": np.float32([[[1, 1]]]), "b": np.float32([[[0.999, 0.9]]])}
    best = np.float32([[1, 1]])
    assert (
        passes("maxnet-small", [best, np.int32([which])], [best, np.int32([[0, 0]])], model, inputs)
        == verdict
    )


@pytest.mark.parametrize("spoilt", [None, (0, 0), (299, 0), (0, 399), (299, 399), (110, 250), (200, 140)])
def test_frames_are_checked_at_the_corners_and_along_bands(camshaft, spoilt):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["blurred"], pads=[16] * 4, dilations=[32, 32]),
        helper.make_node("ReduceSum", ["blurred", "axis"], ["best"], keepdims=0),
        helper.make_node("Cast", ["best"], ["which"], to=onnx.TensorProto.BOOL),
    ]
    outputs = [port("best", [1, 300, 400]), port("which", [1, 300, 400], bool)]
    constants = {"w": np.ones((1, 1, 2, 2), np.float32), "axis": np.int64([1])}
    model = camshaft.model(nodes, [port("x", [1, 1, 300, 400])], outputs, constants)
    inputs = {"x": random_array((1, 1, 300, 400))}
    got = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    if spoilt:
        got[0][0][spoilt] += 100
    trial = Trial(NETWORKS["maxnet"], model, Sample(inputs, []), got, BOUNDS["fp32"])
    assert judge_windows(trial, camshaft.folder).passed == (spoilt is None)


def test_recorded_times_are_for_one_card_and_precision():
    resnet = NETWORKS["resnet50"]
    assert resnet.recorded_ms(32, "NVIDIA H100 80GB HBM3", "fp16") == 1.55
    assert resnet.recorded_ms(32, "NVIDIA H100 80GB HBM3", "fp32") is None
    assert resnet.recorded_ms(32, "NVIDIA GH200 480GB", "fp16") is None
    assert {"resnet50:32", "resnet50:32:int8", "maxnet:1"} <= {str(row) for row in standard_rows("cuda:0")}
    assert {"resnet50:32", "maxnet:1"}.isdisjoint(str(row) for row in standard_rows("cpu"))


def test_only_the_two_target_cards_stand_in_for_each_other():
    vit = NETWORKS["vit-base"]
    assert vit.peer_time(32, "NVIDIA H100 80GB HBM3", "fp16") == PeerTime(3.13)
    assert vit.peer_time(32, "NVIDIA H200", "fp16") == PeerTime(3.13, "H100")
    assert vit.peer_time(32, "NVIDIA L4", "fp16") is None
    assert vit.eight_bit_target_ms(32, "NVIDIA L4", "fp8") is None


def test_the_means_cover_thirteen_fp16_rows_and_seven_8_bit_ones():
    def result(row, ms, outcome="ok"):
        precision = row.precision or row.network.precision
        facts = row.batch, "NVIDIA H200", precision
        peer, target = row.network.peer_time(*facts), row.network.eight_bit_target_ms(*facts)
        return Result(
            row, outcome, Measurement(*facts[1:], 1, 1, 1, ms, peer and peer.ms, None, target, None)
        )

    assert [mean.rows for mean in means_of([result(row, 1) for row in standard_rows("cuda")], False)] == [
        13,
        7,
    ]
    times = {
        "resnet50:1": 0.407 / 8,
        "resnet50:32": 1.51 / 2,
        "resnet50:32:int8": 0.58 * 4,
        "mobilenetv2-qdq": 0.11,
    }
    results = [result(parse_row(row), ms) for row, ms in times.items()]
    fp16, eight_bit = means_of([*results, result(parse_row("yolov8n"), 0.001, "WRONG")], False)
    assert (fp16.value, fp16.worst_row) == (pytest.approx(4), "resnet50:32")
    assert (eight_bit.value, eight_bit.worst_row) == (pytest.approx(2), "resnet50:32:int8")


def test_the_chart_reads_the_table_of_the_docs():
    card, pairs = read_table("""## GPU
One NVIDIA GeForce RTX 4090, and not an NVIDIA H100.

| Network:batch | Error in FP16 | FP16, ms | PyTorch, ms |
|---|---|---|---|
| `a:1` | 1e-3 | 0.50 | 1.5 (H100) |
| `b:1` | 1e-3 | 2 | |
""")
    assert card == "NVIDIA GeForce RTX 4090"
    assert [(pair.name, pair.speed_up, pair.peer.label) for pair in pairs] == [("a:1", 3, "1.5 ms (H100)")]
    assert read_table((ROOT / "docs/performance.md").read_text())[1]
    with pytest.raises(ValueError, match="no table"):
        read_table("| Network | ms |")
