"""`camshaft sanitize`: what it writes is valid ONNX, and ONNX Runtime makes the same of it."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from flow_cases import branches, model_of, squeeze_if_one
from package_support import parse
from random_graphs.case import random_case
from support import DIGITS, assert_mentions, port

# As exporters write them: constants as nodes, a transposed weight, arithmetic on shapes and a dead branch.
EXPORTED = """exported (float[batch, 6] x, float[batch, 4] shift) => (float[batch, 2, 2] y)
<float[4, 6] w = {1,2,3,4,5,6, 7,8,9,1,2,3, 4,5,6,7,8,9, 1,2,3,4,5,6}, float[1] unread = {1}> {
    [transpose] wt = Transpose(w)
    [product] p = MatMul(x, wt)
    [dead] d = Mul(p, unread)
    [sum] s = Add(p, shift)
    [relu] r = Relu(s)
    sizes = Shape<end = 1>(x)
    tail = Constant<value = int64[2] {2, 2}>()
    shape = Concat<axis = 0>(sizes, tail)
    [reshape] y = Reshape(r, shape)
}"""
NESTED = """nested (float[300] x, bool flag) => (float[300] y) {
    two = Constant<value = float {2}>()
    doubled = Mul(outer, two)
    only_for_branch = Neg(x)
    z = If(flag) <
        then_branch = yes () => (float[300] a) { a = Add(only_for_branch, doubled) },
        else_branch = no () => (float[300] b) { b = Mul(x, inner) }>
    y = test.Shift(z)
}
<domain: "test", opset_import: ["": 18]>
Shift (v) => (u) {
    k = Constant<value = float[1] {0}>()
    u = Add(v, k)
}"""


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def results(path, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})


def save(camshaft, model, **how):
    path = camshaft.folder / "model.onnx"
    onnx.save(parse(model) if isinstance(model, str) else model, path, **how)
    return path


def sanitized(camshaft, path, *options, feed=None, name="clean.onnx"):
    """The new model, which is valid and, given a feed, agrees with the old one."""
    before = path.read_bytes()
    camshaft("sanitize", path, "-o", name, *options)
    assert path.read_bytes() == before
    written = camshaft.folder / name
    onnx.checker.check_model(written, full_check=True)
    if feed:
        for got, expected in zip(results(written, feed), results(path, feed), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6)
    return onnx.load(written, load_external_data=False)


def operators(model):
    return [node.op_type for node in model.graph.node]


def shapes(ports):
    return {
        each.name: [axis.dim_param or axis.dim_value for axis in each.type.tensor_type.shape.dim]
        for each in ports
    }


def nested_model():
    model = parse(NESTED)
    model.graph.initializer.append(numpy_helper.from_array(numbers(300, seed=1), "outer"))
    (otherwise,) = (each.g for each in model.graph.node[3].attribute if each.name == "else_branch")
    otherwise.initializer.append(numpy_helper.from_array(numbers(300, seed=2), "inner"))
    model.functions[0].node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(numbers(300, seed=3)))
    return model


FEED = {"x": numbers(3, 6), "shift": numbers(3, 4)}


class TestFolding:
    def test_constants_fold_and_dead_nodes_go_while_sizes_stay_open(self, camshaft):
        clean = sanitized(camshaft, save(camshaft, EXPORTED), feed=FEED)
        assert operators(clean) == ["MatMul", "Add", "Relu", "Shape", "Concat", "Reshape"]
        assert {each.name for each in clean.graph.initializer} == {"wt", "tail"}
        assert shapes(clean.graph.output) == {"y": ["batch", 2, 2]}

    def test_a_fixed_shape_reaches_all_that_shares_it(self, camshaft):
        clean = sanitized(camshaft, save(camshaft, EXPORTED), "--shape", "x=3x6", feed=FEED)
        assert operators(clean) == ["MatMul", "Add", "Relu", "Reshape"]
        assert shapes(clean.graph.input) == {"x": [3, 6], "shift": [3, 4]}
        assert shapes(clean.graph.output) == {"y": [3, 2, 2]}

    def test_a_range_leaves_its_axis_open(self, camshaft):
        path = save(camshaft, "g (float[n, k] x) => (float[n, k] y) { y = Neg(x) }")
        assert shapes(sanitized(camshaft, path, "--shape", "x=1..2..8x6").graph.output) == {"y": ["n", 6]}

    def test_an_input_that_is_an_output_too(self, camshaft):
        path = save(camshaft, "g (float[n] x) => (float[n] x, float[n] y) { y = Neg(x) }")
        clean = sanitized(camshaft, path, "--shape", "x=3")
        assert (shapes(clean.graph.input), shapes(clean.graph.output)) == ({"x": [3]}, {"x": [3], "y": [3]})
        clean = sanitized(camshaft, save(camshaft, EXPORTED), "--from", "p", "--to", "p")
        assert shapes(clean.graph.input) == shapes(clean.graph.output) == {"p": ["batch", 4]}

    def test_sizes_from_tracing_give_way_to_those_that_are_fixed(self, camshaft):
        model = parse(EXPORTED)
        model.graph.value_info.extend([port("p", [1, 4]), port("s", ["batch", 4]), port("wt", [6, 4])])
        clean = sanitized(camshaft, save(camshaft, model), "--shape", "x=3x6", feed=FEED)
        assert shapes(clean.graph.value_info) == {"p": [3, 4], "s": [3, 4]}

    def test_it_says_what_it_did(self, camshaft):
        said = camshaft("sanitize", save(camshaft, EXPORTED), "-o", "clean.onnx").stdout
        assert_mentions(said, "6 of 9 nodes", "2 folded", "1 dropped", "f32[batch,2,2]")

    def test_without_folding_only_the_dead_go_and_the_rest_are_sorted(self, camshaft):
        model = parse(EXPORTED)
        model.graph.node.reverse()
        clean = sanitized(camshaft, save(camshaft, model), "--no-fold", feed=FEED)
        assert sorted(operators(clean)) == sorted(set(operators(model)) - {"Mul"})

    def test_what_is_untouched_is_kept_whole(self, camshaft):
        model = onnx.load(DIGITS / "model.onnx")
        helper.set_model_props(model, {"names": "{0: 'zéro'}"})
        for part in (
            model,
            model.graph,
            model.graph.node[0],
            model.graph.input[0],
            model.graph.initializer[0],
        ):
            part.doc_string = "kept"
        model.graph.output[0].type.denotation = "TENSOR"
        model.graph.node[0].metadata_props.add(key="stack", value="line 1")
        assert sanitized(camshaft, save(camshaft, model), "--no-fold") == model

    def test_quantised_weights_and_large_fills_are_not_expanded(self, camshaft):
        graph = """g (float[2] x) => (float[2] y, float[1000, 1000] z)
        <int8[2, 2] codes = {1, 2, 3, 4}, float scale = {0.5}, int64[2] sizes = {1000, 1000}> {
            w = DequantizeLinear(codes, scale)
            wt = Transpose(w)
            y = MatMul(x, wt)
            zeros = ConstantOfShape(sizes)
            z = Add(zeros, scale)
        }"""
        assert operators(sanitized(camshaft, save(camshaft, graph))) == operators(parse(graph))

    def test_random_numbers_are_not_frozen(self, camshaft):
        graph = "g () => (float[2] y) { y = RandomUniform<shape = [2], seed = 1.0>() }"
        assert operators(sanitized(camshaft, save(camshaft, graph))) == ["RandomUniform"]

    @pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.FLOAT16, TensorProto.BOOL])
    def test_folded_tensors_keep_their_type(self, camshaft, kind):
        tensor = helper.make_tensor(
            "c", kind, [5], [1, 0, 1, 1, 0] if kind == TensorProto.BOOL else [1, -2, 3, -8, 7]
        )
        node = helper.make_node("Constant", [], ["c"], value=tensor)
        graph = helper.make_graph([node], "g", [], [helper.make_tensor_value_info("c", kind, [5])])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        (folded,) = sanitized(camshaft, save(camshaft, model)).graph.initializer
        assert folded.data_type == kind
        np.testing.assert_array_equal(numpy_helper.to_array(folded), numpy_helper.to_array(tensor))

    def test_an_old_model_that_lists_its_weights_as_inputs(self, camshaft):
        nodes = [helper.make_node("Neg", ["w"], ["n"]), helper.make_node("Add", ["x", "n"], ["y"])]
        weights = [numpy_helper.from_array(numbers(2), "w")]
        graph = helper.make_graph(nodes, "g", [port("x", [2]), port("w", [2])], [port("y", [2])], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=3)
        clean = sanitized(camshaft, save(camshaft, model), feed={"x": numbers(2)})
        assert list(shapes(clean.graph.input)) == ["x"]

    def test_an_engine_gives_up_its_model(self, camshaft, digits_engine):
        assert operators(sanitized(camshaft, digits_engine)) == operators(onnx.load(DIGITS / "model.onnx"))


class TestBranchesThatAreRuledOut:
    @pytest.mark.parametrize(("size", "taken", "left"), [(1, "Squeeze", [2]), (3, "Identity", [2, 3])])
    def test_pytorch_s_squeeze(self, camshaft, size, taken, left):
        """With a size of 3, the other branch would keep ONNX Runtime from loading the model."""
        model = model_of("(float[2, n] x) => (float[] y)", f"{squeeze_if_one('x', 's', 1)}  y = Neg(s)")
        path = save(camshaft, model)
        clean = sanitized(camshaft, path, "--shape", f"x=2x{size}", feed={"x": numbers(2, size)})
        assert (operators(clean), shapes(clean.graph.output)) == ([taken, "Neg"], {"y": left})

    def test_names_that_only_their_scopes_kept_apart(self, camshaft):
        inner = """<then_branch = c () => (float[2] v) <float[2] w = {3, 5}> {
                [twin] a = Mul(u, w)  v = Neg(a) },
            else_branch = d () => (float[2] v) { v = Exp(u) }>"""
        graph = f"""g (float[2] x, bool flag) => (float[2] y) <bool yes = {{1}}, bool no = {{0}}> {{
            a0 = If(yes) {branches(f"[twin] u = Sin(x)  t = If(yes) {inner}", "e = Cos(x)", "float[2]")}
            a1 = If(no) {branches("t = Abs(a0)", f"[twin] u = Cos(a0)  e = If(flag) {inner}", "float[2]")}
            [twin] a = Add(a0, a1)
            y = Neg(a)
        }}"""
        path = save(camshaft, graph)
        for flag in (True, False):
            clean = sanitized(camshaft, path, feed={"x": numbers(2), "flag": np.array(flag)})
        assert operators(clean) == ["Sin", "Mul", "Neg", "Cos", "If", "Add", "Neg"]
        said = camshaft("sanitize", path, "-o", "clean.onnx").stdout
        assert_mentions(said, "7 of 10 nodes", "3 folded", "0 dropped")
        assert operators(sanitized(camshaft, path, "--no-fold")) == ["If", "If", "Add", "Neg"]

    def test_one_tensor_for_two_outputs(self, camshaft):
        graph = """g (float[2] x) => (float[2] y, float[2] z) <bool yes = {1}> {
            y, z = If(yes) <then_branch = a () => (float[2] t, float[2] t) { t = Sin(x) },
                else_branch = b () => (float[2] e, float[2] f) { e = Cos(x)  f = Neg(x) }>
        }"""
        assert operators(sanitized(camshaft, save(camshaft, graph))) == ["Sin", "Identity"]
        x = numbers(2)
        np.testing.assert_allclose(results(camshaft.folder / "clean.onnx", {"x": x}), [np.sin(x)] * 2, 1e-6)


class TestSubgraphsAndExternalData:
    @pytest.mark.parametrize("flag", [True, False])
    def test_what_only_a_branch_reads_stays(self, camshaft, flag):
        model = nested_model()
        clean = sanitized(camshaft, save(camshaft, model), feed={"x": numbers(300), "flag": np.array(flag)})
        assert operators(clean) == ["Neg", "If", "Shift"]
        assert clean.functions == model.functions

    def test_external_data_goes_along_from_every_depth(self, camshaft):
        path = save(
            camshaft, nested_model(), save_as_external_data=True, location="w.bin", convert_attribute=True
        )
        (camshaft.folder / "elsewhere").mkdir()
        feed = {"x": numbers(300), "flag": np.array(False)}
        clean = sanitized(camshaft, path, "--no-fold", feed=feed, name="elsewhere/clean.onnx")
        assert clean.graph.initializer[0].external_data[0].value == "clean.onnx.data"
        assert (camshaft.folder / "elsewhere/clean.onnx").stat().st_size < 1200

    def test_a_large_folded_tensor(self, camshaft):
        nodes = [helper.make_node("Transpose", ["w"], ["t"]), helper.make_node("MatMul", ["x", "t"], ["y"])]
        path = camshaft.model(nodes, [port("x", [1, 200])], [port("y", [1, 100])], {"w": numbers(100, 200)})
        assert operators(sanitized(camshaft, path, feed={"x": np.eye(1, 200, dtype=np.float32)})) == [
            "MatMul"
        ]
        assert not (camshaft.folder / "clean.onnx.data").exists()
        save(camshaft, onnx.load(path), save_as_external_data=True, location="w.bin")
        sanitized(camshaft, path, feed={"x": np.eye(1, 200, dtype=np.float32)})
        assert (camshaft.folder / "clean.onnx.data").stat().st_size == 80_000

    def test_it_overwrites_nothing_that_it_reads(self, camshaft):
        path = save(camshaft, nested_model(), save_as_external_data=True, location="out.onnx.data")
        (camshaft.folder / "link.onnx").symlink_to(path)
        before = {each: each.read_bytes() for each in camshaft.folder.iterdir()}
        for output in ("model.onnx", "link.onnx", "out.onnx.data", "out.onnx"):
            assert "would be overwritten" in camshaft.error("sanitize", path, "-o", output)
        assert before == {each: each.read_bytes() for each in camshaft.folder.iterdir()}


class TestCutting:
    def test_two_halves_make_the_whole(self, camshaft):
        path = save(camshaft, EXPORTED)
        first = sanitized(camshaft, path, "--to", "p", name="first.onnx")
        assert (operators(first), shapes(first.graph.input)) == (["MatMul"], {"x": ["batch", 6]})
        assert shapes(first.graph.output) == {"p": ["batch", 4]}
        second = sanitized(camshaft, path, "--from", "p", name="second.onnx")
        assert "MatMul" not in operators(second)
        (middle,) = results(camshaft.folder / "first.onnx", FEED)
        np.testing.assert_allclose(
            results(camshaft.folder / "second.onnx", FEED | {"p": middle}), results(path, FEED), rtol=1e-6
        )

    def test_a_middle_with_its_shape_fixed(self, camshaft):
        part = sanitized(camshaft, save(camshaft, EXPORTED), "--from", "s", "--to", "r", "--shape", "s=5x4")
        assert operators(part) == ["Relu"]
        assert (shapes(part.graph.input), shapes(part.graph.output)) == ({"s": [5, 4]}, {"r": [5, 4]})

    def test_one_output_of_a_node_that_stays(self, camshaft):
        graph = "g (float[4] x) => (float[2] y) { a, b = Split<num_outputs = 2>(x) \n y = Sub(a, b) }"
        sanitized(camshaft, save(camshaft, graph), "--from", "a")
        (y,) = results(
            camshaft.folder / "clean.onnx", {"x": np.float32([1, 2, 3, 4]), "a": np.float32([9, 9])}
        )
        assert y.tolist() == [6, 5]

    def test_around_an_operator_that_is_not_supported(self, camshaft):
        graph = """g (float[n, 2] x) => (float[n, 2] y) <float[n, 2] told> {
            before = Neg(x)
            untold = test.Mystery(before)
            told = test.Mystery(untold)
            y = Abs(told)
        }"""
        path = save(camshaft, graph)
        assert operators(sanitized(camshaft, path)) == operators(parse(graph))
        assert operators(sanitized(camshaft, path, "--to", "before")) == ["Neg"]
        assert operators(sanitized(camshaft, path, "--from", "told")) == ["Abs"]
        assert "type is not known" in camshaft.error("sanitize", path, "-o", "no.onnx", "--from", "untold")

    @pytest.mark.parametrize(
        ("options", "facts"),
        [
            (["--to", "q"], ['no tensor named "q"']),
            (["--to", "relu"], ["that is a node", '"r"']),
            (["--from", "r", "--to", "p"], ['no output depends on tensor "r"']),
            (["--from", "p", "--from", "r"], ['no output depends on tensor "p"']),
            (["--shape", "x=3x7"], ["fixes axis 1 at 6"]),
            (["--shape", "r=3x4"], ["no such input"]),
        ],
    )
    def test_mistakes(self, camshaft, options, facts):
        assert_mentions(
            camshaft.error("sanitize", save(camshaft, EXPORTED), "-o", "no.onnx", *options), *facts
        )
        assert not (camshaft.folder / "no.onnx").exists()

    def test_a_broken_model_is_named(self, camshaft):
        path = save(camshaft, "g (float[2] x) => (float[2] y) { y = Add(x, absent) }")
        assert_mentions(camshaft.error("sanitize", path, "-o", "no.onnx"), "model.onnx", '"absent"')


@pytest.mark.parametrize("seed", range(int(os.environ.get("CAMSHAFT_RANDOM_GRAPHS", "12"))))
def test_random_graphs_keep_their_results_with_fixed_shapes_and_in_two_parts(camshaft, seed):
    case = random_case(seed)
    case.save(camshaft.folder)
    path = camshaft.folder / "model.onnx"
    feed = {
        each.name: np.load(camshaft.folder / f"test_data_set_0/input_{k}.npy")
        for k, each in enumerate(case.inputs)
    }
    fixed = [f"--shape={name}={'x'.join(map(str, x.shape)) or 'scalar'}" for name, x in feed.items()]
    nodes = sanitized(camshaft, path, *fixed, feed=feed).graph.node
    if not nodes:
        return

    middle = nodes[len(nodes) // 2].output[0]
    sanitized(camshaft, path, "--to", middle, name="first.onnx")
    sanitized(camshaft, path, "--from", middle, name="second.onnx")
    (feed[middle],) = results(camshaft.folder / "first.onnx", feed)
    slack = 1e-2 if feed[middle].dtype == np.float16 else 0  # Within a model, ONNX Runtime does not round it.
    for got, expected in zip(
        results(camshaft.folder / "second.onnx", feed), results(path, feed), strict=True
    ):
        np.testing.assert_allclose(got, expected, atol=slack)
