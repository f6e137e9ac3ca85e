"""Engine files with Ultralytics' header: a 4-byte length and that much JSON in front."""

import json

import onnx
import pytest
from numpy.testing import assert_array_equal

from support import DIGITS, assert_mentions

METADATA = {
    "description": "Trained on {'a': 1}",
    "version": "8.4",
    "task": "classify",
    "stride": 32,
    "imgsz": [8, 8],
    "names": {0: "it's", 1: "a \"b\", (c): 'd'", 2: "né\\\t\x07", 3: "True"},
    "args": {"half": False, "opset": None, "conf": 1e-05, "shape": (17, 3)},
    "end2end": True,
}


def headed(header, content):
    return len(header).to_bytes(4, "little") + header + content


def header_of(path):
    content = path.read_bytes()
    return json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")].decode("ascii"))


def model_with(metadata, folder):
    model = onnx.load(DIGITS / "model.onnx")
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, folder / "model.onnx")
    return "model.onnx"


def test_every_command_takes_one(camshaft, digits_engine, tmp_path):
    path = tmp_path / "headed.engine"
    path.write_bytes(headed(b'{"own": "odd length"}', digits_engine.read_bytes()))
    picture = "--input", DIGITS / "digit.png"
    assert_array_equal(camshaft.run(path, *picture), camshaft.run(digits_engine, *picture))
    assert camshaft.json("inspect", path)["inputs"] == camshaft.json("inspect", digits_engine)["inputs"]
    assert camshaft.json("bench", path, "--seconds", 0)["median_ms"] > 0
    camshaft("check", path)
    camshaft("build", path, "-o", path, "--shape", "2x1x8x8")
    assert header_of(path) == {"own": "odd length"}
    assert camshaft.run(path)[0].shape == (2, 10)


def test_build_writes_it_from_the_metadata(camshaft, tmp_path):
    done = camshaft("build", model_with(METADATA, tmp_path), "-o", "a.engine", "--ultralytics")
    assert "warning" not in done.stderr
    assert header_of(tmp_path / "a.engine") == json.loads(json.dumps(METADATA))
    assert camshaft.run("a.engine")[0].shape == (1, 10)


def test_a_value_without_json_stays_text(camshaft, tmp_path):
    odd = {
        "args": "{'x': inf}",
        "imgsz": "[" * 50000 + "]" * 50000,
        "stride": "'open",
        "batch": "",
        "dla": "'\\",
    }
    done = camshaft("build", model_with(odd, tmp_path), "-o", "a.engine", "--ultralytics")
    assert_mentions(done.stderr, 'has no "names"')
    assert header_of(tmp_path / "a.engine") == odd


@pytest.mark.parametrize(
    ("kept", "fact"), [(9, "no engine after it"), (12, "no engine after it"), (999, "truncated")]
)
def test_a_truncated_one_is_named(camshaft, digits_engine, tmp_path, kept, fact):
    (tmp_path / "cut.engine").write_bytes(headed(b'{"a": 1}', digits_engine.read_bytes())[:kept])
    assert_mentions(camshaft.error("inspect", "cut.engine"), "cut.engine", fact)
