"""What a config's keys do to pictures and to a network's outputs, against NumPy."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from package_support import ON_STANDIN
from support import assert_mentions, port
from video_support import (
    HEIGHT,
    WIDTH,
    assert_same_boxes,
    boxes,
    config,
    detect,
    mirror,
    nearest,
    nms,
    picture,
    ranked,
    recital,
    rows_of,
    tensor_of,
)


def random_rows(count, classes=3):
    """Boxes inside the network's input, with many equal scores."""
    random = np.random.default_rng(count)
    corner = random.uniform(0, 1, (count, 2)) * (WIDTH - 16, HEIGHT - 16)
    size = random.uniform(1.5, 16, (count, 2))
    scores = random.integers(1, 200, count) / 200 - 0.001
    return np.c_[corner, corner + size, scores, random.integers(0, classes, count)].astype(np.float32)


def centred(rows):
    return np.c_[(rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]]


def seen_by_network(camshaft, text):
    return tensor_of(detect(camshaft, config(camshaft, f"network-type=100 {text}"))[0][0])


class TestPreprocessing:
    def test_stretching_with_a_scale_offsets_and_bgr(self, camshaft):
        mirror(camshaft)
        pixels = picture(camshaft, 101, 37)[:36, :100]
        seen = seen_by_network(camshaft, "net-scale-factor=0.5 offsets=1;20.5;100 model-color-format=1")
        expected = 0.5 * (nearest(pixels, HEIGHT, WIDTH)[..., ::-1] - [1, 20.5, 100])
        np.testing.assert_array_equal(seen, expected.transpose(2, 0, 1))

    @pytest.mark.parametrize(
        ("size", "symmetric", "place"),
        [((100, 30), 0, np.s_[:19, :]), ((100, 30), 1, np.s_[14:33, :]), ((30, 70), 1, np.s_[:, 22:42])],
    )
    def test_letterboxing_pads_with_black(self, camshaft, size, symmetric, place):
        mirror(camshaft, ["n", HEIGHT, WIDTH, 3])
        expected = np.zeros((HEIGHT, WIDTH, 3))
        expected[place] = nearest(picture(camshaft, *size), *expected[place].shape[:2])
        seen = seen_by_network(
            camshaft, f"maintain-aspect-ratio=1 symmetric-padding={symmetric} offsets=1;2;3"
        )
        np.testing.assert_array_equal(seen, expected - [1, 2, 3])

    def test_bilinear_gray_at_the_size_that_infer_dims_gives(self, camshaft):
        mirror(camshaft, ["n", 1, "h", "w"])
        gray = picture(camshaft, 20, 14) @ np.float32([0.299, 0.587, 0.114])
        expected = Image.fromarray(gray).resize((50, 33), Image.Resampling.BILINEAR)
        seen = seen_by_network(camshaft, "infer-dims=1;33;50 model-color-format=2 scaling-filter=1")
        np.testing.assert_allclose(seen[0], expected, atol=0.501)

    def test_a_mean_picture(self, camshaft):
        mirror(camshaft)
        pixels = picture(camshaft)
        Image.fromarray(pixels[::-1]).save(camshaft.folder / "mean.ppm")
        expected = pixels.astype(int) - pixels[::-1]
        np.testing.assert_array_equal(
            seen_by_network(camshaft, "mean-file=mean.ppm"), expected.transpose(2, 0, 1)
        )


class TestDetectors:
    def test_detectnet_with_a_threshold_for_each_class(self, camshaft):
        random = np.random.default_rng(0)
        coverage, edges = random.uniform(0, 1, (3, 7, 10)), random.normal(0.1, 0.2, (12, 7, 10))
        recital(camshaft, output_bbox=edges, output_cov=coverage)
        picture(camshaft, 2 * WIDTH, 3 * HEIGHT)
        c, y, x = np.nonzero(coverage >= np.reshape([0.9, 0.5, 0.5], (3, 1, 1)))
        corners = np.c_[x, y, x, y] * 7 + 0.5 + [-35, -35, 35, 35] * edges.reshape(3, 4, 7, 10)[c, :, y, x]
        size = np.array([WIDTH, HEIGHT] * 2)
        rows = np.c_[np.where(corners >= size, size - 1, corners.clip(0)), coverage[c, y, x], c]
        expected = nms(rows[(rows[:, 2:4] >= rows[:, :2]).all(1)], 0.1) * [2, 3, 2, 3, 1, 1]
        text = "cluster-mode=2 [class-attrs-0] threshold=0.9 [class-attrs-all] threshold=0.5"
        assert_same_boxes(boxes(camshaft, f"{text} nms-iou-threshold=0.1"), expected)

    @pytest.mark.parametrize("form", ["rows", "lists", "ultralytics"])
    def test_each_form_of_yolo_without_its_library(self, camshaft, form):
        rows = random_rows(300)
        if form == "rows":
            recital(camshaft, output=rows)
        elif form == "lists":
            recital(camshaft, classes=rows[:, 5:], boxes=centred(rows), scores=rows[:, 4:5])
        else:
            scores = rows[:, 4:5] * np.where(np.arange(3) == rows[:, 5:], 1, 0.9)
            recital(camshaft, output0=np.c_[centred(rows), scores].T)
        found = boxes(
            camshaft,
            "custom-lib-path=nvdsinfer_custom_impl_Yolo/libnvdsinfer_custom_impl_Yolo.so "
            "parse-bbox-func-name=NvDsInferParseYolo engine-create-func-name=NvDsInferYoloCudaEngineGet "
            "cluster-mode=2 [class-attrs-all] nms-iou-threshold=0.45 pre-cluster-threshold=0.25 topk=50",
        )
        assert_same_boxes(found, nms(rows[rows[:, 4] >= 0.25], 0.45, 50))

    def test_boxes_leave_the_letterbox_and_unsound_ones_are_dropped(self, camshaft):
        inside, overhanging, in_padding = [8, 20, 16, 24], [60, 12, 90, 40], [8, 2, 16, 10]
        unsound = [
            [8, 20, 8.5, 24, 0.9, 0],
            [np.nan, 20, 16, 24, 0.9, 0],
            [*inside, np.nan, 0],
            [*inside, 0.9, -1],
        ]
        recital(camshaft, output=[[*inside, 0.9, 0], [*overhanging, 0.8, 0], [*in_padding, 0.7, 0], *unsound])
        picture(camshaft, 256, 64)
        found = boxes(camshaft, "cluster-mode=4 maintain-aspect-ratio=1 symmetric-padding=1")
        assert_same_boxes(found, [[32, 16, 64, 32, 0.9, 0], [240, 0, 256, 64, 0.8, 0]])

    def test_filters_by_class_size_and_place(self, camshaft):
        rows = random_rows(400, classes=4)
        recital(camshaft, output=rows)
        found = boxes(
            camshaft,
            "cluster-mode=4 num-detected-classes=3 filter-out-class-ids=1 [class-attrs-0] detected-min-w=5 "
            "detected-max-h=9 [class-attrs-2] roi-top-offset=10 roi-bottom-offset=12",
        )
        left, top, right, bottom, score, class_id = rows.T
        first = (class_id == 0) & (right - left >= 5) & (bottom - top <= 9)
        third = (class_id == 2) & (top >= 10) & (bottom <= HEIGHT - 12)
        assert_same_boxes(found, ranked(rows[(first | third) & (score >= 0.2)]))

    @pytest.mark.parametrize(
        ("output", "complaint"),
        [(np.zeros((100, 85)), "f32[1,100,85]"), (np.full((100, 6), 0.5), "has 0.5 where")],
    )
    def test_yolov5s_own_export_is_refused_rather_than_misread(self, camshaft, output, complaint):
        recital(camshaft, output=output)
        picture(camshaft)
        message = camshaft.error("detect", "--config", config(camshaft), "picture.png")
        assert_mentions(message, complaint, "parse-bbox-func-name")

    def test_lists_of_other_names_are_deepstream_yolos_only_if_the_config_says_so(self, camshaft):
        rows = random_rows(5)
        recital(camshaft, boxes=centred(rows), scores=rows[:, 4], labels=rows[:, 5])
        picture(camshaft)
        assert '"labels"' in camshaft.error("detect", "--config", config(camshaft), "picture.png")
        text = "parse-bbox-func-name=NvDsInferParseYolo cluster-mode=4 [class-attrs-all] threshold=0"
        assert_same_boxes(boxes(camshaft, text), ranked(rows))

    def test_a_pose_models_keypoints_are_not_taken_for_classes(self, camshaft):
        rows = random_rows(20, classes=1)
        recital(camshaft, output0=np.c_[centred(rows), rows[:, 4], rows[:, 2:5]].T)
        picture(camshaft)
        assert "num-detected-classes" in camshaft.error("detect", "--config", config(camshaft), "picture.png")
        found = boxes(camshaft, "num-detected-classes=1 cluster-mode=4")
        assert_same_boxes(found, ranked(rows[rows[:, 4] >= 0.2]))


class TestClustering:
    # Four boxes on one object, two on another, and one alone.
    CROWD = np.array(
        [
            [10, 10, 30, 30, 0.9, 0],
            [11, 10, 31, 30, 0.6, 0],
            [10, 12, 30, 32, 0.5, 0],
            [11, 11, 30, 31, 0.3, 0],
            [40, 5, 60, 25, 0.8, 0],
            [41, 5, 60, 26, 0.4, 0],
            [40, 35, 50, 45, 0.7, 0],
        ]
    )

    def merged(self, members, weighted):
        rows = self.CROWD[members]
        return [*np.average(rows[:, :4], 0, rows[:, 4] if weighted else None), rows[:, 4].max(), 0]

    @pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
    def test_nms_of_thousands_in_a_batch(self, camshaft, threshold):
        rows = random_rows(2000, classes=2)
        recital(camshaft, output=rows)
        text = f"batch-size=2 cluster-mode=2 [class-attrs-all] nms-iou-threshold={threshold}"
        text += " post-cluster-threshold=0.3"
        frames, _ = detect(camshaft, config(camshaft, text), pictures=["picture.png"] * 4)
        assert len(frames) == 4
        expected = nms(rows[rows[:, 4] > 0.3], threshold)
        for frame in frames:
            assert_same_boxes(rows_of(frame), expected)

    def test_the_default_with_nothing_to_group_by_is_deepstreams(self, camshaft):
        rows = random_rows(300)
        recital(camshaft, output=rows)
        assert_same_boxes(boxes(camshaft, ""), nms(rows[rows[:, 4] >= 0.2], 0.5, 20))

    def test_grouped_rectangles(self, camshaft):
        nested = [[12, 12, 18, 18, 0.95, 0]] * 2
        recital(camshaft, output=[*self.CROWD, *nested])
        found = boxes(camshaft, "cluster-mode=0 [class-attrs-all] group-threshold=1 eps=0.2")
        assert_same_boxes(found, [self.merged([0, 1, 2, 3], False), self.merged([4, 5], False)])

    def test_dbscan(self, camshaft):
        recital(camshaft, output=self.CROWD)
        both = [self.merged([0, 1, 2, 3], True), self.merged([4, 5], True)]
        text = "cluster-mode=1 [class-attrs-all] eps=0.3"
        assert_same_boxes(boxes(camshaft, f"{text} minBoxes=2"), both)
        assert_same_boxes(boxes(camshaft, f"{text} minBoxes=3"), both[:1])
        assert_same_boxes(boxes(camshaft, f"{text} minBoxes=2 dbscan-min-score=1.3"), both[:1])
        assert_same_boxes(boxes(camshaft, text), ranked(self.CROWD))

    def test_dbscan_then_nms(self, camshaft):
        recital(camshaft, output=self.CROWD)
        assert_same_boxes(
            boxes(camshaft, "cluster-mode=3 [class-attrs-all] eps=0.3 minBoxes=2"), self.CROWD[[0, 4]]
        )


def classes_of(found):
    return [(each["attribute"], each["class"], each["label"]) for each in found["classifications"]]


class TestClassifiers:
    def test_each_output_is_an_attribute_of_the_whole_frame(self, camshaft):
        recital(camshaft, colour=[0.1, 0.7, 0.2], unsure=[0.5, 0.5], kind=[0.2, 0.2, 0.6])
        (camshaft.folder / "labels.txt").write_text("red;green;blue;\nyes;no\ncar; van; lorry\n")
        path = config(camshaft, "network-type=1 classifier-threshold=0.5 labelfile-path=labels.txt")
        (found,) = detect(camshaft, path)[0][0]["objects"]
        assert (found["class"], found["box"]) == (-1, [0, 0, WIDTH, HEIGHT])
        assert classes_of(found) == [(0, 1, "green"), (2, 2, "lorry")]

    def test_a_second_stage_sees_the_objects_that_it_asks_for(self, camshaft):
        rows = [
            [3, 5, 24, 20, 0.9, 0],
            [30, 8, 60, 41, 0.8, 0],
            [1, 1, 9, 30, 0.7, 0],
            [2, 2, 40, 40, 0.9, 1],
        ]
        recital(camshaft, output=rows).rename(camshaft.folder / "first.onnx")
        first = camshaft.folder / "first.txt"
        first.write_text("[property]\nonnx-file=first.onnx\ngie-unique-id=1\ncluster-mode=4\n")
        mirror(camshaft)
        text = "process-mode=2 network-type=100 batch-size=3 operate-on-class-ids=0 input-object-min-width=10"
        names = ["picture.png", "other.png"]
        pictures = [picture(camshaft), picture(camshaft, name=names[1])[::-1]]
        Image.fromarray(pictures[1]).save(camshaft.folder / names[1])
        ours = config(camshaft, f"{text} gie-unique-id=2 operate-on-gie-id=1")
        others = config(camshaft, f"{text} gie-unique-id=3 operate-on-gie-id=2", "others.txt")
        frames, _ = detect(camshaft, first, ours, others, pictures=names)
        for frame, pixels in zip(frames, pictures, strict=True):
            assert [len(found["tensors"]) for found in frame["objects"]] == [1, 1, 0, 0]
            for found, crop in zip(frame["objects"], [pixels[6:20, 4:24], pixels[8:40, 30:60]], strict=False):
                np.testing.assert_array_equal(
                    tensor_of(found), nearest(crop, HEIGHT, WIDTH).transpose(2, 0, 1)
                )

    def test_a_detector_inside_objects(self, camshaft):
        recital(camshaft, output=[[16, 12, 48, 36, 0.9, 0]])
        second = config(camshaft, "process-mode=2 gie-unique-id=2", "second.txt")
        (frame,), _ = detect(camshaft, config(camshaft, "gie-unique-id=1"), second)
        assert_same_boxes(rows_of(frame), [[16, 12, 48, 36, 0.9, 0], [24, 18, 40, 30, 0.9, 0]])
        assert [(found["stage"], found["parent"]) for found in frame["objects"]] == [(1, None), (2, 0)]

    def test_outputs_with_no_batch_axis_need_a_batch_of_one(self, camshaft):
        node = helper.make_node("ReduceMean", ["x"], ["y"], axes=[0, 2, 3], keepdims=0)
        camshaft.model([node], [port("x", ["n", 3, HEIGHT, WIDTH])], [port("y", [3])])
        expected = picture(camshaft).mean((0, 1))
        np.testing.assert_allclose(seen_by_network(camshaft, ""), expected, rtol=1e-5)
        path = config(camshaft, "network-type=1 batch-size=3")  # As many as the output has rows.
        assert_mentions(camshaft.error("detect", "--config", path, *["picture.png"] * 3), "batch-size=1")


@pytest.fixture(scope="module")
def parsers(tmp_path_factory):
    """The libraries for DeepStream 7 and 9."""
    libraries = {}
    for release, flags in {7: [], 9: ["-DANGLE"]}.items():
        libraries[release] = tmp_path_factory.mktemp("parser") / "parser.so"
        source = Path(__file__).with_name("probe_parser.cpp")
        subprocess.run(["c++", "-shared", "-fPIC", *flags, source, "-o", libraries[release]], check=True)
    return libraries


class TestCustomParsers:
    # Seven records of 24 bytes are as long as six of 28.
    @pytest.mark.parametrize(("release", "count"), [(7, 7), (9, 6), (7, 40), (9, 40)])
    def test_records_of_either_size(self, camshaft, parsers, release, count):
        rows = random_rows(count)
        recital(camshaft, shares=np.c_[rows[:, 5], rows[:, 4], rows[:, :4] / [WIDTH, HEIGHT, WIDTH, HEIGHT]])
        found = boxes(
            camshaft,
            f"custom-lib-path={parsers[release]} parse-bbox-func-name=ParseShares num-detected-classes=3 "
            "cluster-mode=2 [class-attrs-all] threshold=0",
        )
        assert_same_boxes(found, nms(rows, 0.3))

    def test_a_classifiers_parser(self, camshaft, parsers):
        recital(camshaft, scores=[0.9, 0.1, 0.8])
        (camshaft.folder / "labels.txt").write_text("a\nb\nc\n")
        text = f"network-type=1 custom-lib-path={parsers[7]} parse-classifier-func-name=ParseEvery"
        (frame,), _ = detect(
            camshaft, config(camshaft, f"{text} classifier-threshold=0.5 labelfile-path=labels.txt")
        )
        assert classes_of(frame["objects"][0]) == [(0, 0, "own name"), (0, 2, "c")]

    def test_faults_name_the_key(self, camshaft, parsers):
        recital(camshaft, other=np.zeros((4, 6)))
        picture(camshaft)
        for library, function, facts in [
            (parsers[7], "Missing", ["line 4", 'no function "Missing"']),
            ("absent.so", "ParseShares", ["line 3", "absent.so"]),
            ("picture.png", "ParseShares", ["line 3", "not a shared library"]),
            (parsers[7], "ParseShares", ["line 4", "reported a failure", '"other"']),
        ]:
            path = config(
                camshaft, f"custom-lib-path={library} parse-bbox-func-name={function} num-detected-classes=1"
            )
            assert_mentions(camshaft.error("detect", "--config", path, "picture.png"), *facts)


@pytest.mark.parametrize("device", ["cpu", "standin"])
def test_a_model_that_chooses_how_many_boxes_it_gives(camshaft, monkeypatch, device):
    for name, value in ON_STANDIN.items() if device == "standin" else ():
        monkeypatch.setenv(name, value)
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
        helper.make_node("Less", ["levels", "peak"], ["chosen"]),
        helper.make_node("Compress", ["rows", "chosen"], ["output"], axis=0),
    ]
    rows = np.float32([[k, k, 20, 20, 0.9 - k / 10, 0] for k in range(3)])
    constants = {"rows": rows, "levels": np.float32([10, 20, 30])}
    camshaft.model(nodes, [port("x", [1, 3, HEIGHT, WIDTH])], [port("output", ["boxes", 6])], constants)
    counts = [1, 0, 3, 2]
    for count in counts:
        Image.new("L", (WIDTH, HEIGHT), 10 * count + 5).save(camshaft.folder / f"{count}.png")
    frames, _ = detect(
        camshaft,
        config(camshaft, "cluster-mode=4 output-tensor-meta=1"),
        pictures=[f"{count}.png" for count in counts],
    )
    for frame, count in zip(frames, counts, strict=True):
        np.testing.assert_allclose(rows_of(frame), rows[:count], atol=1e-6)
        assert tensor_of(frame).shape == (count, 6)
