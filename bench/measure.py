"""Builds, checks and times one row of the table, through the camshaft program."""

import json
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from accuracy import BOUNDS, Trial, Verdict, judge
from windows import judge_windows, noise_frames
from zoo import PeerTime, Row, Sample, read_batch

CPU_ROUNDS = 3


@dataclass(frozen=True)
class Settings:
    camshaft: Path
    zoo: Path
    device: str
    precision: str | None
    threads: int
    seconds: float
    profiles: Path | None
    json: Path | None
    extra_options: list[str]


@dataclass(frozen=True)
class Measurement:
    device_name: str
    precision: str
    build_seconds: float
    warm_build_seconds: float | None  # None where no cache is used.
    load_seconds: float
    median_ms: float
    peer_ms: float | None
    peer_card: str | None  # Set if the peer's time is from another kind of card.
    target_ms: float | None
    verdict: Verdict | None  # None where the network has no saved data.


class RowError(Exception):
    """Says why a row has no figures."""


class RefusalError(RowError):
    """Camshaft does not take this model, and says so."""


def call_camshaft(settings: Settings, command: str, model: Path, *arguments: object) -> str:
    machine = ["--device", settings.device, "--threads", settings.threads]
    words = map(str, [settings.camshaft, command, model, *arguments, *machine, *settings.extra_options])
    done = subprocess.run(list(words), capture_output=True, text=True, errors="replace", check=False)
    if done.returncode < 0:
        raise RowError(f"`{command}` crashed: {signal.strsignal(-done.returncode)}")
    if done.returncode != 0:
        message = " ".join(done.stderr[max(done.stderr.find("error: "), 0) :].split()).removeprefix("error: ")
        if command == "build" and message.startswith(str(model)) and "internal error" not in message:
            raise RefusalError(message.removeprefix(str(model)).lstrip(":, "))
        raise RowError(f"`{command}` failed: {message}")
    for line in done.stderr.splitlines():
        if line.startswith("warning: ") or "--verbose" in settings.extra_options:
            print(f"  {line}", flush=True)
    return done.stdout


def onnxruntime_ms(session: onnxruntime.InferenceSession, sample: Sample, seconds: float) -> float:
    session.run(None, sample.inputs)
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        began = time.perf_counter()
        session.run(None, sample.inputs)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


class Subject:
    """One row's model, engine and data, with `scratch` to keep its files in."""

    def __init__(self, row: Row, settings: Settings, scratch: Path) -> None:
        self.row, self.settings, self.scratch = row, settings, scratch
        self.model = settings.zoo / row.network.name / "model.onnx"
        self.engine = scratch / "model.engine"
        usual = "fp32" if settings.device == "cpu" else row.network.precision
        asked = row.precision or settings.precision or usual
        self.precision = asked if settings.device != "cpu" or asked == "int8" else usual
        self.sample = read_batch(self.model.parent, row.batch)
        self.shape_options: list[str] = []
        self.input_options: list[str] = []
        for index, (name, array) in enumerate(self.sample.inputs.items() if self.sample else ()):
            np.save(path := scratch / f"input_{index}.npy", array)
            self.input_options += ["--input", f"{name}={path}"]
            self.shape_options += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"]
        if self.sample is None:
            (only,) = self.session().get_inputs()
            shape = [row.batch, *only.shape[1:]]
            self.shape_options = ["--shape", "x".join(map(str, shape))]
            if row.network.reach:
                self.sample = Sample({only.name: noise_frames(path := scratch / "frames.npy", shape)}, [])
                self.input_options = ["--input", str(path)]

    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.threads
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])

    def calibration_data(self) -> Path:
        """The inputs of the row itself, so that nothing is clipped."""
        if self.sample is None:
            raise RowError(f"{self.precision} needs saved data to calibrate on")
        np.savez(path := self.scratch / "calibration.npz", allow_pickle=False, **self.sample.inputs)
        return path

    def timed_build(self, options: list[str]) -> float:
        self.engine.unlink(missing_ok=True)
        began = time.perf_counter()
        call_camshaft(self.settings, "build", self.model, "-o", self.engine, *options)
        return time.perf_counter() - began

    def build(self) -> tuple[float, float | None]:
        """The seconds from an empty cache, unless the extra options name one, and then from the warm one."""
        options = ["--precision", self.precision, *self.shape_options]
        if self.precision in ("int8", "fp8"):
            options += ["--calib", str(self.calibration_data())]
        if not any(option.startswith(("--cache", "--no-cache")) for option in self.settings.extra_options):
            options += ["--cache", str(self.scratch / "cache")]
        uses_cache = self.settings.device != "cpu" and "--no-cache" not in self.settings.extra_options
        return self.timed_build(options), self.timed_build(options) if uses_cache else None

    def check(self) -> Verdict | None:
        if self.sample is None:
            return None
        call_camshaft(self.settings, "run", self.engine, *self.input_options, "--output", self.scratch)
        got = [np.load(path) for path in sorted(self.scratch.glob("output_*.npy"))]
        trial = Trial(self.row.network, self.model, self.sample, got, BOUNDS[self.precision])
        return judge(trial) if self.sample.outputs else judge_windows(trial, self.scratch)

    def bench(self) -> dict[str, Any]:
        options = ["--json", "--seconds", self.settings.seconds, *self.input_options]
        if self.settings.profiles is None:
            return json.loads(call_camshaft(self.settings, "bench", self.engine, *options))
        report = call_camshaft(self.settings, "bench", self.engine, *options, "--profile")
        (
            self.settings.profiles / f"{self.row.network.name}-{self.row.batch}-{self.precision}.json"
        ).write_text(report)
        return json.loads(report)

    def bench_beside_peer(self) -> tuple[dict[str, Any], PeerTime | None]:
        """On the CPU the two take turns, so that a change in the machine's load falls on both."""
        if self.settings.device != "cpu" or self.sample is None:
            report = self.bench()
            return report, self.row.network.peer_time(self.row.batch, report["device_name"], self.precision)
        session = self.session()
        reports, peer_times = [], []
        for _ in range(CPU_ROUNDS):
            reports.append(self.bench())
            peer_times.append(onnxruntime_ms(session, self.sample, self.settings.seconds))
        reports.sort(key=lambda report: report["median_ms"])
        return reports[CPU_ROUNDS // 2], PeerTime(statistics.median(peer_times))


def measure(row: Row, settings: Settings) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="camshaft-bench-") as scratch:
        subject = Subject(row, settings, Path(scratch))
        build_seconds, warm_build_seconds = subject.build()
        verdict = subject.check()
        report, peer = subject.bench_beside_peer()
    return Measurement(
        device_name=report["device_name"],
        precision=report["precision"],
        build_seconds=build_seconds,
        warm_build_seconds=warm_build_seconds,
        load_seconds=report["load_seconds"],
        median_ms=report["median_ms"],
        peer_ms=peer.ms if peer else None,
        peer_card=peer.other_card if peer else None,
        target_ms=row.network.eight_bit_target_ms(row.batch, report["device_name"], report["precision"]),
        verdict=verdict,
    )
