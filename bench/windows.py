"""Checks a network whose frames are too large to save, on windows of its input and outputs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from accuracy import MISMATCH, Trial, Verdict, judge
from zoo import Array, Sample

SIDE = 96
Window = tuple[range, range]


def noise_frames(path: Path, shape: list[int]) -> Array:
    """Seeded noise, kept in a .npy file."""
    frames = np.lib.format.open_memmap(path, "w+", np.float32, tuple(shape))
    np.random.default_rng(0).random(dtype=np.float32, out=frames)
    return frames


def windows_in(height: int, width: int) -> Iterator[Window]:
    """The four corners, and a band from edge to edge each way, which crosses every seam between tiles."""
    down, across = range(height), range(width)
    yield from ((rows, columns) for rows in ends_of(down) for columns in ends_of(across))
    yield down[height // 3 :][:SIDE], across
    yield down, across[width // 3 :][:SIDE]


def ends_of(whole: range) -> tuple[range, range]:
    return whole[:SIDE], whole[-SIDE:]


def with_open_frames(model: Path, path: Path) -> Path:
    opened = onnx.load(model)
    del opened.graph.value_info[:]
    for value in (*opened.graph.input, *opened.graph.output):
        *_, rows, columns = value.type.tensor_type.shape.dim
        rows.dim_param, columns.dim_param = "rows", "columns"
    onnx.save(opened, path)
    return path


def cut(array: Array, window: Window) -> Array:
    rows, columns = window
    return array[..., rows.start : rows.stop, columns.start : columns.stop]


def judge_window(trial: Trial, session: onnxruntime.InferenceSession, window: Window) -> Verdict:
    """ONNX Runtime sees a margin around the window. What it gives there is wrong, and so is not compared."""
    reach = trial.network.reach
    rows, columns = (range(max(part.start - reach, 0), part.stop + reach) for part in window)
    inner = tuple(
        range(part.start - wider.start, part.stop - wider.start)
        for part, wider in zip(window, (rows, columns), strict=True)
    )
    inputs = {name: np.array(cut(array, (rows, columns))) for name, array in trial.sample.inputs.items()}
    expected = session.run(None, inputs)
    got = [array.copy() for array in expected]
    for ours, whole in zip(got, trial.got, strict=True):
        if (ours.dtype, ours.shape[:-2]) != (whole.dtype, whole.shape[:-2]):
            return MISMATCH
        cut(ours, (inner[0], inner[1]))[...] = cut(whole, window)
    return judge(replace(trial, sample=Sample(inputs, expected), got=got))


def judge_windows(trial: Trial, scratch: Path) -> Verdict:
    """The trial's sample needs no outputs."""
    trial = replace(trial, model=with_open_frames(trial.model, scratch / "open.onnx"))
    session = onnxruntime.InferenceSession(trial.model, providers=["CPUExecutionProvider"])
    height, width = next(iter(trial.sample.inputs.values())).shape[-2:]
    if [array.shape[-2:] for array in trial.got] != [(height, width)] * len(session.get_outputs()):
        return MISMATCH
    verdicts = [judge_window(trial, session, window) for window in windows_in(height, width)]
    return Verdict(max(each.error for each in verdicts), all(each.passed for each in verdicts))
