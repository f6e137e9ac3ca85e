"""Calls camexec, and reads its output as scripts written for trtexec do."""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from calibration_support import save_pictures
from support import PROGRAM

CAMEXEC = PROGRAM.with_name("camexec")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}

LINE = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[([VIWEF])\] (.*)"
NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)"
HEADINGS = ("Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency")


class Report:
    """A finished command, whose banners and log lines have trtexec's form."""

    def __init__(self, done):
        self.text = done.stdout + done.stderr
        self.passed = done.returncode == 0
        first, *lines, last = done.stdout.splitlines()
        banner = r"&&&& {} TensorRT\.trtexec \[TensorRT v100300\] # " + re.escape(" ".join(done.args))
        assert done.returncode in (0, 1), self.text
        assert re.fullmatch(banner.format("RUNNING"), first), self.text
        assert re.fullmatch(banner.format("PASSED" if self.passed else "FAILED"), last), self.text

        self.log = {level: [] for level in "VIWE"}
        if "Unknown option" in done.stderr:
            lines = []  # The help has no prefixes.
        for levels, stream in (("VI", lines), ("WE", done.stderr.splitlines())):
            for line in stream:
                found = re.fullmatch(LINE, line)
                assert found, line
                assert found[1] in levels, line
                self.log[found[1]].append(found[2])
        self.info, self.warnings, self.error = ("\n".join(self.log[level]) for level in "IWE")

    def numbers(self, line):
        """Those that stand for each # in the one line of that form."""
        (found,) = re.finditer("^" + NUMBER.join(map(re.escape, line.split("#"))) + "$", self.info, re.M)
        return [float(number) for number in found.groups()]

    def times(self, heading):
        (line,) = re.findall(rf"^{heading}: (min = .*)", self.info, re.M)
        return {key: float(ms) for key, ms in re.findall(rf"(\S+) = {NUMBER} ms", line)}

    def profile(self):
        """Rows of total, mean, median, percentage and name."""
        table = self.info.split("=== Profile (")[1].split("\n")
        assert table[1].split() == ["Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)", "Layer"]
        rows = (
            re.fullmatch(r" *(\d+\.\d\d) +(\d+\.\d{4}) +(\d+\.\d{4}) +(\d+\.\d) +(.+)", row) for row in table
        )
        return [(*map(float, row.groups()[:4]), row[5]) for row in rows if row]

    def check_summary(self):
        """The lines are all there, in order, and agree with each other."""
        order = ["TensorRT version: 10.3.0", "Engine deserialized in", "Warmup completed", "Timing trace has"]
        order += ["=== Performance summary ===", "Throughput:", *(f"{heading}:" for heading in HEADINGS)]
        order += ["Total Host Walltime:", "Total GPU Compute Time:"]
        places = [self.info.index("\n" + start) for start in order]
        assert places == sorted(places)

        queries, seconds = self.numbers("Timing trace has # queries over # s")
        latency, _, upload, compute, download = (self.times(heading) for heading in HEADINGS)
        for got, expected in [
            (self.numbers("Throughput: # qps"), queries / seconds),
            (self.numbers("Total Host Walltime: # s"), seconds),
            (self.numbers("Total GPU Compute Time: # s"), queries * compute["mean"] / 1000),
            (latency["mean"], upload["mean"] + compute["mean"] + download["mean"]),
        ]:
            np.testing.assert_allclose(got, expected, rtol=1e-4)
        assert 0 < compute["min"] <= compute["median"] <= compute["max"]


class Camexec:
    """Calls the program in a scratch folder."""

    def __init__(self, folder, environment=NO_GPU):
        self.folder = folder
        self.environment = os.environ | environment

    def as_typed(self, line):
        return self.call(*shlex.split(line))

    def call(self, *flags):
        command = [str(CAMEXEC), *flags]
        options = {"cwd": self.folder, "env": self.environment, "encoding": "utf-8"}
        return Report(subprocess.run(command, capture_output=True, check=False, **options))

    def __call__(self, *flags):
        """A run that must pass, and is short unless the flags say otherwise."""
        given = {flag.split("=")[0] for flag in flags}
        short = (flag for flag in ("--warmUp=0", "--duration=0") if flag.split("=")[0] not in given)
        report = self.call(*flags, *short)
        assert report.passed, report.text
        return report

    def error(self, *flags):
        report = self.call(*flags)
        assert not report.passed, report.text
        assert "internal error" not in report.error
        return report.error

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def outputs(self, name="o.json"):
        return {
            record["name"]: np.reshape(
                record["values"], [int(size) for size in record["dimensions"].split("x")]
            )
            for record in self.json(name)
        }


def run_the_five_commands(camexec):
    """Command lines that TensorRT's users have reported as failing. The last loads what the second saves."""
    chains = {
        "quantized": ["--onnx=quantize_onnx_sim.onnx --int8 --saveEngine=q.engine --verbose"],
        "yolo": [
            "--onnx=yolov8m-seg.onnx --saveEngine=y.engine --optShapes='images':4x3x480x480 --int8"
            " --calib=calibrations.txt",
            "--loadEngine=y.engine --loadInputs=images:x.bin --exportOutput=o.json --dumpProfile",
        ],
        "maxnet": ["--onnx=maxnet.onnx --saveEngine=maxnet.engine --verbose"],
        "fasterrcnn": ["--onnx=fasterrcnn.onnx --saveEngine=model.trt --workspace=16"],
    }

    def run(line):
        report = camexec.as_typed(line)
        print("\n".join(line for line in report.text.split("\n") if not re.search(r"\[V\]|Average on", line)))
        return report

    with ThreadPoolExecutor() as pool:
        return dict(zip(chains, pool.map(lambda chain: [*map(run, chain)], chains.values()), strict=True))


def check_the_five_commands(camexec, camshaft, reports):
    for report in (report for chain in reports.values() for report in chain):
        assert report.passed, report.text
        report.check_summary()
        assert report.numbers("Timing trace has # queries over # s")[0] >= 10
        assert "invented" not in report.warnings

    (quantized,), (built, loaded), (maxnet,), (fasterrcnn,) = reports.values()
    saved = {"q.engine": quantized, "y.engine": built, "maxnet.engine": maxnet, "model.trt": fasterrcnn}
    for name, report in saved.items():
        mebibytes = (camexec.folder / name).stat().st_size / 2**20
        np.testing.assert_allclose(report.numbers("Created engine with size: # MiB"), mebibytes, rtol=1e-4)
        assert report.numbers("Engine built in # sec.")[0] > 0
        assert bool(report.log["V"]) == (report in (quantized, maxnet))
    assert fasterrcnn.warnings.count("--workspace") == 1
    assert re.search(r"calibrated \d+ tensors by \w+ on 4 samples", built.info)
    assert "planning again" not in loaded.warnings

    *layers, total = loaded.profile()
    assert total[3:] == (100, "Total")
    assert abs(sum(row[3] for row in layers) - 100) <= 0.05 * len(layers)
    expected = camshaft.run("y.engine", "--input", "images=x.bin")
    for got, wanted in zip(camexec.outputs().values(), expected, strict=True):
        assert wanted.shape[0] == 4
        np.testing.assert_array_equal(got.astype(np.float32), wanted)


def save_yolo_data(folder):
    """calibrations.txt, which lists four pictures, and x.bin."""
    names = [f"pictures/{path.name}\n" for path in save_pictures(folder / "pictures", 4)]
    (folder / "calibrations.txt").write_text("".join(names))
    np.random.default_rng(0).random((4, 3, 480, 480), np.float32).tofile(folder / "x.bin")
