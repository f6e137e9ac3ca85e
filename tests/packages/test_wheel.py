"""The wheel of `make wheel`, and the last commit by its git URL, each in a fresh environment."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from support import DIGITS, ROOT, assert_mentions

[WHEEL] = (ROOT / "build-wheel/dist").glob("*.whl")
URL = f"git+{ROOT.as_uri()}"
EVERY_SYSTEM_HAS = r"(ld-linux.*|libc|libm|libgcc_s|libstdc\+\+|libz)\.so\.\d"

MAIN_JOB = """
import numpy as np
import camshaft

camshaft.build("model.onnx", device="cpu").save("python.engine")
engine = camshaft.load("python.engine", device="cpu")
[image] = engine.inputs
[scores] = engine.run({image.name: np.load("digit.npy")}).values()
print(camshaft.__file__, scores.argmax())
"""
TENSORRT_JOB = """
import tensorrt as trt

logger = trt.Logger()
builder = trt.Builder(logger)
network = builder.create_network()
assert trt.OnnxParser(network, logger).parse_from_file("model.onnx")
plan = builder.build_serialized_network(network, builder.create_builder_config())
print("tensors:", trt.Runtime(logger).deserialize_cuda_engine(plan).num_io_tensors)
"""


class Environment:
    """A virtual environment that knows nothing of the tree, in a folder with the digit classifier."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "environment"
        subprocess.run([sys.executable, "-m", "venv", self.prefix], check=True)
        shutil.copytree(DIGITS, folder, dirs_exist_ok=True)
        self.variables = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "HOME": str(folder)}

    def __call__(self, *command, status=0, **variables):
        """What a command printed on either stream."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env={**self.variables, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def install(self, requirement, status=0, **settings):
        """pip keeps the user's own settings, such as a proxy."""
        variables = {**os.environ, "PATH": self.variables["PATH"], "PYTHONPATH": "", **settings}
        return self("pip", "install", "--no-compile", requirement, status=status, **variables)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("wheel"))
    environment.install(f"{WHEEL}[cuda13]")
    return environment


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("git"))
    # With the folders laid out as for the wheel, ccache has the objects already.
    scratch = str(tmp_path_factory.mktemp("pip"))
    environment.install(URL, TMPDIR=scratch, CCACHE_BASEDIR=scratch, SKBUILD_BUILD_DIR="build-wheel/cmake")
    return environment


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_program_reads_the_seven(installed):
    installed("camshaft", "build", "model.onnx", "-o", "digits.engine")
    printed = installed("camshaft", "run", "digits.engine", "--input=digit.png", "--output=results")
    assert re.findall(r"^  class (\d+)", printed, re.MULTILINE)[0] == "7"
    assert "error: " in installed("camshaft", "inspect", "absent.onnx", status=1)


def test_camexec_passes(installed):
    assert "&&&& PASSED" in installed("camexec", "--onnx=model.onnx", "--duration=0")


def test_the_package_reads_the_seven(installed):
    picture = np.asarray(Image.open(DIGITS / "digit.png").convert("L").resize((8, 8)), np.float32) / 255
    np.save(installed.folder / "digit.npy", picture[None, None])
    source, digit = installed("python", "-c", MAIN_JOB).split()
    assert source.startswith(str(installed.prefix))
    assert digit == "7"


def test_a_script_gets_tensorrt_only_when_it_is_asked_for(installed):
    assert "tensors: 2" in installed("python", "-m", "camshaft.tensorrt", "-c", TENSORRT_JOB)
    assert "No module named 'tensorrt'" in installed("python", "-c", TENSORRT_JOB, status=1)


def test_serve_finds_the_package_and_names_its_extra(from_wheel):
    printed = from_wheel("camshaft", "serve", "model.onnx", status=1)
    assert_mentions(printed, "Ray", "camshaft[serve]")


def test_the_wheel_has_every_python_file():
    sources = ROOT / "python"
    files = {str(path.relative_to(sources)) for path in sources.rglob("*.py")}
    assert "camshaft/backend.py" in files
    assert files <= set(zipfile.ZipFile(WHEEL).namelist())


def test_the_wheel_needs_no_system_packages(from_wheel):
    [package] = from_wheel.prefix.glob("lib/*/site-packages/camshaft")
    listing = from_wheel("ldd", *package.glob("bin/*"), *package.glob("*.so"))
    found = dict(re.findall(r"(\S+) => (\S+)", listing))
    assert "libcamshaft.so.0.1" in found
    outside = {name for name, path in found.items() if not path.startswith(str(from_wheel.prefix))}
    assert not {name for name in outside if not re.fullmatch(EVERY_SYSTEM_HAS, name)}


def test_the_wheel_has_the_licences_of_what_it_carries():
    names = zipfile.ZipFile(WHEEL).namelist()
    notices = " ".join(name.rpartition("/")[2] for name in names if "/licenses/" in name).lower()
    carried = [re.search(r"/lib([a-z]+)", name.lower())[1] for name in names if ".libs/lib" in name]
    assert {"fmt", "gomp", "hwy"} <= set(carried)
    assert_mentions(notices, *carried, "nanobind", "protozero", "apache-2.0")


@pytest.mark.parametrize(
    "command",
    [
        ["camshaft", "build", "model.onnx", "-o", "gpu.engine", "--device=cuda", "--architecture=sm_87"],
        ["python", "-c", "import camshaft; camshaft.build('model.onnx', architecture='sm_87')"],
    ],
    ids=["program", "package"],
)
def test_the_extra_s_nvrtc_is_found_with_no_setting(from_wheel, command, tmp_path):
    printed = from_wheel(*command, LD_DEBUG="files", CAMSHAFT_CACHE=str(tmp_path))
    loaded = re.findall(r"calling init: (.*/libnvrtc.*)", printed)
    assert len(loaded) == 2  # NVRTC and its built-ins.
    assert all(path.startswith(str(from_wheel.prefix)) for path in loaded)


def test_a_git_url_names_the_missing_packages(tmp_path):
    """CMake is made to look for headers in an empty folder alone."""
    blind = f"-DCMAKE_FIND_ROOT_PATH={tmp_path}/empty -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    printed = Environment(tmp_path).install(URL, status=1, CMAKE_ARGS=blind)
    [advice] = re.findall(r"sudo apt-get install (.*)", printed)
    assert {"libfmt-dev", "libhwy-dev", "libpng-dev"} <= set(advice.split())
