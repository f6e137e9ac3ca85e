"""Scripts that import tensorrt, run as they are."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import camshaft
from package_support import HAS_GPU, python
from support import DIGITS, ROOT

WHO = "import sys, tensorrt; print(tensorrt.__name__, __name__, *sys.argv[1:], flush=True)\n"


def test_a_script_a_module_a_program_and_their_children_get_camshaft(tmp_path):
    child = f"import subprocess; subprocess.run([sys.executable, '-c', {WHO!r}, 'child'], check=True)\n"
    (tmp_path / "job.py").write_text(WHO + child)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_text(f"#!{sys.executable}\n{WHO}")
    (tmp_path / "bin/tool").chmod(0o755)

    def lines_of(*words):
        return python(
            "-m", "camshaft.tensorrt", *words, folder=tmp_path, PATH=str(tmp_path / "bin")
        ).splitlines()

    assert lines_of("job.py", "--help") == [
        f"camshaft.tensorrt __main__ {word}" for word in ("--help", "child")
    ]
    assert lines_of("-m", "job", "a")[0] == "camshaft.tensorrt __main__ a"
    assert lines_of("tool", "b") == ["camshaft.tensorrt __main__ b"]


@pytest.mark.parametrize(("words", "status"), [(["-c", "exit(7)"], 7), (["absent.py"], 1), ([], 2)])
def test_the_exit_status(words, status):
    command = [sys.executable, "-m", "camshaft.tensorrt", *words]
    done = subprocess.run(command, cwd=camshaft.__path__[0] + "/..", capture_output=True, check=False)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)


def test_a_real_tensorrt_is_shadowed_only_when_asked(tmp_path):
    (tmp_path / "tensorrt.py").write_text("")
    assert python("-c", f"import camshaft.tensorrt\n{WHO}", folder=tmp_path).split()[0] == "tensorrt"
    asked = "import camshaft.tensorrt; camshaft.tensorrt.install()\n"
    assert python("-c", asked + WHO, folder=tmp_path).split()[0] == "camshaft.tensorrt"
    with pytest.raises(AssertionError, match="another tensorrt was imported already"):
        python("-c", WHO + asked, folder=tmp_path)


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
