"""Ultralytics' exporter and predictor on Camshaft's engines, against the same model in PyTorch."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from ultralytics import YOLO
from ultralytics.nn.autobackend import AutoBackend
from ultralytics.utils.metrics import box_iou

import camshaft
from seeded import CONFIDENCE, PHOTOGRAPHS, PROGRAM, calibration_data, errors_by_part, seeded, tensor_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="skipped for want of a GPU")

SIZE = 640


class Bounds(NamedTuple):
    error: float
    """Relative, in each part of the raw outputs."""
    doubt: float
    """A box whose confidence is this near the threshold may be on one side only."""
    overlap: float
    """The least IoU of two boxes that count as the same."""
    strays: int
    """How many others may be on one side only, where rounding tips a near tie of classes or neighbours."""


BOUNDS = {
    "fp32": Bounds(1e-4, 1e-4, 0.999, 0),
    "tf32": Bounds(1e-2, 0.01, 0.98, 2),
    "fp16": Bounds(1e-2, 0.01, 0.98, 2),
    "int8": Bounds(0.2, 0.1, 0.7, 2),
}


@pytest.fixture(autouse=True)
def true_fp32_in_pytorch(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def boxes_from(model):
    return YOLO(model).predict(PHOTOGRAPHS[0], device=0, conf=CONFIDENCE, rect=False)[0].boxes


def unmatched(boxes, others, bounds):
    is_same = (box_iou(boxes.xyxy, others.xyxy) >= bounds.overlap) & (boxes.cls[:, None] == others.cls)
    is_same &= (boxes.conf[:, None] - others.conf).abs() <= bounds.doubt
    return boxes.data[~is_same.any(1) & (boxes.conf > CONFIDENCE + bounds.doubt)].tolist()


def assert_same_boxes(engine, checkpoint, precision):
    got, expected = (boxes_from(model) for model in (engine, checkpoint))
    missing, extra = unmatched(expected, got, BOUNDS[precision]), unmatched(got, expected, BOUNDS[precision])
    certain = int((expected.conf > CONFIDENCE + BOUNDS[precision].doubt).sum())
    print(
        f"{precision}: {len(got)} boxes; PyTorch has {len(expected)}, {certain} of them beyond doubt; "
        f"{len(missing)} missing and {len(extra)} extra"
    )
    assert certain >= 20
    assert max(len(missing), len(extra)) <= BOUNDS[precision].strays, (missing, extra)


def assert_same_outputs(engine, checkpoint, precision, *batches):
    ours, theirs = (AutoBackend(model, torch.device("cuda")) for model in (engine, checkpoint))
    for pictures in batches:
        got, expected = ours(pictures.cuda()), theirs(pictures.cuda())[0]
        got, expected = ([each] if torch.is_tensor(each) else each for each in (got, expected))
        errors = errors_by_part([each.cpu() for each in got], [each.cpu() for each in expected], 80)
        print(f"{precision}: {tuple(pictures.shape)} on {torch.cuda.get_device_name()}: {errors}")
        assert all(error < BOUNDS[precision].error for error in errors.values()), errors


@pytest.mark.parametrize("precision", BOUNDS)
def test_export_and_predict(precision, monkeypatch):
    if precision == "fp32":
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    options = {"fp16": {"quantize": 16}, "int8": {"quantize": 8, "data": calibration_data(80)}}.get(
        precision, {}
    )
    engine = seeded("yolov8n", SIZE).export(format="engine", device=0, **options)

    loaded = camshaft.load(engine)
    operands = [step.precision for step in loaded.steps if step.operation == "Conv"]
    as_asked = operands.count("fp32" if precision == "tf32" else precision)
    print(f"{precision}: {as_asked} of {len(operands)} convolutions")
    assert loaded.precision == precision
    assert as_asked > 0.75 * len(operands)
    assert_same_outputs(engine, "yolov8n.pt", precision, *(tensor_of([each], SIZE) for each in PHOTOGRAPHS))
    assert_same_boxes(engine, "yolov8n.pt", precision)


def test_the_yolo_command_exports_a_segmenter_with_open_sizes():
    seeded("yolov8n-seg", SIZE)
    Path("yolo.py").write_text("from ultralytics.cfg import entrypoint\nentrypoint()\n")
    words = [
        "export",
        "model=yolov8n-seg.pt",
        "format=engine",
        "quantize=16",
        "dynamic=True",
        "batch=2",
        "imgsz=640",
    ]
    subprocess.run([sys.executable, "-m", "camshaft.tensorrt", "yolo.py", *words], check=True)
    batches = tensor_of(PHOTOGRAPHS, SIZE), tensor_of(PHOTOGRAPHS[:1], (320, 960))
    assert_same_outputs("yolov8n-seg.engine", "yolov8n-seg.pt", "fp16", *batches)
    assert_same_boxes("yolov8n-seg.engine", "yolov8n-seg.pt", "fp16")


def test_predicts_from_an_engine_that_camshaft_built_with_suppression():
    model = seeded("yolov8n", SIZE).export(format="onnx", device=0, nms=True)
    subprocess.run([PROGRAM, "build", model, "-o", "built.engine", "--ultralytics"], check=True)
    assert_same_boxes("built.engine", "yolov8n.pt", "fp32")
