"""Ultralytics' ONNX exports on the CPU, against ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import onnxruntime
import pytest
from ultralytics.nn.backends.base import BaseBackend
from ultralytics.utils.export.engine import onnx2engine

import camshaft
from seeded import PHOTOGRAPHS, PROGRAM, errors_by_part, relative_error, seeded, tensor_of

BOUND = 1e-4


def assert_matches_onnx_runtime(engine, model, pictures, classes):
    inputs = {"images": pictures.numpy()}
    expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    errors = errors_by_part(list(engine.run(inputs).values()), expected, classes)
    print(model, errors)
    assert all(error < BOUND for error in errors.values()), errors


@pytest.mark.parametrize("task", ["", "-seg", "-pose"], ids=["detect", "segment", "pose"])
@pytest.mark.parametrize("family", ["yolov8n", "yolo11n"])
def test_an_export(family, task):
    yolo = seeded(family + task, 320)
    model = yolo.export(format="onnx", imgsz=320)
    engine = camshaft.build(model, device="cpu")
    assert_matches_onnx_runtime(engine, model, tensor_of(PHOTOGRAPHS[:1], 320), len(yolo.names))


def test_an_unsimplified_export_with_open_sizes():
    model = seeded("yolo11n-seg", 320).export(format="onnx", imgsz=320, dynamic=True, simplify=False)
    engine = camshaft.build(model, device="cpu")
    for pictures in (tensor_of(PHOTOGRAPHS, (192, 320)), tensor_of(PHOTOGRAPHS[:1], (256, 160))):
        assert_matches_onnx_runtime(engine, model, pictures, 80)


def test_an_export_with_suppression():
    model = seeded("yolov8n", 320).export(format="onnx", imgsz=320, nms=True)
    inputs = {"images": tensor_of(PHOTOGRAPHS[:1], 320).numpy()}
    [expected] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    assert (expected[..., 4] > 0).sum() >= 20
    assert relative_error(camshaft.build(model, device="cpu").run(inputs)["output0"], expected) < BOUND


def test_build_writes_the_header_that_the_exporter_does():
    exporters = []
    yolo = seeded("yolov8n-pose", 160)
    yolo.model.names = {0: 'it\'s a "person", né(e)'}
    yolo.add_callback("on_export_start", exporters.append)
    model = yolo.export(format="onnx", imgsz=160)
    onnx2engine(model, "theirs.engine", shape=(1, 3, 160, 160), metadata=exporters[0].metadata)
    subprocess.run(
        [PROGRAM, "build", model, "-o", "ours.engine", "--ultralytics", "--device", "cpu"], check=True
    )

    ours, theirs = (BaseBackend.engine_header(Path(name))[1] for name in ("ours.engine", "theirs.engine"))
    assert ours == theirs == json.loads(json.dumps(exporters[0].metadata))
    assert_matches_onnx_runtime(
        camshaft.load("theirs.engine", device="cpu", precision="fp32"),
        model,
        tensor_of(PHOTOGRAPHS[:1], 160),
        1,
    )
