"""Config and label files as people save them, and where engines are kept."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from support import CASES, PROGRAM, assert_mentions, port
from video_support import HEIGHT, WIDTH, config, detect, mirror, picture, recital, tensor_of

ROWS = [[1, 2, 11, 12, 0.9, 0], [20, 20, 40, 40, 0.5, 1], [5, 30, 15, 40, 0.3, 2]]
LABELS = "# Classes\ncar  # Or a van\n#lorry\nvélo;bicycle\n\nperson\n"
KEY_FILE = """# A comment
[class-attrs-all]
\tthreshold = 0.4 # Another
[ property ]
onnx-file = "../model.onnx"
labelfile-path=my#labels.txt
infer-dims=3; 48 ;64;
cluster-mode=4;
is-classifier=0
force-implicit-batch-dim=1
tlt-model-key=tlt_encode"""
YAML = """# A comment
property:
  onnx-file: ../model.onnx
  labelfile-path: "my#labels.txt"
  infer-dims: 3;48;64
  offsets: [0, 0, 0]
  cluster-mode: 4  # Another
  maintain-aspect-ratio: true
class-attrs-all:
  pre-cluster-threshold: 0.4
class-attrs-1:
"""


def labels_found(camshaft, path):
    (frame,), log = detect(camshaft, path)
    return [found["label"] for found in frame["objects"]], log


def refusal(camshaft, path):
    picture(camshaft)
    return camshaft.error("detect", "--config", path, "picture.png")


class TestFiles:
    @pytest.mark.parametrize(("name", "text"), [("config.txt", KEY_FILE), ("config.YML", YAML)])
    @pytest.mark.parametrize(
        ("encoding", "newline"), [("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
    )
    def test_as_editors_save_them(self, camshaft, name, text, encoding, newline):
        recital(camshaft, output=ROWS)
        folder = camshaft.folder / "configs"
        folder.mkdir()
        (folder / name).write_text(text, encoding, newline=newline)
        (folder / "my#labels.txt").write_text(LABELS, encoding, newline=newline)
        labels, log = labels_found(camshaft, f"configs/{name}")
        assert labels == ["car", "vélo"]
        assert "unknown" not in log

    @pytest.mark.parametrize(
        ("content", "labels"),
        [(b"car;v\xe9lo;person;\r\n", ["car", "vélo", "person"]), (b"car", ["car", "", ""])],
    )
    def test_labels_on_one_line_or_too_few(self, camshaft, content, labels):
        recital(camshaft, output=ROWS)
        (camshaft.folder / "labels.txt").write_bytes(content)
        assert labels_found(camshaft, config(camshaft, "labelfile-path=labels.txt"))[0] == labels

    def test_a_hash_may_be_part_of_a_label_or_of_a_quoted_name(self, camshaft):
        recital(camshaft, output=ROWS)
        (camshaft.folder / "set #2.txt").write_text("#\n#1\nplayer #7\n")
        path = config(camshaft)
        path.write_text(path.read_text() + 'labelfile-path = "set #2.txt" # "Quoted"\n')
        assert labels_found(camshaft, path)[0] == ["#", "#1", "player #7"]

    @pytest.mark.parametrize(
        ("outputs", "text", "owner"),
        [
            ({"output": ROWS}, "num-detected-classes=3", "num-detected-classes"),
            ({"kind": [0.1, 0.7, 0.2]}, "network-type=1", 'output "kind"'),
        ],
    )
    def test_labels_that_are_not_as_many_as_the_classes_warn(self, camshaft, outputs, text, owner):
        recital(camshaft, **outputs)
        path = config(camshaft, f"labelfile-path=labels.txt {text}")
        for content, count in [("name\na\nb\nc", "4 labels"), ("a,b,c", "1 label"), ("a\nb\nc", None)]:
            (camshaft.folder / "labels.txt").write_text(content)
            warning = f'line 3, key "labelfile-path": the file has {count} for the 3 classes of {owner}'
            log = detect(camshaft, path)[1]
            assert warning in log if count else "labelfile-path" not in log

    def test_an_empty_label_file_warns(self, camshaft):
        recital(camshaft, output=ROWS)
        (camshaft.folder / "labels.txt").touch()
        assert "holds no labels" in labels_found(camshaft, config(camshaft, "labelfile-path=labels.txt"))[1]

    def test_what_is_ignored_warns_and_suggests(self, camshaft):
        recital(camshaft, output=ROWS)
        text = "batchsize=2 topk=1 enable-dla=1 output-blob-names=outptu"
        text += " [class-attrs-all] pre-cluster-treshold=0.9 minboxes=1"
        labels, log = labels_found(
            camshaft, config(camshaft, f"{text} [class-attr-all] [class-attrs-all] eps=1 eps=0")
        )
        assert len(labels) == 3
        assert_mentions(
            log,
            'config.txt, line 3, key "batchsize"',
            'did you mean "batch-size"?',
            'key "topk": ignored, because it belongs in the group class-attrs-all',
            'key "enable-dla": this is not supported',
            'no output "outptu"',
            'did you mean "pre-cluster-threshold"?',
            'did you mean "minBoxes"?',
            'did you mean "class-attrs-all"?',
            'line 12, key "eps": ignored, because the key comes again',
        )

    @pytest.mark.parametrize(
        ("line", "fact"),
        [
            ("batch-size=eight", '"eight"'),
            ("batch-size=0", "from 1 to 1024"),
            ("batch-size=", "found nothing"),
            ("gpu-id=99999999999", "a whole number"),
            ("net-scale-factor=0,0039", "decimal point"),
            ("net-scale-factor=nan", "a number"),
            ("network-mode=4", "2 (FP16)"),
            ("network-type=2", "100"),
            ("process-mode=0", "1 (frames)"),
            ("symmetric-padding=yes", "0 or 1"),
            ("infer-dims=3x48x64", "channels;height;width"),
            ("infer-dims=1;3;48;64", "channels;height;width"),
            ("infer-dims=3;64;48", "f32[n,3,48,64]"),
            ("offsets=1;2", "2 offsets for 3 channels"),
            ("model-color-format=2", "colour"),
            ("network-input-order=1", "64 channels"),
            ("labelfile-path=absent.txt", "absent.txt"),
            ("labelfile-path=picture.png", "not a text file"),
            ("mean-file=picture.png", "PPM of 64x48"),
            ("onnx-file=absent.onnx", "absent.onnx does not exist"),
            ("parse-bbox-func-name=ParseMine", "custom-lib-path"),
            ("layer-device-precision=conv", "layer:precision:device"),
            ("layer-device-precision=conv:fp32:gpu", "matches no node"),
            ("gpu-id=77", "GPU"),
            ("onnx-file=picture.png", "not an ONNX model"),
        ],
    )
    def test_a_wrong_value_names_its_file_line_and_key(self, camshaft, line, fact):
        recital(camshaft, output=ROWS)
        assert_mentions(
            refusal(camshaft, config(camshaft, line)), f'config.txt, line 3, key "{line.split("=")[0]}"', fact
        )
        assert not list(camshaft.folder.glob("*.engine"))

    @pytest.mark.parametrize(
        ("name", "text", "facts"),
        [
            ("a.txt", "", ['no group "property"']),
            ("a.txt", "[application]\n[primary-gie]\nconfig-file=b.txt", ["deepstream-app"]),
            ("a.txt", "\nbatch-size=1", ["line 2", "[property]"]),
            ("a.txt", "property:\n  batch-size: 1", ["line 1", ".yml"]),
            ("a.txt", "[property]\ntlt-encoded-model=a.etlt", ["no onnx-file", ".etlt"]),
            ("a.txt", "[property]\n[class-attrs-0]\nnms-iou-threshold=45", ["line 3", "from 0 to 1"]),
            ("a.txt", "\x08\x01\x00", ["not a text file"]),
            (
                "a.yml",
                "\nproperty:\r\n\r\n  gpu-id: 0\r  batch-size: many",
                ['a.yml, line 5, key "batch-size"'],
            ),
            ("a.yml", "property:\n  gpu-id: 0\n   batch-size: 1", ["a.yml, line 3", "not valid YAML"]),
            ("a.yml", "property:\n  gpu-id:\n    a: 1", ['line 2, key "gpu-id"']),
            ("a.yml", "[property]\ngpu-id=0", ["a.yml, line", "key=value"]),
        ],
    )
    def test_a_file_of_the_wrong_form(self, camshaft, name, text, facts):
        (camshaft.folder / name).write_text(text)
        assert_mentions(refusal(camshaft, name), *facts)


def convolution(camshaft, weight=1.0):
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], strides=[16, 16])]
    ports = [port("x", ["n", 3, HEIGHT, WIDTH])], [port("y", ["n", 16, 3, 4])]
    return camshaft.model(nodes, *ports, {"w": np.full((16, 3, 3, 3), weight, np.float32)})


def start(camshaft, text=""):
    """The network's output, and the log."""
    (frame,), log = detect(
        camshaft, config(camshaft, f"network-type=100 model-engine-file=kept/my.engine {text}")
    )
    return tensor_of(frame), log


class TestEngines:
    def test_it_is_saved_reused_and_rebuilt_with_the_reason(self, camshaft):
        model = convolution(camshaft)
        engine = camshaft.folder / "kept/my.engine"
        first, log = start(camshaft)
        assert_mentions(
            log, "my.engine does not exist yet", 'input  "x" f32[1,3,48,64]', 'output "y" f32[1,16,3,4]'
        )
        saved = engine.stat()
        model.touch()
        assert_mentions(start(camshaft)[1], "reusing the engine", 'output "y"')
        assert (engine.stat().st_ino, engine.stat().st_mtime_ns) == (saved.st_ino, saved.st_mtime_ns)

        before = model.stat()
        os.utime(convolution(camshaft, 2.0), ns=(before.st_atime_ns, before.st_mtime_ns))
        second, log = start(camshaft)
        assert "the ONNX file has changed" in log
        np.testing.assert_array_equal(second, 2 * first)
        assert "batch size 1, not 4" in start(camshaft, "batch-size=4")[1]
        assert "precision fp32, not fp16" in start(camshaft, "batch-size=4 network-mode=2")[1]
        assert "reusing" in start(camshaft, "batch-size=4 network-mode=2")[1]
        engine.write_bytes(engine.read_bytes()[:100])
        assert_mentions(start(camshaft)[1], "cannot be loaded", "saved the engine as")

    def test_int8_falls_back_calibrates_and_follows_its_cache(self, camshaft, monkeypatch):
        convolution(camshaft)
        text = "network-mode=1 int8-calib-file=cal.bin net-scale-factor=0.01"
        exact, log = start(camshaft, text)
        assert_mentions(log, "cal.bin does not exist, so FP16 is used")

        (camshaft.folder / "list.txt").write_text("picture.png\n")
        with monkeypatch.context() as patch:
            patch.setenv("INT8_CALIB_IMG_PATH", "list.txt")
            rounded, log = start(camshaft, text)
        assert_mentions(log, "precision fp16, not int8", "runs in int8")
        np.testing.assert_allclose(rounded, exact, rtol=0.02)
        assert_mentions(start(camshaft, text)[1], "reusing", "runs in int8")

        cache = camshaft.folder / "cal.bin"
        ours = cache.read_text()
        cache.unlink()
        kept, log = start(camshaft, text)
        assert_mentions(log, "reusing", "runs in int8")
        assert "FP16" not in log
        np.testing.assert_array_equal(kept, rounded)

        cache.write_text("TRT-8602-EntropyCalibration2\nx: 3d010204\ny: 3f010204\n")
        assert "holds other scales than" in start(camshaft, text)[1]
        cache.write_text(ours)
        convolution(camshaft, 2.0)
        assert_mentions(start(camshaft, text)[1], "was made for another model", "FP16 is used")

    def test_calibration_takes_off_a_mean_picture(self, camshaft, monkeypatch):
        """Without it, scales made for levels up to 55 would clip the values down to -200."""
        convolution(camshaft)
        monkeypatch.setenv("INT8_CALIB_IMG_PATH", "absent")
        assert_mentions(
            refusal(camshaft, config(camshaft, "network-mode=1")), "INT8_CALIB_IMG_PATH", "absent"
        )
        Image.fromarray(picture(camshaft) // 5).save(camshaft.folder / "picture.png")
        Image.new("RGB", (WIDTH, HEIGHT), (200, 180, 160)).save(camshaft.folder / "mean.ppm")
        exact, _ = start(camshaft, "mean-file=mean.ppm")
        monkeypatch.setenv("INT8_CALIB_IMG_PATH", "picture.png")
        rounded, log = start(camshaft, "mean-file=mean.ppm network-mode=1")
        assert "runs in int8" in log
        np.testing.assert_allclose(rounded, exact, rtol=0.02)

    def test_tensorrts_engine_with_no_model_asks_for_the_model(self, camshaft):
        (camshaft.folder / "trt.engine").write_bytes(b"ftrt" + bytes(100))
        message = refusal(camshaft, config(camshaft, "model-engine-file=trt.engine"))
        assert_mentions(
            message, 'line 3, key "model-engine-file"', "TensorRT", "model.onnx, where onnx-file says"
        )

    def test_without_a_name_it_takes_nvinfers_and_finds_it_again(self, camshaft):
        mirror(camshaft)
        path = config(camshaft, "network-type=1 batch-size=2 network-mode=2")
        detect(camshaft, path)
        assert (camshaft.folder / "model.onnx_b2_gpu0_fp16.engine").exists()
        assert "reusing" in detect(camshaft, path)[1]

    @pytest.mark.parametrize("obstacle", ["TensorRT's engine", "a file for a folder"])
    def test_where_it_cannot_be_written_the_cache_keeps_it(self, camshaft, obstacle):
        convolution(camshaft)
        theirs = camshaft.folder / ("kept/my.engine" if obstacle == "TensorRT's engine" else "kept")
        theirs.parent.mkdir(exist_ok=True)
        theirs.write_bytes(b"ftrt" + bytes(100))
        assert "kept in the cache instead" in start(camshaft)[1]
        assert f"reusing the engine {os.environ['CAMSHAFT_CACHE']}/engines/" in start(camshaft)[1]
        assert theirs.read_bytes() == b"ftrt" + bytes(100)

    def test_a_stale_engine_in_a_read_only_folder_gives_way_to_the_cache(self, camshaft):
        as_any_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        convolution(camshaft)
        start(camshaft)
        (camshaft.folder / "kept").chmod(0o555)
        if subprocess.run([*as_any_user, "test", "!", "-w", camshaft.folder / "kept"]).returncode != 0:
            pytest.skip("skipped: root cannot give up its right to write to any folder")
        convolution(camshaft, 2.0)
        command = [*as_any_user, PROGRAM, "detect", "--config", "config.txt", "picture.png"]
        first, second = (
            subprocess.run(command, cwd=camshaft.folder, capture_output=True, text=True, check=True)
            for _ in range(2)
        )
        assert_mentions(
            first.stderr, "the ONNX file has changed", "read-only folder; the engine is kept in the cache"
        )
        assert f"reusing the engine {os.environ['CAMSHAFT_CACHE']}/engines/" in second.stderr
        assert second.stdout == first.stdout

    def test_an_engine_with_no_model_beside_it_is_used_as_it_is(self, camshaft):
        model = convolution(camshaft)
        expected, _ = start(camshaft, "batch-size=2")
        saved = (camshaft.folder / "kept/my.engine").read_bytes()
        model.unlink()
        found, log = start(camshaft, "batch-size=8")
        np.testing.assert_array_equal(found, expected)
        assert_mentions(log, "used unchecked", "batches of 2, not 8")
        assert (camshaft.folder / "kept/my.engine").read_bytes() == saved

    def test_of_processes_that_start_together_one_builds(self, camshaft):
        convolution(camshaft)
        picture(camshaft)
        command = [PROGRAM, "detect", "--config", config(camshaft, "network-type=100"), "picture.png"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started = [subprocess.Popen(command, cwd=camshaft.folder, **pipes) for _ in range(4)]
        results, logs = zip(*(process.communicate() for process in started), strict=True)
        assert [process.returncode for process in started] == [0] * 4
        assert len(set(results)) == 1
        assert sorted("reusing" in log for log in logs) == [False, True, True, True]

    def test_the_saved_deepstream_config_runs(self, camshaft):
        shutil.copytree(CASES / "nvinfer", camshaft.folder, dirs_exist_ok=True)
        nodes = [
            helper.make_node("Conv", ["x", "to_coverage"], ["output_cov"], strides=[544, 960]),
            helper.make_node("Conv", ["x", "to_edges"], ["output_bbox"], strides=[544, 960]),
        ]
        weights = {
            "to_coverage": np.ones((4, 3, 1, 1), np.float32),
            "to_edges": np.ones((16, 3, 1, 1), np.float32),
        }
        outputs = [port("output_cov", ["n", 4, 1, 1]), port("output_bbox", ["n", 16, 1, 1])]
        camshaft.model(nodes, [port("x", ["n", 3, "h", "w"])], outputs, weights)
        labels, log = labels_found(camshaft, "config.txt")
        assert labels == ["car", "bicycle", "person", "road_sign"]
        assert "unknown" not in log
        assert (camshaft.folder / "person.engine").exists()


def test_the_manuals_example_chains_its_configs(camshaft):
    recital(camshaft, output=ROWS[:1]).rename(camshaft.folder / "detector.onnx")
    recital(camshaft, scores=[0.1, 0.9])
    (camshaft.folder / "labels.txt").write_text("car\nred\n")
    first = config(camshaft, "onnx-file=detector.onnx labelfile-path=labels.txt", "first.txt")
    second = config(camshaft, "network-type=1 process-mode=2 labelfile-path=labels.txt")
    printed = subprocess.check_output([PROGRAM.with_name("video_example"), first, second], text=True)
    assert printed == "car at 30, 45 red\n"
