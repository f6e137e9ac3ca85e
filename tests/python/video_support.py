"""Configs, models and pictures for the video tests, and nvinfer's rules written out in NumPy."""

import json

import numpy as np
from onnx import helper
from PIL import Image

from support import port

HEIGHT, WIDTH = 48, 64  # Of the networks.


def mirror(camshaft, shape=("n", 3, HEIGHT, WIDTH)):
    """A model whose output is its input."""
    return camshaft.model(
        [helper.make_node("Identity", ["x"], ["y"])], [port("x", shape)], [port("y", shape)]
    )


def recital(camshaft, **outputs):
    """A model that gives these arrays for every picture."""
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], axes=[1, 2, 3], keepdims=0),
        helper.make_node("Mul", ["peak", "zero"], ["zeros"]),
    ]
    constants = {"zero": np.float32(0)}
    for name, values in outputs.items():
        constants[f"{name}_values"] = np.asarray(values, np.float32)
        constants[f"{name}_axes"] = np.arange(1, np.ndim(values) + 1)
        nodes.append(helper.make_node("Unsqueeze", ["zeros", f"{name}_axes"], [f"{name}_zeros"]))
        nodes.append(helper.make_node("Add", [f"{name}_zeros", f"{name}_values"], [name]))
    ports = [port(name, ["n", *np.shape(values)]) for name, values in outputs.items()]
    return camshaft.model(nodes, [port("x", ["n", 3, HEIGHT, WIDTH])], ports, constants)


def config(camshaft, text="", name="config.txt"):
    """Saves a config for model.onnx. In `text`, blanks separate the lines."""
    path = camshaft.folder / name
    path.write_text("\n".join(["[property]", "onnx-file=model.onnx", *text.split()]) + "\n")
    return path


def picture(camshaft, width=WIDTH, height=HEIGHT, name="picture.png"):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(camshaft.folder / name)
    return pixels


def detect(camshaft, *configs, pictures=("picture.png",)):
    """Each picture's results, and the log."""
    if not (camshaft.folder / pictures[0]).exists():
        picture(camshaft)
    done = camshaft("detect", *(word for path in configs for word in ("--config", path)), *pictures)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def rows_of(frame):
    """Left, top, right, bottom, score and class."""
    rows = np.array(
        [[*found["box"], found["confidence"], found["class"]] for found in frame["objects"]]
    ).reshape(-1, 6)
    rows[:, 2:4] += rows[:, :2]
    return rows


def boxes(camshaft, text):
    return rows_of(detect(camshaft, config(camshaft, text))[0][0])


def tensor_of(holder):
    (tensor,) = holder["tensors"]
    return np.reshape(tensor["values"], tensor["shape"])


def iou(box, others):
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    union = (box[2:4] - box[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def ranked(rows):
    return rows[np.lexsort((-rows[:, 4], rows[:, 5]))]


def nms(rows, threshold, topk=None):
    kept = []
    for class_id in np.unique(rows[:, 5]):
        rest, own = ranked(rows[rows[:, 5] == class_id]), []
        while len(rest):
            own.append(rest[0])
            rest = rest[1:][iou(rest[0], rest[1:]) <= threshold]
        kept += own[:topk]
    return np.array(kept).reshape(-1, 6)


def nearest(pixels, height, width):
    rows = ((np.arange(height) + 0.5) * pixels.shape[0] / height).astype(int)
    columns = ((np.arange(width) + 0.5) * pixels.shape[1] / width).astype(int)
    return pixels[rows][:, columns]


def assert_same_boxes(found, expected):
    assert len(expected) > 0
    np.testing.assert_allclose(found, expected, atol=1e-3)
