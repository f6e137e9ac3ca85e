"""The zoo's detectors on a real video, against ONNX Runtime and NumPy. Run by `make video-test`."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from gstreamer_support import launch, records
from support import CASES, PROGRAM, ROOT, assert_mentions
from video_support import nearest, nms, rows_of

ZOO = Path(os.environ.get("CAMSHAFT_ZOO", PROGRAM.parents[1] / "zoo"))
WIDTH, HEIGHT = 768, 576


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "vtest.avi").symlink_to(ROOT / ".deps/footage/vtest.avi")
    return tmp_path


def footage(frames):
    """So many frames, spread over the video's 80 seconds."""
    thinning = f"videorate drop-only=true ! video/x-raw,framerate={frames}/80"
    return f"filesrc location=vtest.avi ! decodebin ! {thinning}"


def run_elements(elements, folder, frames):
    """The RGB frames that the elements saw, their results, and their log."""
    log = launch(
        f"{footage(frames)} ! videoconvert ! video/x-raw,format=RGB ! {elements} "
        "results-file=results.jsonl ! filesink location=frames",
        folder,
    )
    pixels = np.fromfile(folder / "frames", np.uint8).reshape(frames, HEIGHT, WIDTH, 3)
    return pixels, records((folder / "results.jsonl").read_text()), log


def peer(model):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda picture: [
        rows[0] for rows in session.run(None, {name: picture.transpose(2, 0, 1)[None].astype(np.float32)})
    ]


def assert_equal_boxes(record, expected):
    """Boxes of nearly equal scores may come in either order."""
    found = rows_of(record)
    assert len(found) == len(expected) > 0
    distance = np.abs((found[:, None] - expected[None]) * (1, 1, 1, 1, 100, 1)).max(2)
    assert sorted(distance.argmin(1)) == list(range(len(expected)))
    assert distance.min(1).max() < 0.01
    print(f"frame {record['frame']}: {len(found)} boxes, at most {distance.min(1).max():.1e} pixels off")


def trafficcam_boxes(network, frame):
    coverage, offsets = network(nearest(frame, 544, 960) * np.float32(1 / 255))
    rows = []
    for class_id, threshold in enumerate((0.9, 0.2, 0.2, 0.2)):
        y, x = np.nonzero(coverage[class_id] >= threshold)
        centre = np.c_[x, y, x, y] * 16 + 0.5
        box = centre + 35 * offsets[4 * class_id : 4 * class_id + 4, y, x].T * (-1, -1, 1, 1)
        size = np.array([960, 544, 960, 544])
        box = np.where(box >= size, size - 1, box.clip(0))
        rows.append(np.c_[box, coverage[class_id, y, x], np.full(len(x), class_id)])
    rows = np.concatenate(rows)
    kept = nms(rows[(rows[:, 2:4] >= rows[:, :2]).all(1)], 0.3)
    kept[:, :4] *= np.tile([WIDTH / 960, HEIGHT / 544], 2)
    return kept


def test_a_deepstream_user_s_config_runs_trafficcam(folder):
    shutil.copytree(CASES / "nvinfer", folder, dirs_exist_ok=True)
    model, engine = folder / "model.onnx", folder / "person.engine"
    shutil.copy(ZOO / "trafficcam/model.onnx", model)

    def start():
        frames, found, log = run_elements("camshaftinfer config-file-path=config.txt device=cpu", folder, 2)
        network = peer(model)
        for frame, record in zip(frames, found, strict=True):
            assert_equal_boxes(record, trafficcam_boxes(network, frame))
        assert_mentions(log, "input_1:0", "output_cov/Sigmoid:0", "output_bbox/BiasAdd:0")
        return found, log, engine.stat().st_mtime_ns

    found, log, saved = start()
    assert_mentions(log, ": building", "saved the engine as person.engine")
    assert {each["label"] for each in found[0]["objects"]} <= {"car", "bicycle", "person", "road_sign"}

    again, log, still = start()
    assert (again, still) == (found, saved)
    assert "reusing" in log and "building" not in log

    retrained = onnx.load(model)
    (bias,) = (tensor for tensor in retrained.graph.initializer if list(tensor.dims) == [16])
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + np.float32(0.25), bias.name))
    onnx.save(retrained, model)
    other, log, later = start()
    assert "rebuilding" in log
    assert other != found and later != saved


def yolo_boxes(network, frame):
    letterbox = np.pad(nearest(frame, 480, 640), ((80, 80), (0, 0), (0, 0)))
    (output,) = network(letterbox * np.float32(1 / 255))
    centre, size, scores = output[:2].T, output[2:4].T, output[4:]
    rows = np.c_[np.c_[centre - size / 2, centre + size / 2].clip(0, 640), scores.max(0), scores.argmax(0)]
    kept = nms(rows[(rows[:, 4] >= 0.25) & (rows[:, 2:4] - rows[:, :2] >= 1).all(1)], 0.45, 1)
    kept[:, :4] = ((kept[:, :4] - (0, 80, 0, 80)) * 1.2).clip(0, (WIDTH, HEIGHT, WIDTH, HEIGHT))
    return kept[(kept[:, 2:4] > kept[:, :2]).all(1)]


@pytest.fixture
def yolo(folder):
    """The example's configs. The zoo's weights are random and find boxes everywhere, so few are kept."""
    shutil.copy(ZOO / "yolov8n/model.onnx", folder / "yolov8n.onnx")
    shutil.copy(ZOO / "mobilenetv2/model.onnx", folder / "classifier.onnx")
    for name, old, new in (("yolov8.txt", "topk=300", "topk=1"), ("imagenet.yml", "filter: 1", "filter: 0")):
        (folder / name).write_text((ROOT / "examples/video" / name).read_text().replace(old, new))
    return " ! ".join(
        f"camshaftinfer config-file-path={name} device=cpu" for name in ("yolov8.txt", "imagenet.yml")
    )


def test_yolov8_and_a_classifier_agree_with_onnx_runtime(folder, yolo):
    frames, found, _ = run_elements(yolo, folder, 2)
    detector, classifier = peer(folder / "yolov8n.onnx"), peer(folder / "classifier.onnx")
    classified = 0
    for frame, record in zip(frames, found, strict=True):
        assert_equal_boxes(record, yolo_boxes(detector, frame))
        for each in record["objects"]:
            left, top, width, height = map(int, each["box"])
            if min(each["box"][2:]) < 32:
                assert each["classifications"] == []
                continue
            crop = frame[top + top % 2 :, left + left % 2 :][: height // 2 * 2, : width // 2 * 2]
            (scores,) = classifier((nearest(crop, 224, 224) - (123.675, 116.28, 103.53)) * 0.01735)
            (verdict,) = each["classifications"]
            assert (verdict["class"], verdict["confidence"]) == pytest.approx(
                (scores.argmax(), scores.max()), abs=1e-4
            )
            classified += 1
    print(f"{classified} objects classified")
    assert classified > 0


def test_the_command_gives_the_element_s_results_for_h264_files(camshaft, folder, yolo):
    for name, frames in (("north.mp4", 3), ("south.mp4", 2)):
        launch(f"{footage(frames)} ! x264enc pass=quant ! mp4mux ! filesink location={name}", folder)
    results = "draw=true results-file=results.jsonl ! filesink location=drawn"
    launch(f"filesrc location=north.mp4 ! decodebin ! {yolo} {results}", folder)
    expected = records((folder / "results.jsonl").read_text())

    configs = ["--config", "yolov8.txt", "--config", "imagenet.yml", "--device", "cpu"]
    found = records(camshaft("detect", *configs, "north.mp4", "south.mp4", "--annotate", "out").stdout)
    assert len(found) == 5
    assert any(each["classifications"] for each in expected[0]["objects"])
    assert [record | {"source": ""} for record in found if record["source"] == "north.mp4"] == [
        record | {"source": ""} for record in expected
    ]

    launch("filesrc location=out/north.mp4 ! qtdemux ! avdec_h264 ! filesink location=copied", folder)
    drawn, copied = (np.fromfile(folder / name, np.uint8).reshape(3, -1) for name in ("drawn", "copied"))
    errors = np.abs(drawn.astype(int) - copied).mean(1)
    print(f"the copy's frames are {errors.round(2)} levels from the element's, on average")
    assert errors.max() < 3
