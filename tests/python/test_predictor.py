"""The predictor on batches such as Ray Data gives, without Ray."""

import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import camshaft
from camshaft.serve import PackedEngine, Predictor
from package_support import COUNT, DEVICES, engine_of, parse
from support import DIGITS, random_array

NEGATE = "g (float[{}] x) => (float[{}] y) {{ y = Neg(x) }}"


def predictor_of(graph, **keywords):
    return Predictor(PackedEngine(engine_of(graph)), device="cpu", threads=1, **keywords)


def negating(shape, **keywords):
    return predictor_of(NEGATE.format(shape, shape), **keywords)


def ragged(*rows):
    column = np.empty(len(rows), object)
    column[:] = rows
    return column


@pytest.mark.parametrize("device", DEVICES)
def test_a_packed_engine_travels_and_classifies(device):
    model = DIGITS / "model.onnx"
    engine = camshaft.build(model, device=device, threads=2)
    [image], [scores] = engine.inputs, engine.outputs
    packed = pickle.loads(pickle.dumps(PackedEngine(engine), protocol=5))
    warnings = []
    options = {"device": device, "on_log": lambda level, line: level > 20 and warnings.append(line)}
    pictures = random_array((37, *image.shape[1:])) / 100
    results = Predictor(packed, columns={image.name: "picture"}, **options)({"picture": pictures})
    expected = camshaft.run_reference(model, {image.name: pictures})[scores.name]
    assert_allclose(results[scores.name], expected, rtol=1e-4, atol=1e-4)
    assert warnings == []  # It was not planned again.


@pytest.mark.parametrize("shape", ["n, 3", "1, 3", "4, 3"])
@pytest.mark.parametrize("rows", [0, 1, 11])
def test_any_number_of_rows_fits_any_batch_size(shape, rows):
    x = random_array((rows, 3))
    results = negating(shape, max_batch=5)({"id": np.arange(rows), "x": x})
    assert list(results) == ["id", "y"]
    assert results["y"].tolist() == (-x).tolist()


def test_a_path_will_do_and_inputs_may_be_kept(tmp_path):
    onnx.save(parse(NEGATE.format("n", "n")), tmp_path / "model.onnx")
    results = Predictor(tmp_path / "model.onnx", keep_inputs=True, device="cpu")({"x": np.float32([1, 2])})
    assert {name: column.tolist() for name, column in results.items()} == {"x": [1, 2], "y": [-1, -2]}


def test_rows_of_different_shapes_keep_their_order():
    rows = [random_array(length, seed=k) for k, length in enumerate([2, 5, 2, 3, 5])]
    results = negating("n, length")({"x": ragged(*rows)})
    assert [row.tolist() for row in results["y"]] == [(-row).tolist() for row in rows]


def test_a_model_that_mixes_rows_sees_one_at_a_time():
    predictor = predictor_of("g (float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }")
    assert_array_equal(predictor({"x": random_array((3, 2))})["y"], np.ones((3, 2)))


def test_an_output_without_rows_belongs_whole_to_its_row():
    predictor = predictor_of("g (float[n, 3] x) => (int64[2, ?] y) { y = NonZero(x) }")
    found = predictor({"x": np.float32([[0, 1, 1], [1, 0, 0]])})["y"]
    assert [row.tolist() for row in found] == [[[0, 0], [1, 2]], [[0], [0]]]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"z": np.float32([1])}, "no column 'x'.*'z'"),
        ({"x": np.float32([1]), "y": np.float32([1])}, "'y' would be overwritten"),
        ({"x": np.float64([1])}, "f64"),
        ([1], "batch_format"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(batch, message):
    with pytest.raises(camshaft.ArgumentError, match=message):
        negating("n")(batch)


@pytest.mark.parametrize(
    ("graph", "keywords", "message"),
    [
        (COUNT, {}, '"trips" has no first axis'),
        ("g (float[4] x) => (float[4] y) { y = Softmax(x) }", {}, "4 rows at once"),
        (NEGATE.format("n", "n"), {"columns": {"z": "x"}}, "no input 'z'"),
        (NEGATE.format("n", "n"), {"batching": True}, "auto, on, off"),
        (NEGATE.format("n", "n"), {"max_batch": 0}, "1 or more"),
    ],
)
def test_a_model_that_cannot_take_rows_is_refused(graph, keywords, message):
    with pytest.raises(camshaft.ArgumentError, match=message):
        predictor_of(graph, **keywords)
