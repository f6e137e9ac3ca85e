"""The package of `make aarch64`, under qemu, with no libraries around it but those of C and C++."""

import re
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

from calibration_support import samples, save_model
from random_graphs.case import random_case
from random_graphs.judge import Judge
from support import CASES, DIGITS, PROGRAM, ROOT, Camshaft

PACKAGE = ROOT / "build-aarch64/package"
# What Ubuntu 22.04 has, which JetPack 6 is based on.
NEWEST_SYMBOLS = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}


@pytest.fixture
def camshaft(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_CACHE", str(tmp_path / "cache"))
    return Camshaft(tmp_path)


def test_it_is_for_arm_and_asks_no_more_than_jetpack_6_has():
    files = [*PACKAGE.glob("bin/*"), *PACKAGE.glob("lib/*.so*")]
    listing = subprocess.check_output(["readelf", "--file-header", "--version-info", *files], text=True)
    assert re.findall(r"Machine: +(.*)", listing) == ["AArch64"] * len(files)
    for family, newest in NEWEST_SYMBOLS.items():
        versions = re.findall(rf"Name: {family}_([\d.]+)", listing)
        assert max(tuple(map(int, version.split("."))) for version in versions) <= newest


def test_it_reads_the_seven(camshaft):
    done = camshaft("run", DIGITS / "model.onnx", "--input", DIGITS / "digit.png", "--output", "results")
    assert re.findall(r"^  class (\d+)", done.stdout, re.MULTILINE)[0] == "7"


@pytest.mark.parametrize("case", sorted((CASES / "valid").iterdir()), ids=lambda path: path.name)
def test_saved_cases(camshaft, case):
    camshaft("check", case / "model.onnx", "--data", case)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(tmp_path, seed):
    assert not Judge(PROGRAM, "cpu").report(random_case(seed), tmp_path, seed)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": samples(1)}])

    def get_next(self):
        return next(self.feeds, None)


def convolutions_of(camshaft, model):
    return [
        step["precision"] for step in camshaft.json("inspect", model)["steps"] if step["operation"] == "Conv"
    ]


@pytest.mark.parametrize("codes", [QuantType.QInt8, QuantType.QUInt8])
def test_a_quantised_model_agrees_with_onnx_runtime(camshaft, tmp_path, codes):
    model = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        save_model(tmp_path), model, Samples(), activation_type=codes, per_channel=True
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(model, options).run(None, {"x": samples(1)})
    [got] = camshaft.run(model, "--input", camshaft.save("x.npy", samples(1)))
    assert convolutions_of(camshaft, model) == ["int8"] * 3
    # A near tie may go either way, and moves what follows by a step or two of the 255.
    assert np.abs(got - expected).max() <= 3 / 255 * np.ptp(expected)
