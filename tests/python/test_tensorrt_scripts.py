"""Scripts that import tensorrt, run as they are."""

import importlib.util
import os
import sys
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import camshaft
import camshaft.tensorrt
from camshaft.tensorrt.__main__ import main
from package_support import AFFINE, HAS_GPU, needs_gpu, python
from support import DIGITS, ROOT
from tensorrt_support import Workshop

SCRIPT = """
import subprocess, sys, tensorrt
print(tensorrt.__name__, __name__, *sys.argv[1:], flush=True)
subprocess.run([sys.executable, "-c", "import importlib.util as u; print(u.find_spec('tensorrt').origin)"])
"""


def test_a_script_and_its_children_get_camshaft(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    own, childs = python("-m", "camshaft.tensorrt", "job.py", "--help", folder=tmp_path).splitlines()
    assert own == "camshaft.tensorrt __main__ --help"
    assert childs.startswith(camshaft.tensorrt.__path__[0])


def test_a_module_or_a_program_may_be_named(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(os, "execve", lambda program, words, environment: commands.append(words))
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "tool").touch(0o755)
    (tmp_path / "project/tool").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    main(["-m", "job", "a"])
    main(["tool", "b"])
    assert commands == [[sys.executable, "-m", "job", "a"], [str(tmp_path / "tool"), "b"]]
    with pytest.raises(SystemExit, match="no script or program 'absent.py'"):
        main(["absent.py"])
    with pytest.raises(SystemExit, match="2"):
        main([])


def test_a_real_tensorrt_is_shadowed_only_when_asked(tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.dict(sys.modules):
        sys.modules.pop("tensorrt", None)
        importlib.reload(camshaft.tensorrt)
        assert importlib.import_module("tensorrt").__file__ == str(tmp_path / "tensorrt.py")
        with pytest.raises(ImportError, match="another tensorrt was imported already"):
            camshaft.tensorrt.install()
        del sys.modules["tensorrt"]
        camshaft.tensorrt.install()
        assert importlib.import_module("tensorrt") is camshaft.tensorrt


@pytest.mark.parametrize(("script", "needs"), [("tensorrt8.py", "cuda"), ("tensorrt10.py", "torch")])
def test_an_example_calibrates_and_runs_on_the_gpu(tmp_path, script, needs):
    if not (HAS_GPU and importlib.util.find_spec(needs)):
        pytest.skip(f"skipped for want of a GPU, or of the package {needs}")
    seven = np.asarray(Image.open(DIGITS / "digit.png").resize((8, 8), Image.Resampling.NEAREST)) / 255
    views = [np.roll(np.rot90(seven, turns), shift, 1) for turns in range(4) for shift in (-1, 0, 1)]
    noise = np.random.default_rng(0).normal(0, 0.05, (5, len(views), 8, 8))
    samples = np.float32(views + noise).reshape(60, 1, 8, 8)
    np.save(tmp_path / "samples.npy", samples)
    words = ROOT / "examples/tensorrt" / script, DIGITS / "model.onnx", tmp_path / "samples.npy", tmp_path
    python("-m", "camshaft.tensorrt", *words)

    engine = camshaft.load(tmp_path / "model.engine")
    assert engine.calibration_cache == (tmp_path / "calibration.cache").read_text()
    assert "int8" in [step.precision for step in engine.steps]
    got = np.load(tmp_path / "outputs.npy")
    expected = camshaft.run_reference(DIGITS / "model.onnx", {"picture": samples})["probabilities"]
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    print(f"{script} on {engine.device_name}: a relative error of {error:.4f} over {len(got)} samples")
    assert error < 0.1


@needs_gpu
def test_a_run_can_be_captured_in_pytorch_s_cuda_graph():
    torch = pytest.importorskip("torch")
    context = Workshop(AFFINE).engine().create_execution_context()
    tensors = {name: torch.ones(3 if name == "b" else (4, 3), device="cuda") for name in "xbza"}
    assert context.set_input_shape("x", (4, 3))
    assert all(context.set_tensor_address(name, tensor.data_ptr()) for name, tensor in tensors.items())
    graph = torch.cuda.CUDAGraph()
    assert context.execute_async_v3(0)
    with torch.cuda.graph(graph):
        assert context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
    tensors["x"].fill_(5)
    graph.replay()
    assert tensors["z"].unique().tolist() == [6]
