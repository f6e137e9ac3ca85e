"""`camshaft check` on models with planted faults: the step that it names, its cure, and `--reduce`."""

import os
import shlex

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from package_support import gpu_or_standin, needs_gpu, parse
from random_graphs.case import random_case
from support import Camshaft, assert_mentions, port

CPU = ("--device", "cpu", "--threads", "1")
FP16 = ("--device", "cuda", "--precision", "fp16")
WIDTH = 16
CULPRIT = 57


def layers(camshaft, matrices, rows=4):
    """A product and a ReLU for each matrix."""
    nodes = []
    for k in range(len(matrices)):
        nodes.append(
            helper.make_node("MatMul", [f"r{k - 1}" if k else "x", f"w{k}"], [f"p{k}"], f"/{k}/MatMul")
        )
        nodes.append(helper.make_node("Relu", [f"p{k}"], [f"r{k}"], f"/{k}/Relu"))
    weights = {f"w{k}": matrix.astype(np.float32) for k, matrix in enumerate(matrices)}
    return camshaft.model(
        nodes, [port("x", [rows, WIDTH])], [port(nodes[-1].output[0], [rows, WIDTH])], weights
    )


def mixers(count):
    """Matrices that keep the size of positive numbers."""
    random = np.random.default_rng(0)
    return [0.75 * random.permutation(np.eye(WIDTH)) + 0.25 / WIDTH for _ in range(count)]


def cancelling(large=2.0**30):
    """Two matrices, after which channel 0 is a small difference of large numbers, which FP32 loses."""
    spread = np.eye(WIDTH)
    spread[0, [0, -1]], spread[-1, -1] = large, 0
    gather = np.eye(WIDTH)
    gather[:, 0], gather[-1] = 1, -np.eye(WIDTH)[0]
    return [spread, gather]


def save_graph(camshaft, graph, **weights):
    model = parse(graph)
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(value.astype(np.float32), name))
    onnx.save(model, camshaft.folder / "model.onnx")


def save_with_cancellation(camshaft, graph, **more):
    spread, gather = cancelling()
    save_graph(camshaft, graph, spread=spread, gather=gather, **more)


def dim_samples(camshaft):
    """Scales that are made from these clip the random data that `check` runs on."""
    return camshaft.save("dim.npy", np.random.default_rng(0).uniform(0, 0.1, (64, WIDTH)).astype(np.float32))


def assert_repeats(camshaft, reduced):
    """The reduced model is valid, and fails as it is said to."""
    path = camshaft.folder / reduced["model"]
    onnx.checker.check_model(path, full_check=True)
    assert [node.name for node in onnx.load(path).graph.node] == reduced["nodes"]
    assert "FAILED" in camshaft(*reduced["command"][1:], "--no-diagnosis", status=1).stdout


def tensors_in(folder, stem):
    protos = [onnx.load_tensor(each) for each in sorted(folder.glob(f"{stem}_*.pb"))]
    return {proto.name: numpy_helper.to_array(proto) for proto in protos}


@pytest.fixture(scope="module")
def overflow(tmp_path_factory):
    """100 layers, of which one outgrows FP16 if the input is large."""
    camshaft = Camshaft(tmp_path_factory.mktemp("overflow"))
    matrices = mixers(100)
    matrices[CULPRIT] *= 256
    matrices[CULPRIT + 1] /= 256
    layers(camshaft, matrices)
    camshaft.save("large.npy", np.random.default_rng(1).uniform(500, 1000, (4, WIDTH)).astype(np.float32))
    with gpu_or_standin():
        camshaft("build", "model.onnx", "-o", "model.engine", *FP16)
        words = ("model.engine", "--input", "large.npy", "--reduce", "small.onnx")
        yield camshaft, camshaft.json("check", *words, status=1)


class TestAnOverflowInFp16:
    def test_it_comes_from_the_data(self, overflow):
        camshaft, _ = overflow
        assert camshaft.json("check", "model.engine")["diagnosis"] is None

    def test_the_step_is_named_as_it_was_fused(self, overflow):
        _, report = overflow
        suspect, errors = report["diagnosis"]["suspect"], report["diagnosis"]["step_errors"]
        assert (suspect["kind"], suspect["tensor"]) == ("overflow", f"r{CULPRIT}")
        assert suspect["nodes"] == [f"/{CULPRIT}/MatMul", f"/{CULPRIT}/Relu"]
        assert max(errors[: suspect["step"]]) < 5e-3

    def test_the_cure_widens_two_layers_and_works(self, overflow):
        camshaft, report = overflow
        options = report["diagnosis"]["cure"]["options"]
        assert options[1::2] == [f"/{CULPRIT}/MatMul=fp32", f"/{CULPRIT + 1}/MatMul=fp32"]
        assert camshaft.json("check", "model.engine", "--input", "large.npy", *options)["passed"]

    def test_it_reduces_to_the_layer_and_its_reader(self, overflow):
        camshaft, report = overflow
        assert report["reduced"]["nodes"] == [
            f"/{CULPRIT}/MatMul",
            f"/{CULPRIT}/Relu",
            f"/{CULPRIT + 1}/MatMul",
        ]
        assert_repeats(camshaft, report["reduced"])
        session = onnxruntime.InferenceSession(
            camshaft.folder / "small.onnx", providers=["CPUExecutionProvider"]
        )
        (expected,) = tensors_in(camshaft.folder / "small_data", "output").values()
        (got,) = session.run(None, tensors_in(camshaft.folder / "small_data", "input"))
        np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_an_underflow_in_fp16_is_explained_and_keeps_the_layer_that_makes_it(camshaft):
    gains = [1, 1e-3, 1e-4, 1e4, 1e3, 1]
    model = layers(camshaft, [gain * matrix for gain, matrix in zip(gains, mixers(6), strict=True)])
    with gpu_or_standin():
        report = camshaft.json("check", model, *FP16, "--reduce", "small.onnx", status=1)
    found = report["diagnosis"]
    assert found["suspect"]["tensor"] == "r2"
    assert "FP16 loses digits" in found["suspect"]["finding"]
    assert found["cure"]["options"][1::2] == ["/2/MatMul=fp32", "/3/MatMul=fp32"]
    assert report["reduced"]["nodes"] == ["/2/MatMul", "/2/Relu", "/3/MatMul"]


@needs_gpu
def test_an_overflow_in_fp16_behind_merged_products_and_fused_attention(camshaft):
    graph = """g (float[1, 32, 64] x) => (float[1, 32, 64] y)
    <int64[4] heads = {1, 32, 2, 32}, int64[3] flat = {1, 32, 64}> {
        n = LayerNormalization(x, ones)
        q = MatMul(n, wq)  q4 = Reshape(q, heads)  qt = Transpose<perm = [0, 2, 1, 3]>(q4)
        k = MatMul(n, wk)  k4 = Reshape(k, heads)  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
        v = MatMul(n, wv)  v4 = Reshape(v, heads)  vt = Transpose<perm = [0, 2, 1, 3]>(v4)
        s = MatMul(qt, kt)  p = Softmax(s)  o = MatMul(p, vt)
        ot = Transpose<perm = [0, 2, 1, 3]>(o)  joined = Reshape(ot, flat)
        a = MatMul(joined, wo)
        [up] u = MatMul(a, wu)
        [down] y = MatMul(u, wd)
    }"""
    random = np.random.default_rng(0)
    gains = {"wq": 0.4, "wk": 0.4, "wv": 1, "wo": 300, "wu": 2000, "wd": 0.01}
    weights = {name: random.normal(size=(64, 64)) * gain / 8 for name, gain in gains.items()}
    save_graph(camshaft, graph, ones=np.ones(64), **weights)
    found = camshaft.json("check", "model.onnx", *FP16, status=1)["diagnosis"]
    assert (found["suspect"]["nodes"], found["suspect"]["step"]) == (["up"], 4)
    assert max(found["step_errors"][:4]) < 5e-3
    assert found["cure"]["options"][1::2] == ["up=fp32", "down=fp32"]


@pytest.fixture
def cancellation(camshaft):
    """20 layers, of which number 11 loses a sum."""
    return layers(camshaft, mixers(10) + cancelling() + mixers(8))


class TestOnTheCpu:
    def test_a_departure_is_named_and_reduced(self, camshaft, cancellation):
        report = camshaft.json("check", cancellation, *CPU, "--reduce", "small.onnx", status=1)
        suspect = report["diagnosis"]["suspect"]
        assert (suspect["kind"], suspect["step"], suspect["nodes"]) == (
            "departure",
            11,
            ["/11/MatMul", "/11/Relu"],
        )
        assert report["diagnosis"]["cure"] is None
        assert report["reduced"]["nodes"] == ["/11/MatMul"]
        assert_repeats(camshaft, report["reduced"])

    def test_the_text_ends_with_the_verdict(self, camshaft, cancellation):
        text = camshaft("check", cancellation, *CPU, "--reduce", "my small.onnx", status=1).stdout
        assert_mentions(
            text, "step 11 is the first to depart", "/11/MatMul, /11/Relu", "reduced 40 nodes to 1"
        )
        assert text.splitlines()[-1].startswith("FAILED: 0 of 1")
        (line,) = (line for line in text.splitlines() if line.startswith("  repeat"))
        assert "FAILED" in camshaft(*shlex.split(line)[2:], status=1).stdout
        assert "step 11" not in camshaft("check", cancellation, *CPU, "--no-diagnosis", status=1).stdout

    def test_a_slight_departure_does_not_hide_a_gross_one(self, camshaft):
        slight = cancelling(2.0**14) + mixers(2)
        alone = camshaft.json("check", layers(camshaft, slight), *CPU, status=1)["diagnosis"]
        assert alone["suspect"]["step"] == 1
        model = layers(camshaft, slight + cancelling() + mixers(2))
        report = camshaft.json("check", model, *CPU, "--reduce", "small.onnx", status=1)
        assert report["diagnosis"]["suspect"]["step"] == 5
        assert 'tensor "r1" departs earlier' in report["diagnosis"]["notes"][0]
        assert report["reduced"]["nodes"] == ["/5/MatMul"]

    def test_an_error_that_only_builds_up_is_reduced_to_a_slight_one(self, camshaft):
        """One layer is about four times the tolerance off, and all of them over ten times."""
        words = ("--tolerance", 2e-8, "--no-diagnosis", "--reduce", "small.onnx")
        report = camshaft.json("check", layers(camshaft, mixers(40)), *CPU, *words, status=1)
        assert len(report["reduced"]["nodes"]) == 1

    def test_steps_are_read_through_strides_views_and_concatenation(self, camshaft):
        graph = """g (float[n, 16, 5, 7] x) => (float[n, 5, 7, 16] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, wa)
            b = Conv(x, wb)
            both = Concat<axis = 1>(a, b)
            last = Transpose<perm = [0, 2, 3, 1]>(both)
            hoisted = Sigmoid(last)
            wide = MatMul(hoisted, spread)
            [culprit] y = MatMul(wide, gather)
        }"""
        random = np.random.default_rng(0)
        wa, wb = random.normal(size=(5, WIDTH, 3, 3)), random.normal(size=(11, WIDTH, 1, 1))
        save_with_cancellation(camshaft, graph, wa=wa, wb=wb)
        camshaft("build", "model.onnx", "-o", "open.engine", *CPU)
        x = camshaft.save("x.npy", random.normal(size=(3, WIDTH, 5, 7)).astype(np.float32))
        found = camshaft.json("check", "open.engine", *CPU, "--input", x, status=1)["diagnosis"]
        assert found["suspect"]["nodes"] == ["culprit"]
        assert len(found["step_errors"]) >= 4
        assert max(found["step_errors"][:-1]) < 1e-5

    def test_a_layer_in_8_bits_is_lifted(self, camshaft):
        model = layers(camshaft, mixers(4), rows=64)
        words = ("check", model, *CPU, "--calib", dim_samples(camshaft), "--layer-precision", "/2/*=int8")
        found = camshaft.json(*words, status=1)["diagnosis"]
        assert "/2/MatMul" in found["suspect"]["nodes"]
        assert found["cure"]["options"][1::2] == ["/2/*=int8", "/2/MatMul=fp32"]
        camshaft(*words, *found["cure"]["options"])

    def test_calibrated_codes_are_bisected_and_their_scales_go_with_the_reduced_model(self, camshaft):
        model = layers(camshaft, mixers(4), rows=64)
        words = ("check", model, *CPU, "--precision", "int8", "--calib", dim_samples(camshaft))
        report = camshaft.json(*words, "--reduce", "small.onnx", status=1)
        assert report["diagnosis"]["suspect"]["nodes"] == report["reduced"]["nodes"] == ["/0/MatMul"]
        assert_repeats(camshaft, report["reduced"])

    def test_a_nan_of_the_model_itself_passes_but_is_traced(self, camshaft):
        graph = """g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {-1, -1, -1, -1}> {
            a = MatMul(x, x)
            b = MatMul(a, w)
            [log] c = Log(b)
            y = MatMul(c, w)
        }"""
        save_graph(camshaft, graph)
        suspect = camshaft.json("check", "model.onnx", *CPU)["diagnosis"]["suspect"]
        assert (suspect["kind"], suspect["step"], suspect["finding"]) == (
            "inherent",
            1,
            "4 of 4 values are NaN",
        )
        assert "log" in suspect["nodes"]

    def test_a_nan_in_the_input_is_pointed_out(self, camshaft):
        x = camshaft.save("x.npy", np.full((4, WIDTH), np.nan, np.float32))
        found = camshaft.json("check", layers(camshaft, mixers(2)), *CPU, "--input", x)["diagnosis"]
        assert found["notes"] == ['input "x" holds NaN or infinity itself']

    def test_wrong_saved_outputs_are_not_laid_at_a_step(self, camshaft):
        model = layers(camshaft, mixers(3))
        camshaft.save("data/input_0.pb", np.ones((4, WIDTH), np.float32))
        camshaft.save("data/output_0.pb", np.zeros((4, WIDTH), np.float32))
        report = camshaft.json("check", model, *CPU, "--data", "data", "--reduce", "small.onnx", status=1)
        assert (report["diagnosis"]["suspect"], report["reduced"]) == (None, None)
        assert "agrees with the reference" in report["diagnosis"]["notes"][0]
        assert not list(camshaft.folder.glob("small*"))


class TestWhereStepsCannotBeWatched:
    def test_a_tiled_plan_is_built_again_whole(self, camshaft):
        model = layers(camshaft, mixers(2) + cancelling() + mixers(2), rows=4096)
        found = camshaft.json("check", model, *CPU, "--memory", "200KiB", status=1)["diagnosis"]
        assert (found["suspect"]["step"], found["suspect"]["nodes"]) == (None, ["/3/MatMul", "/3/Relu"])
        assert "a tiled plan cannot be run step by step" in found["notes"][0]

    @pytest.mark.parametrize(
        ("inside", "kind", "node"), [(False, "departure", "after"), (True, "cut", "loop")]
    )
    def test_control_flow_is_cut_short(self, camshaft, inside, kind, node):
        early, late = ("mix", "gather") if inside else ("gather", "mix")
        graph = f"""g (float[4, 16] x, int64 trips) => (float[4, 16] y) {{
            [before] wide = MatMul(x, {"mix" if inside else "spread"})
            [after] start = MatMul(wide, {early})
            [loop] end = Loop(trips, , start) <body = step (int64 i, bool go, float[4, 16] v)
                => (bool on, float[4, 16] next) {{
                on = Identity(go)
                half = MatMul(v, {"spread" if inside else "mix"})
                next = MatMul(half, {late})
            }}>
            [last] y = MatMul(end, mix)
        }}"""
        save_with_cancellation(camshaft, graph, mix=mixers(1)[0])
        trips = camshaft.save("trips.npy", np.array(1))
        report = camshaft.json(
            "check", "model.onnx", *CPU, "-i", f"trips={trips}", "--reduce", "small.onnx", status=1
        )
        found = report["diagnosis"]
        assert (found["suspect"]["kind"], found["suspect"]["nodes"]) == (kind, [node])
        assert_mentions(found["notes"][0], "control flow", "cannot be run step by step")
        assert report["reduced"]["nodes"] == [node]
        assert_repeats(camshaft, report["reduced"])


class TestTheFilesOfReduce:
    def test_it_overwrites_nothing_that_the_check_reads(self, camshaft, cancellation):
        camshaft("check", cancellation, *CPU, "--reduce", "small.onnx", status=1)
        for words in (
            ["small.onnx", "--reduce", "small.onnx"],
            [cancellation, "--data", "small_data", "--reduce", "small.onnx"],
            [cancellation, "--input", "x=small_data/input_0.pb", "--reduce", "small.onnx"],
        ):
            assert "over" in camshaft.error("check", *words)

    def test_inputs_of_an_earlier_reduction_do_not_linger(self, camshaft, cancellation):
        for name in ("input_0.pb", "input_1.pb", "notes.npy"):
            camshaft.save(f"small_data/{name}", np.zeros(1))
        camshaft("check", cancellation, *CPU, "--reduce", "small.onnx", status=1)
        names = sorted(each.name for each in (camshaft.folder / "small_data").iterdir())
        assert names == ["input_0.pb", "notes.npy", "output_0.pb"]

    def test_sequences_and_optionals_are_written_as_such(self, camshaft):
        graph = """g (seq(float[4, 16]) xs, optional(float[4, 16]) o) => (seq(float[4, 16]) ys) {
            [each] ys = SequenceMap(xs) <body = one (float[4, 16] x) => (float[4, 16] y) {
                given = OptionalGetElement(o)
                sum = Add(x, given)
                wide = MatMul(sum, spread)
                y = MatMul(wide, gather)
            }>
        }"""
        save_with_cancellation(camshaft, graph)
        report = camshaft.json("check", "model.onnx", *CPU, "--reduce", "small.onnx", status=1)
        assert_repeats(camshaft, report["reduced"])
        sequence = onnx.SequenceProto.FromString((camshaft.folder / "small_data/input_0.pb").read_bytes())
        optional = onnx.OptionalProto.FromString((camshaft.folder / "small_data/input_1.pb").read_bytes())
        assert np.shape(numpy_helper.to_list(sequence)) == (2, 4, WIDTH)
        assert numpy_helper.to_optional(optional).shape == (4, WIDTH)

    def test_the_diagnosis_stands_if_they_cannot_be_written(self, camshaft, cancellation):
        (camshaft.folder / "small_data/input_0.pb").mkdir(parents=True)
        report = camshaft.json("check", cancellation, *CPU, "--reduce", "small.onnx", status=1)
        assert (report["diagnosis"]["suspect"]["step"], report["reduced"]) == (11, None)
        assert_mentions(report["diagnosis"]["notes"][-1], "nothing was reduced", "input_0.pb")

    def test_a_model_that_passes_writes_nothing(self, camshaft):
        done = camshaft("check", layers(camshaft, mixers(2)), *CPU, "--reduce", "small.onnx")
        assert "nothing to reduce" in done.stderr
        assert not list(camshaft.folder.glob("small*"))


def test_no_pass_leaves_a_name_on_a_value_of_another_meaning(camshaft):
    """With no tolerance most graphs fail, and then show each step's error."""
    compared = []
    for seed in range(int(os.environ.get("CAMSHAFT_RANDOM_GRAPHS", "16"))):
        random_case(seed).save(camshaft.folder / str(seed))
        words = (f"{seed}/model.onnx", "--data", f"{seed}/test_data_set_0", "--tolerance", 0)
        found = camshaft.json("check", *words, *CPU, status=None)["diagnosis"] or {}
        assert "could not be examined" not in str(found), seed
        compared += [(error, seed) for error in found.get("step_errors", []) if error is not None]
    assert len(compared) > 20
    assert [each for each in compared if each[0] > 1e-3] == []
