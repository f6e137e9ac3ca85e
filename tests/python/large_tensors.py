"""Tensors of more than 2^31 elements, for `make large-test`. They need 20 GB of memory and 10 GB of disk.

An input is a sparse file: zeros, but for marks that crowd towards its end. An output must hold the marks
where the operator puts them, and nothing else.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from support import Camshaft, port

CHANNELS, HEIGHT, WIDTH = 16, 11_700, 11_702
SHAPE = (1, CHANNELS, HEIGHT, WIDTH)
HAS_GPU = any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))
NEEDS_GPU = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")


class Marks:
    """No two share a row or a column. The last is the tensor's last element, and the largest."""

    def __init__(self):
        self.y = HEIGHT - 1 - 4 * np.arange(49, -1, -1) ** 2
        self.x = WIDTH - 1 - 8 * np.append(np.random.default_rng(0).choice(np.arange(1, 1400), 49, False), 0)
        self.c = np.where(np.arange(50) % 2, CHANNELS - 1, np.arange(50) % CHANNELS)
        self.flat = (self.c * HEIGHT + self.y) * WIDTH + self.x
        self.values = np.arange(1, 51)


MARKS = Marks()
C, Y, X = MARKS.c, MARKS.y, MARKS.x


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def run(request, tmp_path):
    yield Runner(tmp_path, request.param)
    shutil.rmtree(tmp_path)


class Runner:
    def __init__(self, folder, device):
        self.camshaft, self.device = Camshaft(folder), device

    def __call__(self, nodes, constants=None, dtype=np.uint8, result=None, shape=SHAPE, declared=None):
        """The model's output "y" for the marked input "x"."""
        folder = self.camshaft.folder
        x = np.lib.format.open_memmap(folder / "x.npy", "w+", dtype, shape)
        assert x.size > 2**31
        x.reshape(-1)[MARKS.flat] = MARKS.values
        x.flush()
        ports = [port("x", declared or shape, dtype)], [port("y", None, result or dtype)]
        model = self.camshaft.model(nodes, *ports, constants, opset=18)
        self.camshaft("build", model, "-o", "model.engine", "--device", self.device)
        done = self.camshaft(
            "run", "model.engine", "--input", "x.npy", "--output", ".", "--device", self.device
        )
        assert "warning" not in done.stderr
        return np.load(folder / "output_0.npy", mmap_mode="r")


def assert_marked(y, *places, values=MARKS.values):
    for place in places:
        np.testing.assert_array_equal(y[place], values)
    assert np.count_nonzero(y.view(f"u{y.itemsize}")) == len(places) * len(values)


def passing_on(dtype):
    """A matrix by which channel c becomes channel c + 1."""
    return np.roll(np.eye(CHANNELS, dtype=dtype), 1, axis=0)


NEXT = (C + 1) % CHANNELS


@pytest.mark.parametrize("declared", [SHAPE, ["n", "c", "h", "w"]], ids=["fixed", "open"])
def test_map(run, declared):
    y = run([make_node("Add", ["x", "x"], ["y"])], declared=declared)
    assert_marked(y, (0, C, Y, X), values=2 * MARKS.values)


def test_reduction_over_channels(run):
    assert_marked(run([make_node("ReduceMax", ["x", "axes"], ["y"])], {"axes": np.int64([1])}), (0, 0, Y, X))


def test_reduction_over_everything(run):
    y = run([make_node("ArgMax", ["x"], ["y"])], result=np.int64, shape=(CHANNELS * HEIGHT * WIDTH,))
    assert y.tolist() == [MARKS.flat[-1]]


def test_transpose(run):
    assert_marked(run([make_node("Transpose", ["x"], ["y"], perm=[0, 2, 3, 1])]), (0, Y, X, C))


def test_split_and_concat(run):
    nodes = [
        make_node("Split", ["x", "parts"], ["a", "b"], axis=1),
        make_node("Concat", ["b", "a"], ["y"], axis=1),
    ]
    assert_marked(run(nodes, {"parts": np.int64([CHANNELS - 1, 1])}), (0, NEXT, Y, X))


def test_gather(run):
    y = run([make_node("Gather", ["x", "at"], ["y"])], {"at": MARKS.flat}, shape=(CHANNELS * HEIGHT * WIDTH,))
    np.testing.assert_array_equal(y, MARKS.values)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_pooling(run, dtype):
    y = run([make_node("MaxPool", ["x"], ["y"], kernel_shape=[1, 2], pads=[0, 0, 0, 1])], dtype=dtype)
    assert_marked(y, (0, C, Y, X), (0, C, Y, X - 1))


@pytest.mark.parametrize("groups", [1, CHANNELS])
def test_convolution(run, groups):
    weights = np.zeros((CHANNELS, CHANNELS // groups, 3, 3), np.float16)
    weights[..., 1, 2] = passing_on(np.float16) if groups == 1 else 1
    y = run([make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4, group=groups)], {"w": weights}, np.float16)
    assert_marked(y, (0, NEXT if groups == 1 else C, Y, X - 1))


def test_integer_convolution(run):
    weights = np.zeros((CHANNELS, CHANNELS, 4, 2), np.int8)
    weights[..., 3, 1] = passing_on(np.int8)
    y = run([make_node("ConvInteger", ["x", "w"], ["y"], strides=[4, 2])], {"w": weights}, result=np.int32)
    assert_marked(y, (0, NEXT, Y // 4, X // 2))


def test_stencil(run):
    nodes = [
        make_node("Conv", ["x", "w"], ["moved"], pads=[1] * 4, group=CHANNELS),
        make_node("ReduceSum", ["moved", "axes"], ["y"]),
    ]
    weights = np.zeros((CHANNELS, 1, 3, 3), np.float32)
    weights[..., 2, 2] = 1
    assert_marked(run(nodes, {"w": weights, "axes": np.int64([1])}, np.float32), (0, 0, Y - 1, X - 1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_product(run, dtype):
    y = run(
        [make_node("MatMul", ["x", "w"], ["y"])],
        {"w": passing_on(dtype).T},
        dtype,
        shape=(HEIGHT * WIDTH, CHANNELS),
    )
    assert_marked(y, (MARKS.flat // CHANNELS, (MARKS.flat + 1) % CHANNELS))
