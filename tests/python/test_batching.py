"""The proof that a model keeps its rows apart, and the stacking that rests on it."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import camshaft
from camshaft.serve import PackedEngine, Predictor
from camshaft.serve._stacking import Stacking
from package_support import AFFINE, COUNT, engine_of
from random_graphs.case import random_case
from random_graphs.network import TRIALS
from support import DIGITS, assert_mentions, random_array

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] third = {2}, int64[1] last = {-1}, int64[1] far = {-999}, float big = {1e6},
    int64[2] flat = {-1, 4}, int64[3] whole = {-1, 4, 4}, int64[3] turned = {4, -1, 4},
    float[4, 4] w = {1, 2, 3, 4, 0, 1, 0, 1, 2, 0, 1, 0, 1, 1, 1, 1}, float[1, 1, 4] token = {1, 2, 3, 4},
    float[1, 4, 4] cell = {0.01, 0, 0, 0, 0, 0.01, 0, 0, 0, 0, 0.01, 0, 0.01, 0, 0, 0.01}>"""

APART = {
    "softmax along a row": "y = Softmax(x)",
    "attention": "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) y = MatMul(s, x)",
    "rows folded into a product": "f = Reshape(x, flat) p = Gemm(f, w) y = Reshape(p, whole)",
    "rows folded in second place": """t = Transpose<perm = [1, 0, 2]>(x) f = Reshape(t, flat) p = Gemm(f, w)
        u = Reshape(p, turned) y = Transpose<perm = [1, 0, 2]>(u)""",
    "a token for each row": """n = Shape<end = 1>(x) s = Concat<axis = 0>(n, second, second)
        t = Expand(token, s) y = Concat<axis = 1>(t, x)""",
    "sort and gather": "v, i = TopK<axis = 1>(x, third) y = GatherElements<axis = 1>(x, i)",
    "sums along a row": "y = CumSum(x, one)",
    "a recurrent layer": """t = Transpose<perm = [1, 0, 2]>(x) all, h = RNN<hidden_size = 4>(t, cell, cell)
        y = Transpose<perm = [1, 0, 2]>(h)""",
}
MIXED = {
    "softmax across rows": "y = Softmax<axis = 0>(x)",
    "the batch's mean": "m = ReduceMean(x, first) y = Sub(x, m)",
    "only for rare data": "m = ReduceMax(x, first) rare = Greater(m, big) y = Where(rare, m, x)",
    "one scale for the batch": "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    "rows reversed": "y = Slice(x, last, far, first, last)",
    "sums across rows": "y = CumSum(x, zero)",
    "rows sorted": "n = Shape<end = 1>(x) y, i = TopK<axis = 0>(x, n)",
    "rows picked by data": "i = Cast<to = 7>(x) y = GatherElements<axis = 0>(x, i)",
    "the number of rows": "n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)",
    "the row's position": """n = Shape<end = 1>(x) s = Squeeze(n) r = Range(zero, s, one) f = Cast<to = 1>(r)
        t = Transpose<perm = [1, 2, 0]>(x) a = Add(t, f) y = Transpose<perm = [2, 0, 1]>(a)""",
    "a reshape in place of a transpose": "t = Transpose<perm = [1, 0, 2]>(x) y = Reshape(t, whole)",
    "two orders added": """t = Transpose<perm = [1, 0, 2]>(x) f = Reshape(t, flat) g = Reshape(x, flat)
        a = Add(f, g) y = Reshape(a, whole)""",
    "a recurrence over the rows": """all, h = RNN<hidden_size = 4>(x, cell, cell) y = Squeeze(all, second)""",
    "rows on another axis": "y = Transpose<perm = [1, 0, 2]>(x)",
}


def engine_for(body, rows="n", **options):
    return engine_of(f"g (float[{rows}, 4, 4] x) => (float[?, ?, ?] y) {CONSTANTS} {{ {body} }}", **options)


@pytest.mark.parametrize("body", APART.values(), ids=APART)
def test_rows_that_stay_apart_get_their_own_answers(body):
    engine = engine_for(body)
    assert engine.batching.doubt == ""
    requests = [{"x": random_array((rows, 4, 4), seed=rows)} for rows in (2, 1, 3)]
    answers = Stacking.of(engine, "auto", 8).run(engine, requests)
    for request, answer in zip(requests, answers, strict=True):
        assert_allclose(answer["y"], engine.run(request)["y"], rtol=1e-5, atol=1e-6)


# With four rows, every axis has the size of the first.
@pytest.mark.parametrize("rows", ["n", 4])
@pytest.mark.parametrize("name", MIXED)
def test_rows_that_meet_are_never_stacked(name, rows):
    engine = engine_for(MIXED[name], rows)
    # A fixed number of rows is a constant like any other.
    is_harmless = (name, rows) == ("the number of rows", 4)
    assert Stacking.of(engine, "auto", 8).most_rows == (4 if is_harmless else 0)
    assert bool(engine.batching.doubt) != is_harmless


@pytest.mark.parametrize(
    ("graph", "fact"),
    [
        (AFFINE, '"b"'),
        (COUNT, "control flow"),
        ("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }", "fixed at 1"),
        ("g (float[n, n] x) => (float[n, n] y) { y = Neg(x) }", "on another"),
        ("g (float[n, 3] x) => (float[n, 3] y) { [centre] y = Softmax<axis = 0>(x) }", '"centre"'),
        ("g (float[n, 3] x) => (int64[2, ?] y) { y = NonZero(x) }", '"y"'),
    ],
)
def test_a_doubt_says_why(graph, fact):
    assert_mentions(engine_of(graph).batching.doubt, fact)


def test_a_trained_network_is_proven_within_its_range(digits_engine):
    assert camshaft.load(digits_engine, device="cpu").batching.doubt == ""
    [image] = camshaft.read_inputs(DIGITS / "model.onnx")
    shapes = {image.name: ((2, 4, 6), *image.shape[1:])}
    engine = camshaft.build(DIGITS / "model.onnx", device="cpu", shapes=shapes)
    assert engine.batching == camshaft.Batching(2, 6, "")
    assert Stacking.of(engine, "auto", 32) == Stacking(most_rows=6, least_rows=2)


def test_a_fixed_batch_is_padded():
    engine = engine_for("y = Neg(x)", rows=4)
    requests = [{"x": random_array((rows, 4, 4), seed=rows)} for rows in (1, 2)]
    for given in (requests, requests[:1]):
        answers = Stacking.of(engine, "auto", 32).run(engine, given)
        assert_array_equal(
            np.concatenate([answer["y"] for answer in answers]), -np.concatenate([one["x"] for one in given])
        )


def test_requests_fill_a_fixed_batch_that_is_over_the_limit():
    assert Stacking.of(engine_for("y = Neg(x)", rows=6), "auto", 4).most_rows == 6


def test_the_proof_does_not_cover_axes_of_one_name_that_differ():
    """With 2 and 1 columns, the pairs that Softmax sees would straddle two rows."""
    engine = engine_of("""g (float[n, k] a, float[n, k] b) => (float[n, ?] y) <int64[1] rest = {-1}> {
        both = Concat<axis = 1>(a, b) k = Shape<start = 1>(a) s = Concat<axis = 0>(rest, k)
        pairs = Reshape(both, s) p = Softmax(pairs) whole = Shape(both) y = Reshape(p, whole)
    }""")
    stacking = Stacking.of(engine, "auto", 8)
    a, b = random_array((2, 2)), random_array((2, 1))
    assert [stacking.rows_in({"a": a, "b": other}) for other in (a, b)] == [2, 0]
    with pytest.raises(camshaft.Error, match="Reshape"):
        Predictor(PackedEngine(engine), device="cpu")({"a": a, "b": b})


def test_an_output_that_belies_its_declared_rows_is_not_shared_out():
    engine = engine_of("""g (float[n, k] a, float[n, k] b) => (float[n, ?] y) <int64[1] rest = {-1}> {
        both = Concat<axis = 1>(a, b) k = Shape<start = 1>(a) twice = Add(k, k)
        s = Concat<axis = 0>(rest, twice) y = Reshape(both, s)
    }""")
    request = {"a": random_array((1, 1)), "b": random_array((1, 3))}
    with pytest.raises(camshaft.ModelError, match=r"\[4, 2\] in a run of 2 rows"):
        Stacking.of(engine, "on", 8).run(engine, [request, request])
    with pytest.raises(camshaft.ModelError, match=r"\[2, 2\] in a run of 1 rows"):
        Predictor(PackedEngine(engine), device="cpu")(request)


def test_the_user_may_vouch_for_a_model_but_not_against_its_shapes():
    assert Stacking.of(engine_for(MIXED["only for rare data"]), "on", 8).most_rows == 8
    assert Stacking.of(engine_for("y = Neg(x)"), "off", 8).most_rows == 0
    with pytest.raises(camshaft.ArgumentError, match='first axis of output "y"'):
        Stacking.of(engine_for(MIXED["rows on another axis"]), "on", 8)


def test_the_user_may_vouch_for_first_axes_that_have_no_names():
    engine = engine_of("g (float[?, 3] a, float[?, 3] b) => (float[?, 3] y) { y = Add(a, b) }")
    assert_mentions(Stacking.of(engine, "auto", 8).why_not, '"a"', '"b"', "set batching to on")
    requests = [{name: random_array((rows, 3), seed=rows) for name in "ab"} for rows in (2, 1)]
    for request, answer in zip(requests, Stacking.of(engine, "on", 8).run(engine, requests), strict=True):
        assert_array_equal(answer["y"], 2 * request["a"])
    column = Predictor(PackedEngine(engine), device="cpu")(requests[0])["y"]
    assert_array_equal(column, 2 * requests[0]["a"], strict=True)


def test_random_graphs_that_are_proven_ignore_their_other_rows():
    """A row must keep its answer when it changes places and gets other neighbours."""
    proven = 0
    for seed in range(int(os.environ.get("CAMSHAFT_RANDOM_GRAPHS", "60"))):
        case = random_case(seed, most_moves=4)
        engine = camshaft.build(case.model(), device="cpu", threads=1)
        if engine.batching.doubt:
            continue
        trial = max(range(TRIALS), key=lambda k: len(case.inputs[0].arrays[k]))
        inputs = {
            port.name: value.arrays[trial] for port, value in zip(engine.inputs, case.inputs, strict=True)
        }
        copies = engine.run({name: array[-1:].repeat(len(array), axis=0) for name, array in inputs.items()})
        for name, array in engine.run(inputs).items():
            assert_allclose(copies[name][0], array[-1], rtol=1e-3, atol=1e-3, err_msg=f"seed {seed}")
        proven += 1
    assert proven >= 10
