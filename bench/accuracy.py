"""Judges a network's outputs against ONNX Runtime's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from zoo import Array, Network, Sample

# BF16 has three bits fewer than FP16. On seeded weights, the 8-bit bounds only catch a broken layer.
BOUNDS = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 5e-3, "bf16": 4e-2, "int8": 0.15, "fp8": 0.15}
QUANTISATION_STEPS = 3  # Correct engines differ by this much.


@dataclass(frozen=True)
class Trial:
    network: Network
    model: Path
    sample: Sample
    got: list[Array]
    bound: float


@dataclass(frozen=True)
class Verdict:
    error: float
    passed: bool


MISMATCH = Verdict(math.inf, passed=False)


def relative_error(got: Array, expected: Array) -> float:
    """norm(got - expected) / norm(expected). NaN, or another shape or type, is infinitely wrong."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return math.inf
    exact = expected.astype(np.float64)
    error = float(np.linalg.norm(got - exact) / (np.linalg.norm(exact) or 1))
    return math.inf if math.isnan(error) else error


def worst_row_error(got: Array, expected: Array, splits: list[int]) -> float:
    """The largest error in any row of the batch, with each row cut at `splits`."""
    if got.shape != expected.shape:
        return math.inf
    return max(
        relative_error(ours, theirs)
        for row in range(len(expected))
        for ours, theirs in zip(np.split(got[row], splits), np.split(expected[row], splits), strict=True)
    )


def norms(trial: Trial) -> Verdict:
    error = max(
        worst_row_error(got, expected, trial.network.row_splits if index == 0 else [])
        for index, (got, expected) in enumerate(zip(trial.got, trial.sample.outputs, strict=True))
    )
    return Verdict(error, error < trial.bound)


def output_step(model: Path) -> float:
    """The scale of the DequantizeLinear that gives the model's output."""
    graph = onnx.load(model).graph
    producers = {node.output[0]: node for node in graph.node}
    constant = producers[producers[graph.output[0].name].input[1]]
    return float(numpy_helper.to_array(constant.attribute[0].t).item())


def quantised(trial: Trial) -> Verdict:
    (got,), (expected,) = trial.got, trial.sample.outputs
    error = relative_error(got, expected)
    if math.isinf(error):
        return MISMATCH
    steps = round(float(np.abs(got - expected).max()) / output_step(trial.model))
    return Verdict(error, steps <= QUANTISATION_STEPS)


def detections(trial: Trial) -> Verdict:
    """Boxes, labels and scores as a set, because nearly equal scores may come in either order."""
    (boxes, labels, scores), (true_boxes, true_labels, true_scores) = trial.got, trial.sample.outputs
    if any(got.shape != true.shape for got, true in zip(trial.got, trial.sample.outputs, strict=True)):
        return MISMATCH
    nearest = [int(np.linalg.norm(boxes - box, axis=1).argmin()) for box in true_boxes]
    if len(set(nearest)) != len(nearest) or not np.array_equal(labels[nearest], true_labels):
        return MISMATCH
    error = max(relative_error(boxes[nearest], true_boxes), relative_error(scores[nearest], true_scores))
    return Verdict(error, error < trial.bound)


def filter_sums(trial: Trial) -> Array:
    """What each of maxnet's filters offers at each pixel, according to ONNX Runtime."""
    model = onnx.load(trial.model)
    names = [node.output[0] for node in model.graph.node if node.op_type == "ReduceSum"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return np.stack(session.run(names, trial.sample.inputs))


def near_ties(trial: Trial) -> Verdict:
    """A maximum and its index. Another index will do only where its value is as good, within the bound."""
    (best, which), (true_best, true_which) = trial.got, trial.sample.outputs
    error = worst_row_error(best, true_best, [])
    if np.array_equal(which, true_which):
        return Verdict(error, error < trial.bound)
    sums = filter_sums(trial)
    if which.shape != true_which.shape or which.min() < 0 or which.max() >= len(sums):
        return MISMATCH
    shortfall = sums.max(axis=0) - np.take_along_axis(sums, which[None], axis=0)[0]
    return Verdict(error, error < trial.bound and bool(np.all(shortfall <= trial.bound * np.abs(true_best))))


CHECKS: dict[str, Callable[[Trial], Verdict]] = {
    check.__name__: check for check in (norms, quantised, detections, near_ties)
}


def judge(trial: Trial) -> Verdict:
    return CHECKS[trial.network.check](trial) if len(trial.got) == len(trial.sample.outputs) else MISMATCH
