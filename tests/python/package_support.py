"""Small models for the Python package's tests, written in ONNX's own syntax."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from onnx import helper

import camshaft
import camshaft.backend
from support import PROGRAM, port

BUILD = PROGRAM.parents[1]
STANDIN = BUILD / "lib/libcamshaft_standin.so"
ON_STANDIN = {"CAMSHAFT_CUDA_DRIVER": str(STANDIN), "CAMSHAFT_NVRTC": str(STANDIN)}
HAS_GPU = camshaft.backend.supports_device("CUDA")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="skipped for want of a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]

AFFINE = """affine (float[n, 3] x, float[3] b) => (float[n, 3] z, float[n, 3] a) {
    z = Add(x, b)
    a = Neg(x)
}"""
COUNT = """count (int64 trips, float[1] start) => (float[1] total) {
    total = Loop(trips, , start) <body = step (int64 i, bool go, float[1] sum) => (bool on, float[1] next) {
        on = Identity(go)
        one = Constant<value = float[1] {1}>()
        next = Add(sum, one)
    }>
}"""


class Driver:
    def __init__(self):
        self.library = ctypes.CDLL(os.environ.get("CAMSHAFT_CUDA_DRIVER", "libcuda.so.1"))
        self.call("cuCtxPushCurrent_v2", self.make("cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *arguments):
        words = [ctypes.c_uint64(word) if isinstance(word, int) else word for word in arguments]
        assert getattr(self.library, name)(*words) == 0, name

    def make(self, name, *arguments):
        made = ctypes.c_uint64()
        self.call(name, ctypes.byref(made), *arguments)
        return made.value

    def stream(self):
        return self.make("cuStreamCreate", 1)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "test": 3]>\n{graph}')


def engine_of(graph, **options):
    return camshaft.build(parse(graph), **{"device": "cpu", "threads": 1, **options})


def cast(source, target, shape, device="cpu"):
    """An engine that casts x to y. What it gives shows how it read what it was given."""
    node = helper.make_node("Cast", ["x"], ["y"], to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))
    graph = helper.make_graph([node], "cast", [port("x", shape, source)], [port("y", shape, target)])
    return camshaft.build(helper.make_model(graph), device=device, threads=1)


def python(*arguments, folder=None, **variables):
    """The output of another interpreter that has the same package, and must succeed."""
    path = os.pathsep.join([str(Path(camshaft.__file__).parents[1]), str(Path(__file__).parent)])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def gpu_or_standin():
    if not HAS_GPU and not STANDIN.exists():
        pytest.skip("there is no GPU, and the stand-in for it is not built")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ({} if HAS_GPU else ON_STANDIN | {"CAMSHAFT_CANDIDATES": "1"}).items():
            patch.setenv(name, value)
        yield
