"""A small convolutional model, data for it, and a reader of calibration caches."""

import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from support import port

SIDE = 8
QUICKLY = ("--device", "cpu", "--threads", 1)


def convolutions(prefix="", batch=1, dtype=np.float32, seed=0):
    """Three layers, whose tensors are called `prefix` + conv0, relu0 and so on."""
    random = np.random.default_rng(seed)
    nodes, constants, last = [], [], "x"
    for k, channels in enumerate([3, 16, 16]):
        weights = random.normal(0, (9 * channels) ** -0.5, (16, channels, 3, 3)).astype(dtype)
        constants.append(numpy_helper.from_array(weights, f"w{k}"))
        nodes.append(helper.make_node("Conv", [last, f"w{k}"], [f"{prefix}conv{k}"], pads=[1] * 4))
        last = f"{prefix}relu{k}"
        nodes.append(helper.make_node("Relu", [f"{prefix}conv{k}"], [last]))
    ports = [port("x", [batch, 3, SIDE, SIDE], dtype)], [port(last, [batch, 16, SIDE, SIDE], dtype)]
    graph = helper.make_graph(nodes, "convolutions", *ports, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save_model(folder, name="model.onnx", **settings):
    onnx.save(convolutions(**settings), folder / name)
    return folder / name


def samples(count=5, seed=0):
    """Each is larger than the one before, so that the last one decides the ranges."""
    values = np.random.default_rng(seed).normal(size=(count, 3, SIDE, SIDE))
    return (values * 2.0 ** np.arange(count).reshape(-1, 1, 1, 1)).astype(np.float32)


def pictures(count=3, seed=0):
    random = np.random.default_rng(seed)
    return [Image.fromarray(random.integers(0, 250, (12, 20, 3), np.uint8)) for _ in range(count)]


def save_pictures(folder, count=3, seed=0):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{k}.png" for k in range(count)]
    for picture, path in zip(pictures(count, seed), paths, strict=True):
        picture.save(path)
    return paths


def entries(cache):
    """As TensorRT reads them: after the header, every line is a name and a float's bits."""
    lines = (line.rsplit(": ", 1) for line in cache.splitlines()[1:])
    return {name: struct.unpack(">f", bytes.fromhex(digits))[0] for name, digits in lines}


def thresholds(cache):
    return {name: 127 * scale for name, scale in entries(cache).items() if not name.startswith("(Camshaft)")}


def foreign(cache):
    """The same scales, as TensorRT would have written them."""
    lines = [line for line in cache.splitlines()[1:] if not line.startswith("(Camshaft)")]
    return "\n".join(
        ["TRT-8602-EntropyCalibration2", *lines, "(Unnamed Layer* 2) [Scale]_output: 3c010204", ""]
    )


def activations(data):
    model = convolutions(batch="n")
    names = [node.output[0] for node in model.graph.node]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names[:-1])
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"x": data})
    return {"x": data, **dict(zip(names, results, strict=True))}


def assert_min_max_of(data, cache, rel=1e-5):
    expected = {name: np.abs(values).max() for name, values in activations(data).items()}
    assert thresholds(cache) == pytest.approx(expected, rel=rel)
