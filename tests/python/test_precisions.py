"""Float models in 8 bits: what is left in float, exceptions by name, and lifting layers to meet an error."""

import numpy as np
import pytest
from onnx import helper

import camshaft as package
from support import assert_mentions, port
from variants import Variants, peer_of

WIDTH = 16
LAYERS = ["/body/0/Conv", "/body/1/Conv", "/body/2/Conv", "/body/3/Conv", "/head/Conv"]
INT8 = ("--device", "cpu", "--precision", "int8")


def samples(count, seed=0, dtype=np.float32, side=6):
    return np.random.default_rng(seed).standard_normal((count, WIDTH, side, side)).astype(dtype)


def chain(outliers_after=(), dtype=np.float32, source="x"):
    """Convolutions with ReLUs between them. After some, one channel is far larger than the rest."""
    random = np.random.default_rng(1)
    nodes, constants, carried = [], {}, np.ones(WIDTH)
    for k, name in enumerate(LAYERS):
        gains = np.r_[60 if k in outliers_after else 1, np.ones(WIDTH - 1)]
        weights = random.standard_normal((WIDTH, WIDTH, 3, 3)) / 8
        constants[f"w{k}"] = (weights * (gains[:, None] / carried)[..., None, None]).astype(dtype)
        nodes.append(helper.make_node("Conv", [source, f"w{k}"], [f"c{k}"], name, pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{k}"], [source := f"r{k}"], name.replace("Conv", "Relu")))
        carried = gains
    return nodes, constants


def save_chain(camshaft, outliers_after=(), dtype=np.float32):
    nodes, constants = chain(outliers_after, dtype)
    shape = ["batch", WIDTH, "height", "width"]
    return camshaft.model(nodes, [port("x", shape, dtype)], [port("r4", shape, dtype)], constants)


def layers_in(camshaft, model, *options):
    steps = camshaft.json("inspect", model, *options)["steps"]
    return [step for step in steps if step["operation"] == "Conv"]


def precisions_in(camshaft, model, *options):
    return [step["precision"] for step in layers_in(camshaft, model, *options)]


def error_of(camshaft, engine, model, *inputs):
    given = [word for path in inputs for word in ("--input", path)]
    got, expected = (
        camshaft.run(each, "--device", "cpu", *given)[0].astype(float) for each in (engine, model)
    )
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.fixture
def data(camshaft):
    return camshaft.save("data.npy", samples(12))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_int8_engine_follows_the_float_one_at_other_sizes(camshaft, data, dtype):
    model = save_chain(camshaft, dtype=dtype)
    camshaft("build", model, "-o", "int8.engine", *INT8, "--calib", data)
    layers = layers_in(camshaft, "int8.engine", "--device", "cpu")
    assert [step["precision"] for step in layers] == ["int8"] * 4 + ["fp32"]
    assert "head" in layers[-1]["note"]
    other = camshaft.save("other.npy", samples(3, seed=5, dtype=dtype, side=9))
    assert 1e-3 < error_of(camshaft, "int8.engine", model, other) < 0.05


def test_layers_inside_a_branch_are_quantised(camshaft):
    nodes, constants = chain()
    shape = [1, WIDTH, 6, 6]
    then = helper.make_graph(nodes, "then", [], [port("r4", shape)])
    otherwise = helper.make_graph([helper.make_node("Neg", ["x"], ["n"])], "else", [], [port("n", shape)])
    branch = helper.make_node("If", ["flag"], ["y"], then_branch=then, else_branch=otherwise)
    model = camshaft.model(
        [branch], [port("x", shape), port("flag", [1], bool)], [port("y", shape)], constants
    )
    np.savez(camshaft.folder / "data.npz", x=samples(8), flag=np.arange(8) > 1)
    camshaft("build", model, "-o", "int8.engine", *INT8, "--calib", "data.npz")
    assert precisions_in(camshaft, "int8.engine", "--device", "cpu").count("int8") == 4
    inputs = camshaft.save("x.npy", samples(1, seed=5)), camshaft.save("flag.npy", np.array([True]))
    assert error_of(camshaft, "int8.engine", model, *inputs) < 0.05


def test_max_error_lifts_just_the_sensitive_layers_and_the_engine_remembers(camshaft, data):
    model = save_chain(camshaft, outliers_after=(0, 2))
    camshaft("build", model, "-o", "plain.engine", *INT8, "--calib", data)
    assert error_of(camshaft, "plain.engine", model, data) > 0.1

    done = camshaft("build", model, "-o", "lifted.engine", *INT8, "--calib", data, "--max-error", 0.04)
    assert "lifted 2 of 4 layers" in done.stderr
    assert error_of(camshaft, "lifted.engine", model, data) <= 0.04
    data.unlink()
    layers = layers_in(camshaft, "lifted.engine", "--device", "cpu")
    assert [step["precision"] for step in layers] == ["int8", "fp32", "int8", "fp32", "fp32"]
    assert "lifted" in layers[1]["note"]


def test_a_max_error_that_is_met_lifts_nothing(camshaft, data):
    found = precisions_in(camshaft, save_chain(camshaft), *INT8, "--calib", data, "--max-error", 0.2)
    assert found.count("int8") == 4


def test_a_max_error_that_cannot_be_met_gives_the_least_there_is(camshaft, data):
    options = ("--calib", data, "--max-error", 1e-4, "--layer-precision", "/body/1/Conv=int8")
    message = camshaft.error("inspect", save_chain(camshaft), *INT8, *options)
    assert_mentions(message, "0.0001 cannot be met", '"r4"', "hint")


def test_layer_precisions_override_in_either_direction(camshaft, data):
    model = save_chain(camshaft)
    overrides = ("--layer-precision", "/body/*=fp32", "--layer-precision", "*/2/*=int8")
    expected = ["fp32", "fp32", "int8", "fp32", "fp32"]
    assert precisions_in(camshaft, model, *INT8, "--calib", data, *overrides) == expected
    assert precisions_in(camshaft, model, "--device", "cpu", "--calib", data, *overrides) == expected


def test_a_pattern_that_matches_nothing_is_refused_with_the_nearest_names(camshaft):
    message = camshaft.error("inspect", save_chain(camshaft), "--layer-precision", "/haed/Conv*=fp32")
    assert_mentions(message, '"/haed/Conv*" matches no node', 'are "/head/Conv"')


@pytest.mark.parametrize("precision", ["tf32", "bf16", "fp8"])
def test_the_cpu_says_what_it_runs_instead(camshaft, data, precision):
    calib = ("--calib", data) if precision == "fp8" else ()
    done = camshaft("inspect", save_chain(camshaft), "--device", "cpu", "--precision", precision, *calib)
    assert f"the CPU runs in fp32, not {precision}" in done.stderr


def test_check_allows_more_only_where_calibration_put_layers_in_8_bits(camshaft, data):
    def checked(*options, scale=1, status=0):
        given = camshaft.save("given.npy", samples(1, seed=5) * scale)
        words = (save_chain(camshaft), *INT8, "--calib", data, "--input", given, *options)
        return camshaft.json("check", *words, status=status)["outputs"][0]

    assert checked()["tolerance"] == 0.1
    assert checked("--layer-precision", "*=fp32")["tolerance"] == 5e-3
    assert "like the calibration data" in checked(scale=50, status=1)["fault"]


@pytest.mark.parametrize(
    ("ending", "stored"),
    [
        (lambda net, sums, gate: net.op("Relu", net.op("Add", sums, gate)), "u8"),
        (lambda net, sums, gate: net.op("Sub", sums, net.op("Div", gate, 3.0)), "u8"),
        (lambda net, sums, gate: net.op("Div", sums, gate), "f32"),
        (lambda net, sums, gate: net.op("Add", sums, net.op("Log", gate)), "f32"),
        (lambda net, sums, gate: net.op("Where", net.op("Less", gate, 1e-4), 100.0, sums), "f32"),
    ],
    ids=["sum", "scaled", "divisor", "logarithm", "comparison"],
)
def test_a_shortcut_is_rounded_only_where_that_does_little_harm(tmp_path, ending, stored):
    net = Variants()
    # Much of it lies under half a step, and would become zero.
    gate = net.op("Sigmoid", net.op("Conv", net.input(1, 8, 6, 6), net.weights(8, 8, 1, 1, scale=1.5)))
    net.outputs.append(ending(net, net.op("Conv", gate, net.weights(8, 8, 1, 1)), gate))
    model, feed = net.save(tmp_path / "model.onnx"), net.feed({})
    engine = package.build(model, device="cpu", threads=1, calib=[feed], layer_precisions={"*": "int8"})
    (got,), (expected,) = engine.run(feed).values(), peer_of(model).run(None, feed)
    assert np.linalg.norm(got - expected) < 0.1 * np.linalg.norm(expected)
    first, second = (step for step in engine.steps if step.operation == "Conv")
    assert (first.precision, second.precision) == ("int8", "int8")
    assert first.output.startswith(stored)
