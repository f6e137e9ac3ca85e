"""What the benchmarks leave unchecked in the zoo. Run by `make test-models`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import camshaft
from layerwise import convolutions_apart

EXPORT = Path(__file__).parents[2] / "bench/export.py"


@pytest.mark.parametrize(
    "name", ["resnet50", "mobilenetv2", "trafficcam", "yolov8n", "yolov8m-seg", "yolov8x-seg"]
)
def test_the_arena_is_within_a_tenth_of_the_live_tensors(name, store):
    subprocess.run([sys.executable, EXPORT, store, name], check=True)
    memory = camshaft.build(store / name / "model.onnx", precision="fp16", architecture="sm_90a").memory
    assert memory.peak_live <= memory.activations <= 1.1 * memory.peak_live


def test_fasterrcnn_detects_nothing(pair, store):
    subprocess.run([sys.executable, EXPORT, store, "fasterrcnn"], check=True)
    model = pair(store / "fasterrcnn/model.onnx")
    outputs = model.run({"input0": np.full((1, 3, 480, 640), -100, np.float32)})
    assert outputs["boxes"].shape == (0, 4)


@pytest.fixture(scope="module")
def quantized_mobilenet(store):
    """The model, its input and ONNX Runtime's logits."""
    folder = store / "mobilenetv2-qdq"
    if not folder.exists():
        subprocess.run([sys.executable, EXPORT, store, folder.name], check=True)
    x, logits = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{kind}_0.pb"))
        for kind in ("input", "output")
    )
    return folder / "model.onnx", {"input0": x}, logits


def convolution_precisions(engine):
    return [step.precision for step in engine.steps if step.operation == "Conv"]


def test_quantized_mobilenet_is_within_three_steps(quantized_mobilenet):
    model, feed, logits = quantized_mobilenet
    engine = camshaft.build(model)
    assert convolution_precisions(engine) == ["int8"] * 52
    graph = onnx.load(model).graph
    scale_name = graph.node[-1].input[1]
    scale = next(node.attribute[0].t for node in graph.node if scale_name in node.output)
    steps = np.rint((engine.run(feed)["output0"] - logits) / numpy_helper.to_array(scale))
    assert np.abs(steps).max() <= 3


def test_each_convolution_of_quantized_mobilenet_is_within_one_step(quantized_mobilenet, tmp_path):
    model, feed, expected = convolutions_apart(*quantized_mobilenet[:2])
    onnx.save(model, tmp_path / "apart.onnx")
    engine = camshaft.build(tmp_path / "apart.onnx")
    assert convolution_precisions(engine) == ["int8"] * 52
    for (name, got), wanted in zip(engine.run(feed).items(), expected, strict=True):
        assert np.abs(got.astype(int) - wanted).max() <= 1, name
