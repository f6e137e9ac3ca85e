"""Models as their quantisers write them: the answers against ONNX Runtime, and which steps are 8-bit."""

import logging
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import camshaft as package
from package_support import ON_STANDIN, STANDIN
from support import assert_mentions, port
from variants import MICROSOFT, Variants, peer_of

SIZES = [{"batch": 2, "height": 8, "width": 6}, {"batch": 1, "height": 2, "width": 4}]


@pytest.fixture(autouse=True)
def quiet_quantizer(caplog):
    caplog.set_level(logging.ERROR)


def conv(net, x, channels, filters, size=3, group=1, **attributes):
    weights = net.weights(filters, channels // group, size, size, scale=(channels // group) ** -0.5 / size)
    return net.op("Conv", x, weights, net.weights(filters), pads=[size // 2] * 4, group=group, **attributes)


def detector():
    """One of everything that quantisers meet in a convolutional network."""
    net = Variants()
    x = net.op("Relu", conv(net, net.input("batch", 3, "height", "width"), 3, 16))
    x = net.op("Add", x, conv(net, net.op("LeakyRelu", conv(net, x, 16, 16, group=16)), 16, 16, 1))
    low = conv(net, net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 16, 8)
    low = net.op("Mul", low, net.op("Sigmoid", low))
    high = net.op("Resize", low, None, np.float32([1, 1, 2, 2]))
    joined = net.op("Concat", high, net.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    features = conv(net, joined, 24, 12, group=2)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", features))
    net.out("Gemm", pooled, net.weights(5, 12), net.weights(5), transB=1)
    net.outputs.append(features)
    return net


def encoder():
    net = Variants()
    x = net.input("batch", 6, 16)
    queries, keys, values = (
        net.op("Add", net.op("MatMul", x, net.weights(16, 16, scale=0.2)), net.weights(16)) for _ in range(3)
    )
    scores = net.op("MatMul", queries, net.op("Transpose", keys, perm=[0, 2, 1]))
    net.out("MatMul", net.op("Softmax", net.op("Mul", scores, 0.25)), values)
    return net


class Samples(quantization.CalibrationDataReader):
    def __init__(self, net):
        self.feeds = iter([net.feed(SIZES[0]) for _ in range(4)])

    def get_next(self):
        return next(self.feeds, None)


def saved_with_types(net, folder):
    path = net.save(folder / "float.onnx")
    model = onnx.load(path)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path


def quantized(net, folder, **options):
    quantization.quantize_static(
        saved_with_types(net, folder), folder / "model.onnx", Samples(net), **options
    )
    return folder / "model.onnx"


def products_of(engine):
    return [step for step in engine.steps if step.operation in ("Conv", "MatMul")]


def layers_in_int8(engine):
    """Counts the model's own products, since a GPU may merge several into one step."""
    nodes = [node for step in products_of(engine) if step.precision == "int8" for node in step.nodes]
    return len({found[0] for node in nodes if (found := re.match(r"(Conv|MatMul|Gemm) \d+", node))})


def checked(model, net, bound, peer=None, **options):
    """The engine, whose every output is within `bound` of the peer's, as a part of its range."""
    engine, peer = package.build(model, threads=1, **options), peer or peer_of(model)
    for sizes in SIZES:
        feed = net.feed(sizes)
        for got, expected in zip(engine.run(feed).values(), peer.run(None, feed), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            expected = expected.astype(np.float64)
            assert np.abs(got - expected).max() <= bound * np.ptp(expected)
    return engine


# A near tie may go either way, and moves what follows by a step or two of the 255.
FEW_STEPS = 3 / 255

STATIC_FORMS = {
    "signed": {},
    "unsigned": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8, "per_channel": True},
    "symmetric": {
        "per_channel": True,
        "extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True},
    },
    "contrib": {"extra_options": {"UseQDQContribOps": True, "DedicatedQDQPair": True}},
    "operators": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
        "reduce_range": True,  # Its 8-bit kernels saturate on a CPU without VNNI.
    },
}


@pytest.mark.parametrize("form", STATIC_FORMS)
@pytest.mark.parametrize(("network", "count"), [(detector, 6), (encoder, 5)])
def test_static_forms_run_in_integers(tmp_path, form, network, count):
    net = network()
    engine = checked(quantized(net, tmp_path, **STATIC_FORMS[form]), net, FEW_STEPS)
    assert {step.precision for step in products_of(engine)} == {"int8"}
    assert layers_in_int8(engine) == count
    # Only the model's outputs are floats.
    assert sum(step.output.startswith("f") for step in engine.steps) == len(net.outputs)


@pytest.mark.skipif(not STANDIN.exists(), reason="the stand-in for the GPU is not built")
def test_zero_points_in_padding_as_a_gpu_plan_on_the_host(camshaft, monkeypatch):
    net = Variants()
    depthwise = conv(net, conv(net, net.input("batch", 3, "height", "width"), 3, 16), 16, 16, group=16)
    net.outputs.append(conv(net, depthwise, 16, 16))
    model, feed = quantized(net, camshaft.folder), net.feed(SIZES[0])
    for name, value in (ON_STANDIN | {"CAMSHAFT_CANDIDATES": "0"}).items():
        monkeypatch.setenv(name, value)
    outputs = camshaft.run(model, "--device", "cuda", "--input", camshaft.save("x.npy", *feed.values()))
    for got, expected in zip(outputs, peer_of(model).run(None, feed), strict=True):
        assert np.abs(got - expected).max() <= FEW_STEPS * np.ptp(expected)


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize(("network", "count"), [(detector, 6), (encoder, 3)])
def test_dynamic_forms_run_in_integers(tmp_path, weight_type, network, count):
    net = network()
    model = tmp_path / "model.onnx"
    quantization.quantize_dynamic(
        saved_with_types(net, tmp_path), model, weight_type=weight_type, reduce_range=True
    )
    engine = checked(model, net, FEW_STEPS)
    assert layers_in_int8(engine) == count


def test_integer_products_are_exact(tmp_path):
    net = Variants()
    x = net.integers("batch", 4, "height", "width", most=255, dtype=np.uint8)
    zero = net.integers(most=255, dtype=np.uint8)
    weights = net.random.integers(0, 256, (6, 2, 3, 3), np.uint8)
    net.out("ConvInteger", x, weights, zero, np.uint8(31), group=2, pads=[1, 2, 1, 0])
    rows = net.op("Transpose", x, perm=[0, 2, 3, 1])
    net.out("MatMulInteger", rows, weights.reshape(4, 27), zero, net.random.integers(0, 256, 27, np.uint8))
    engine = checked(net.save(tmp_path / "model.onnx"), net, 0)
    assert [step.precision for step in products_of(engine)] == ["int8"] * 2


def test_fused_and_rare_operators_of_onnx_runtime(tmp_path):
    net = Variants(MICROSOFT)
    x = net.input("batch", "height", 8)
    codes = net.integers("batch", "height", 8, most=255, dtype=np.uint8)
    weights, scales = net.random.integers(-60, 60, (8, 5), np.int8), abs(net.weights(5))
    grid = 0.02, np.uint8(120)
    net.out("DynamicQuantizeMatMul", x, weights, scales, None, net.weights(5))
    net.out("MatMulIntegerToFloat", codes, weights, grid[0], scales, grid[1])
    net.out(
        "QGemm",
        net.op("Flatten", codes, axis=2),
        *grid,
        weights,
        0.1,
        np.int8(0),
        np.int32(range(5)),
        alpha=0.5,
    )
    net.out("QLinearGlobalAveragePool", codes, *grid, 0.0123, np.uint8(128), channels_last=1)
    net.out("QLinearWhere", net.op("Less", x, 0.0), codes, *grid, codes, 0.0111, np.uint8(3), *grid)
    engine = checked(net.save(tmp_path / "model.onnx"), net, 1e-5)
    assert [step.precision for step in products_of(engine)] == ["int8"] * 3


def test_a_dynamically_quantised_lstm(tmp_path):
    net = Variants()
    x = net.input("height", "batch", 6)
    net.out("LSTM", x, net.weights(2, 16, 6), net.weights(2, 16, 4), hidden_size=4, direction="bidirectional")
    model = tmp_path / "model.onnx"
    quantization.quantize_dynamic(saved_with_types(net, tmp_path), model, per_channel=True, reduce_range=True)
    assert "DynamicQuantizeLSTM" in [node.op_type for node in onnx.load(model).graph.node]
    checked(model, net, 0.02)  # ONNX Runtime rounds the input and the state too.


def test_dynamically_quantised_embeddings(tmp_path):
    net = Variants(MICROSOFT)
    ids, segments = net.integers("batch", "height", most=19), net.integers("batch", "height")
    tables = [net.weights(rows, 8) for rows in (20, 10, 2)]
    net.add(
        "EmbedLayerNormalization",
        [ids, segments, *tables, net.weights(8), net.weights(8)],
        [0, 1],
        MICROSOFT,
        {},
    )
    net.outputs.append(net.nodes[-1].output[0])
    model = tmp_path / "model.onnx"
    quantization.quantize_dynamic(saved_with_types(net, tmp_path), model)
    assert [node.op_type for node in onnx.load(model).graph.node] == ["QEmbedLayerNormalization"]
    checked(model, net, 1e-5)


def test_16_bit_activations_run_in_float_and_inspect_says_so(camshaft):
    net = encoder()
    options = {"activation_type": QuantType.QUInt16, "extra_options": {"UseQDQContribOps": True}}
    model = quantized(net, camshaft.folder, **options)
    note = "not in 8 bits: a factor is quantised to u16"
    assert {(step.precision, step.note) for step in products_of(checked(model, net, 1e-3))} == {
        ("fp32", note)
    }
    camshaft("build", model, "-o", "model.engine")
    assert note in camshaft("inspect", "model.engine").stdout
    assert note in [step["note"] for step in camshaft.json("inspect", "model.engine")["steps"]]


def pair(net, x, scale, zero, **attributes):
    return net.op(
        "DequantizeLinear", net.op("QuantizeLinear", x, scale, zero, **attributes), scale, zero, **attributes
    )


def paired_weights(net, shape, axis, dtype, code_type, largest):
    weights = net.weights(*shape, scale=0.2).astype(dtype)
    scales = np.abs(np.moveaxis(weights, axis, 0)).reshape(shape[axis], -1).max(axis=1) / dtype(largest)
    return pair(net, weights, scales, np.zeros(shape[axis], code_type), axis=axis)


def as_modelopt_writes(dtype, code_type, largest):
    """Pairs stand only in front of products, and weights are floats behind a pair of their own."""
    net = Variants(opset=21)

    def layer(kind, x, shape, axis, *bias, **attributes):
        x = pair(net, x, dtype(4 / largest), np.zeros((), code_type))
        return net.op(
            kind, x, paired_weights(net, shape, axis, dtype, code_type, largest), *bias, **attributes
        )

    x = layer("Conv", net.input("batch", 16, "height", "width", dtype=dtype), (16, 16, 3, 3), 0, pads=[1] * 4)
    x = net.op("BatchNormalization", x, *(dtype(abs(net.weights(16)) + 0.5) for _ in range(4)))
    x = layer("ConvTranspose", net.op("Relu", x), (16, 16, 3, 3), 1, dtype(net.weights(16)), strides=[2, 2])
    net.outputs.append(layer("MatMul", net.op("Transpose", x, perm=[0, 2, 3, 1]), (16, 8), 1))
    return net


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_modelopt_int8(tmp_path, dtype):
    net = as_modelopt_writes(dtype, np.int8, 127)
    engine = checked(net.save(tmp_path / "model.onnx"), net, FEW_STEPS)
    assert [step.precision for step in products_of(engine)] == ["int8"] * 3
    assert len(engine.steps) <= 5


def test_modelopt_fp8(tmp_path):
    net = as_modelopt_writes(np.float32, ml_dtypes.float8_e4m3fn, 448)
    engine = checked(net.save(tmp_path / "model.onnx"), net, FEW_STEPS)
    for step in products_of(engine):
        assert step.precision == "fp8" or "no FP8 arithmetic" in step.note


def test_the_trt_domain_means_what_the_standard_one_does(tmp_path):
    net, twin = Variants("trt"), Variants(opset=21)
    weights, blocks = net.weights(32, 8), np.full((2, 8), 0.2, np.float32) * np.float32([[1], [0.5]])

    def plugin_pair(kind, x, scale, **attributes):
        (codes,) = net.add(f"TRT_{kind}QuantizeLinear", [x, scale], [0], "trt", attributes)
        return net.add(f"TRT_{kind}DequantizeLinear", [codes, scale], [0], "trt", attributes)[0]

    x = plugin_pair("FP8", net.input("batch", 32), 0.01)
    net.out("MatMul", x, plugin_pair("INT4", weights, blocks, axis=0, block_size=16), domain="")
    x = pair(twin, twin.input("batch", 32), 0.01, np.zeros((), ml_dtypes.float8_e4m3fn))
    twin.out(
        "MatMul", x, pair(twin, weights, blocks, np.zeros((2, 8), ml_dtypes.int4), axis=0, block_size=16)
    )
    model = onnx.load(net.save(tmp_path / "model.onnx"))
    model.opset_import.append(helper.make_opsetid("trt", 1))
    onnx.save(model, tmp_path / "model.onnx")
    peer = ReferenceEvaluator(str(twin.save(tmp_path / "twin.onnx")))
    (step,) = products_of(checked(tmp_path / "model.onnx", net, 1e-5, peer))
    assert step.precision == "fp32"


def test_weights_stay_codes_inside_a_branch(camshaft):
    codes = np.random.default_rng(0).integers(-127, 127, (8, 8), np.int8)  # As few as a shape might have.
    inner = [
        helper.make_node("DequantizeLinear", ["x", "scale"], ["real"]),
        helper.make_node("MatMul", ["real", "weights"], ["product"]),
    ]
    branch = helper.make_graph(inner, "branch", [], [port("product", [2, 8])])
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "scale"], ["weights"]),
        helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
    ]
    inputs = [port("x", [2, 8], np.int8), port("flag", [], bool)]
    model = camshaft.model(nodes, inputs, [port("y", [2, 8])], {"codes": codes, "scale": np.float32(0.5)})
    engine = package.build(model)
    assert {step.precision for step in products_of(engine)} == {"int8"}
    got = engine.run({"x": codes[:2], "flag": np.array(True)})["y"]
    np.testing.assert_array_equal(got, np.float32(codes[:2]) @ np.float32(codes) / 4)


def test_check_is_as_strict_with_a_quantised_model_as_with_a_float_one(camshaft):
    net = Variants()
    x = net.op("DequantizeLinear", net.integers(2, 8, most=255, dtype=np.uint8), 0.5)
    net.out("MatMul", x, net.op("DequantizeLinear", net.random.integers(-127, 127, (8, 8), np.int8), 0.25))
    model, feed = net.save(camshaft.folder / "model.onnx"), net.feed({})
    assert [step.precision for step in products_of(package.build(model))] == ["int8"]
    camshaft.save("data/input_0.npy", feed["x0"])
    camshaft.save("data/output_0.npy", peer_of(model).run(None, feed)[0] * np.float32(1.01))
    (output,) = camshaft.json("check", model, "--data", "data", "--precision", "fp32", status=1)["outputs"]
    assert output["tolerance"] == 1e-4
    assert "--tolerance" in output["fault"]


def test_a_model_that_quantises_only_its_ports_is_calibrated(tmp_path):
    net = Variants()
    x = net.op("DequantizeLinear", net.integers("batch", 16, most=255, dtype=np.uint8), 1 / 255)
    for _ in range(4):
        x = net.op("Relu", net.op("MatMul", x, net.weights(16, 16, scale=0.35)))
    net.outputs.append(pair(net, x, 0.01, np.uint8(0)))
    model = net.save(tmp_path / "model.onnx")
    engine = checked(model, net, 0.05, precision="int8", calib=[net.feed({"batch": 64})])
    assert [step.precision == "int8" for step in products_of(engine)] == [False, True, True, False]
    assert "int8" not in [step.precision for step in products_of(package.build(model, precision="int8"))]


def test_a_model_with_quantised_weights_is_not_calibrated(camshaft):
    net = encoder()
    model, data = quantized(net, camshaft.folder), camshaft.save("data.npy", net.feed(SIZES[0])["x0"])
    log = camshaft("build", model, "-o", "model.engine", "--precision", "int8", "--calib", data).stderr
    assert "the model is quantised already" in log


@pytest.mark.parametrize("weights_first", [False, True])
def test_a_model_that_quantises_only_its_input_warns_without_data(camshaft, weights_first):
    net = Variants()
    x = net.op("DequantizeLinear", net.integers(16, 16, most=255, dtype=np.uint8), 1 / 255)
    x = net.op("MatMul", *([net.weights(16, 16), x] if weights_first else [x, net.weights(16, 16)]))
    for _ in range(2):
        x = net.op("MatMul", net.op("Relu", x), net.weights(16, 16))
    net.outputs.append(x)
    words = "inspect", net.save(camshaft.folder / "model.onnx"), "--device", "cpu", "--precision", "int8"
    assert_mentions(camshaft(*words).stderr, "warning", "no layer runs in 8 bits", "--calib")
    steps = camshaft.json(*words, "--calib", camshaft.save("data.npy", net.feed({})["x0"]))["steps"]
    assert "int8" in [step["precision"] for step in steps if step["operation"] == "MatMul"]


def test_packed_weights_count_as_quantisation(camshaft):
    net = Variants(MICROSOFT)
    packed = net.random.integers(0, 256, (6, 1, 8), np.uint8), net.weights(6, 1)
    net.out("MatMulNBits", net.input(2, 16), *packed, K=16, N=6, bits=4, block_size=16)
    done = camshaft("inspect", net.save(camshaft.folder / "model.onnx"), "--precision", "int8")
    assert "no layer runs in 8 bits" in done.stderr
    assert "only its weights are quantised" in done.stdout


@pytest.mark.parametrize("weights_first", [False, True])
def test_a_quantised_vector_of_weights_runs_in_float_and_inspect_says_why(tmp_path, weights_first):
    net = Variants()
    x = pair(net, net.input("batch", 16, 16), 0.02, np.int8(0))
    weights = net.op("DequantizeLinear", net.random.integers(-127, 127, 16, np.int8), 0.01)
    net.out("MatMul", *([weights, x] if weights_first else [x, weights]))
    engine = checked(net.save(tmp_path / "model.onnx"), net, 1e-5)
    assert [step.note for step in engine.steps if step.note] == ["not in 8 bits: its weights are a vector"]
