"""The installed package, used as the manual says by programs and plugins outside the tree."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import camshaft
import camshaft.backend
from package_support import BUILD, parse
from support import CASES, ROOT, random_array

PROJECT_START = """
cmake_minimum_required(VERSION 3.25)
project(outside CXX)
add_executable(my_program my_program.cpp)
"""
needs_pkg_config = pytest.mark.skipif(not shutil.which("pkg-config"), reason="skipped for want of pkg-config")


def shell(script, folder, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A folder with a copy of the example, and with the package moved to build/installed."""
    folder = tmp_path_factory.mktemp("outside")
    shell(
        'cmake --install "$BUILD" --prefix first; mkdir build; mv first build/installed', folder, BUILD=BUILD
    )
    shutil.copytree(ROOT / "examples/plugin", folder / "examples/plugin")
    return folder


@pytest.fixture(scope="module")
def example(outside):
    shell(blocks_of("plugins.md", "sh")[1], outside)
    return outside / "build/example/libnormalize.so"


def test_the_library_exports_the_public_api_alone(outside):
    listing = shell("nm -DC --defined-only -j build/installed/lib*/libcamshaft.so", outside)
    exported = {re.split(r"[(\[]", line.split(" for ")[-1])[0] for line in listing.splitlines()}
    headers = "".join(path.read_text() for path in (outside / "build/installed/include/camshaft").iterdir())
    declared = set(re.findall(r"\w+", re.sub(r"//.*", "", headers)))
    assert {"camshaft::build", "camshaft::Context::enqueue", "camshaft::Tensor::converted"} <= exported
    strays = {name for name in exported if not name.startswith("camshaft::") or "State" in name}
    strays |= {name for name in exported if not set(re.findall(r"\w+", name)) <= declared}
    assert not strays


def test_the_library_and_the_programs_are_under_15_mb(outside):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("skipped because this build has symbols for a debugger")
    installed = outside / "build/installed"
    files = [*installed.glob("lib*/libcamshaft.so"), *installed.glob("bin/*")]
    assert {"libcamshaft.so", "camshaft"} <= {file.name for file in files}
    assert sum(file.stat().st_size for file in files) < 15_000_000


def test_a_copy_of_the_build_uses_its_own_library(tmp_path):
    script = 'mkdir bin; cp "$BUILD/bin/camshaft" bin; cp -r "$BUILD/lib" .; ldd bin/camshaft'
    assert f"{tmp_path}/bin/../lib/libcamshaft.so" in shell(script, tmp_path, BUILD=BUILD)


@pytest.fixture
def home(outside, tmp_path):
    """A user's folder, with the package in .local and the manual's program."""
    (tmp_path / ".local").symlink_to(outside / "build/installed")
    (tmp_path / "my_program.cpp").write_text(blocks_of("cpp-api.md", "cpp")[0])
    return tmp_path


def assert_it_runs_a_model_and_catches_an_error(program, home):
    printed = shell(f'{program} "$MODEL" out.engine', home, MODEL=CASES / "valid/external_data/model.onnx")
    assert re.fullmatch(r"\w+: f32\[2,4\]\n.* ms on .*\n", printed)
    assert re.match(r"error: .*absent\.onnx", shell(f"! {program} absent.onnx out.engine 2>&1", home))


def test_a_program_finds_it_with_cmake(home):
    (home / "CMakeLists.txt").write_text(PROJECT_START + blocks_of("install.md", "cmake")[0])
    shell('cmake -B build -DCMAKE_PREFIX_PATH="$PWD/.local"; cmake --build build', home)
    assert_it_runs_a_model_and_catches_an_error("build/my_program", home)


@needs_pkg_config
def test_a_program_finds_it_with_pkg_config(home):
    [commands] = (block for block in blocks_of("install.md", "sh") if "pkg-config" in block)
    shell(commands, home, HOME=home)
    assert_it_runs_a_model_and_catches_an_error("./a.out", home)


@needs_pkg_config
def test_the_manual_s_plugin_builds_with_pkg_config(outside, tmp_path):
    (tmp_path / "cube.c").write_text(blocks_of("plugins.md", "c")[0])
    [description] = (outside / "build/installed").glob("**/camshaft.pc")
    script = "cc -shared -fPIC -Wl,--as-needed cube.c $(pkg-config --cflags --libs camshaft) -o libcube.so"
    shell(script, tmp_path, PKG_CONFIG_PATH=description.parent)
    model = parse("f (float[n, 2] x) => (float[n, 2] y) { y = com.example.Cube(x) }")
    model.opset_import[1].domain = "com.example"
    engine = camshaft.build(model, plugins=[tmp_path / "libcube.so"])
    assert engine.outputs[0].shape == ("n", 2)
    assert engine.run({"x": [[2, -3]]})["y"].tolist() == [[8, -27]]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (2, 700, 333)])
def test_the_example_is_right(example, device, shape):
    if not camshaft.backend.supports_device(device):
        pytest.skip("skipped for want of a GPU")
    axes = ", ".join("abc"[: len(shape)])
    model = parse(f"""f (float[{axes}] x, float[k] gain) => (y, norms, plain) {{
        y, norms = com.example.Normalize<epsilon = 0.5>(x, gain)
        plain = com.example.Normalize(y)
    }}""")
    model.opset_import[1].domain = "com.example"
    x, gain = random_array(shape), random_array(shape[-1], seed=1)
    x[:1] /= 1e5  # Shorter than epsilon.
    outputs = camshaft.build(model, device=device, plugins=[example]).run({"x": x, "gain": gain})
    norms = np.maximum(np.linalg.norm(x, axis=-1), 0.5)
    y = x / norms[..., None] * gain
    assert_allclose(outputs["norms"], norms, rtol=1e-5)
    assert_allclose(outputs["y"], y, rtol=1e-5)
    assert_allclose(outputs["plain"], y / np.linalg.norm(y, axis=-1, keepdims=True), rtol=1e-5)
