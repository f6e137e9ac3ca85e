"""camshaft.tensorrt: on the GPU if there is one, and otherwise on the CPU and, in part, on the stand-in."""

import json
import struct

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import camshaft
import camshaft.tensorrt as trt
from package_support import AFFINE, COUNT, HAS_GPU, ON_STANDIN, needs_gpu, parse, python
from support import DIGITS, assert_mentions, random_array
from tensorrt_support import Buffer, Log, Workshop, driver, infer, new_stream

X, B = random_array((4, 3)), random_array(3, seed=1)
ROWS = (1, 3), (2, 3), (4, 3)
CHAIN = """chain (float[2, 3] x) => (float[2, 3] y) {
    [negate] middle = Neg(x)
    size = Shape(middle)
    same = Reshape(middle, size)
    [squash] y = Sigmoid(same)
}"""
FIND = "find (float[5] x) => (int64[1, count] places) { places = NonZero(x) }"
NETWORK = (DIGITS / "model.onnx").read_bytes()
PICTURES = random_array((12, 1, 8, 8)) / 100


@pytest.fixture(scope="module")
def affine():
    shop = Workshop(AFFINE)
    shop.add_profile(x=ROWS)
    return shop.engine(), shop.log


class Calibrator(trt.IInt8MinMaxCalibrator):
    """It refills one buffer, as most do."""

    def __init__(self, batches, cache=None):
        trt.IInt8MinMaxCalibrator.__init__(self)
        self.batches, self.cache, self.written, self.names = iter(batches), cache, None, []

    def get_batch(self, names):
        self.names.append(names)
        self.buffer = Buffer(next(self.batches))
        return [self.buffer]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.written = bytes(cache)


def int8_shop(calibrator, model=NETWORK):
    shop = Workshop(model)
    shop.add_profile(picture=[(1, 1, 8, 8), (4, 1, 8, 8), (12, 1, 8, 8)])
    shop.config.set_flag(trt.BuilderFlag.INT8)
    shop.config.int8_calibrator = calibrator
    return shop


@pytest.fixture(scope="module")
def cache():
    calibrator = Calibrator(PICTURES.reshape(3, 4, 1, 8, 8))
    int8_shop(calibrator).plan()
    assert calibrator.names == [["picture"]] * 4
    return calibrator.written


def precisions_in(engine):
    """By each step's name."""
    report = engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    return {layer["Name"]: layer["Precision"] for layer in json.loads(report)["Layers"]}


def range_in(cache, name):
    [bits] = [line.split(": ")[1] for line in cache.decode().splitlines() if line.startswith(f"{name}: ")]
    return 127 * struct.unpack(">f", bytes.fromhex(bits))[0]


@pytest.mark.skipif(HAS_GPU, reason="the tests run on the GPU itself")
def test_on_the_stand_in():
    report = python("-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::TestDevice", **ON_STANDIN)
    assert "passed" in report
    assert "skipped" not in report


class TestDevice:
    def test_it_says_if_there_is_no_gpu(self):
        log = Log()
        trt.Runtime(log)
        assert_mentions(log.of(log.INFO), "Camshaft")
        assert ("runs on the CPU" in log.of(log.WARNING)) == (not HAS_GPU)

    def test_tensorrt_10_s_calls(self, affine):
        engine, _ = affine
        assert [engine.get_tensor_name(k) for k in range(engine.num_io_tensors)] == ["x", "b", "z", "a"]
        assert [engine.get_tensor_mode(name).name for name in "xzq"] == ["INPUT", "OUTPUT", "NONE"]
        assert engine.get_tensor_shape("z") == (-1, 3)
        assert engine.get_tensor_profile_shape("x", 0) == list(ROWS)
        for rows in (4, 1):
            outputs = infer(engine, new_stream(), x=X[:rows], b=B)
            assert_array_equal(outputs["z"], X[:rows] + B, strict=True)
            assert_array_equal(outputs["a"], -X[:rows], strict=True)

    def test_tensorrt_8_s_calls(self, affine):
        engine, _ = affine
        assert (engine.num_bindings, engine["z"], engine[2], engine.get_binding_index("q")) == (4, 2, "z", -1)
        assert [engine.binding_is_input(k) for k in (1, 2, "x")] == [True, False, True]
        assert engine.get_profile_shape(0, 0) == list(ROWS)
        with engine.create_execution_context() as context:
            assert (context.all_binding_shapes_specified, context.get_binding_shape(2)) == (False, (-1, 3))
            assert context.set_binding_shape(0, X.shape)
            assert (context.all_binding_shapes_specified, context.get_binding_shape(2)) == (True, (4, 3))
            stream = new_stream()
            for run in (
                context.execute_v2,
                lambda bindings: context.execute(batch_size=1, bindings=bindings),
                lambda bindings: context.execute_async_v2(bindings=bindings, stream_handle=stream),
                lambda bindings: context.execute_async(1, bindings, stream, None),
            ):
                buffers = [Buffer(array) for array in (X, B, 0 * X, 0 * X)]
                assert run(list(map(int, buffers)))
                assert_array_equal(buffers[2].read(stream), X + B)

    def test_a_calibrator_s_batches_are_read_from_its_buffers(self):
        calibrator = Calibrator([X, -2 * X])
        batches = trt._calibrators.batches_of(calibrator, {"x": (X.shape, trt.float32)}, Log())
        assert_array_equal([batch["x"] for batch in batches], [X, -2 * X])


class TestRunning:
    def test_a_failed_call_logs_why_and_gives_false(self, affine):
        engine, log = affine
        context = engine.create_execution_context()
        buffers = [Buffer(array) for array in (X, B, X, X)]
        for call, *facts in [
            (lambda: context.execute_v2(buffers), '"x" has no shape', "set_input_shape"),
            (lambda: context.set_input_shape("x", (5, 3)), "(5, 3)", "(1, 3) to (4, 3)"),
            (lambda: context.set_input_shape("b", (4,)), '"b"', "f32[3]"),
            (lambda: context.set_input_shape("z", (4, 3)), '"z" is an output'),
            (lambda: context.set_tensor_address("q", 256), "'q'", "'x', 'b', 'z', 'a'"),
            (lambda: context.set_input_shape("x", (4, 3)) and context.execute_async_v3(0), '"x"', "null"),
            (lambda: context.execute_v2(buffers[:3]), "3 bindings"),
            (lambda: context.execute_v2([*buffers[:3], None]), 'output "a"', "set_tensor_address"),
            (lambda: context.execute_v2([*buffers[:3], buffers[0]]), "overlaps"),
            (lambda: context.execute_async_v2(buffers, 0, 256), "input_consumed"),
            (lambda: context.execute(8, buffers), "batch size is 8"),
            (lambda: context.set_optimization_profile_async(1, 0), "no profile 1"),
        ]:
            assert call() is False
            assert_mentions(log.take_errors(), *facts)
        assert context.execute_v2(buffers)
        assert_array_equal(buffers[2].read(), X + B)

    def test_each_profile_keeps_its_own_range_and_bindings(self):
        shop = Workshop(AFFINE)
        shop.add_profile(x=[(1, 3)] * 3)
        shop.add_profile(x=[(3, 3), (4, 3), (9, 3)])
        engine = shop.engine()
        assert (engine.num_optimization_profiles, engine.num_bindings, engine.num_io_tensors) == (2, 8, 4)
        assert engine.get_tensor_profile_shape("x", 1)[2] == (9, 3)
        context = engine.create_execution_context()
        assert not context.set_input_shape("x", X.shape)
        context.active_optimization_profile = 1
        assert context.set_binding_shape(engine.get_binding_index("x [profile 1]"), X.shape)
        buffers = [Buffer(array) for array in (X, B, 0 * X, 0 * X)]
        assert context.execute_v2([0] * 4 + buffers)
        assert_array_equal(buffers[2].read(), X + B)

    def test_an_output_s_profile_shapes_are_room_enough_for_it(self, affine):
        assert affine[0].get_tensor_profile_shape("z", 0) == list(ROWS)
        assert Workshop(FIND).engine().get_tensor_profile_shape("places", 0)[2] == (1, -1)

    def test_an_allocator_gets_an_output_whose_size_rests_on_the_data(self):
        class Allocator(trt.IOutputAllocator):
            def reallocate_output(self, tensor_name, memory, size, alignment):
                self.buffer = Buffer(np.zeros(size, np.uint8))
                return int(self.buffer)

            def notify_shape(self, tensor_name, shape):
                self.shape = shape

        context, allocator = Workshop(FIND).engine().create_execution_context(), Allocator()
        assert not context.execute_v2([Buffer(np.ones(5, np.float32)), 0])
        assert_mentions(context.engine._logger.take_errors(), '"places"', "set_output_allocator")
        assert context.set_output_allocator("places", allocator)
        assert context.execute_v2([Buffer(np.float32([0, 7, 0, 0, 2])), 0])
        assert (allocator.shape, allocator.buffer.read().view(np.int64).tolist()) == ((1, 2), [1, 4])
        assert context.get_tensor_shape("places") == (1, -1), "the next run may need more room"
        assert context.execute_v2([Buffer(np.zeros(5, np.float32)), 0])
        assert allocator.shape == (1, 0)

    def test_an_empty_tensor_needs_no_address(self):
        context = Workshop(AFFINE).engine().create_execution_context()
        assert context.set_input_shape("x", (0, 3))
        assert context.execute_v2([0, Buffer(B), 0, 0])

    def test_an_input_that_is_also_an_output_is_bound_by_number(self):
        shop = Workshop("same (float[3] x) => (float[3] x) {}")
        context, buffers = shop.engine().create_execution_context(), [Buffer(B), Buffer(0 * B)]
        assert context.set_tensor_address("x", buffers[0])
        assert not context.execute_async_v3(0)
        assert_mentions(shop.log.take_errors(), 'output "x"', "by number")
        assert context.execute_async_v2(buffers, 0)
        assert_array_equal(buffers[1].read(), B)

    def test_a_shape_input_is_on_the_host(self):
        shop = Workshop(COUNT)
        shop.add_profile().set_shape_input("trips", [1], [2], [9])
        engine = shop.engine()
        assert [engine.get_tensor_location(name).name for name in engine] == ["HOST", "DEVICE", "DEVICE"]
        context, trips = engine.create_execution_context(), np.array(3)
        buffers = [Buffer(np.float32([10])), Buffer(np.float32([0]))]
        assert context.execute_v2([trips.ctypes.data, *buffers])
        assert buffers[1].read() == [13]
        assert context.set_shape_input(0, [5])
        assert context.execute_v2([0, *buffers])
        assert buffers[1].read() == [15]

    def test_a_profiler_hears_of_each_step(self):
        class Profiler(trt.IProfiler):
            def report_layer_time(self, layer_name, ms):
                times[layer_name] = ms

        engine, times = Workshop(CHAIN).engine(), {}
        context = engine.create_execution_context()
        context.profiler = Profiler()
        buffers = [Buffer(X[:2]), Buffer(X[:2])]
        assert context.execute_v2(buffers)
        assert_allclose(buffers[1].read(), 1 / (1 + np.exp(np.float64(X[:2]))), atol=1e-6)
        assert times.keys() == precisions_in(engine).keys()
        assert "squash" in "".join(times)

    @needs_gpu
    def test_it_works_in_a_context_of_the_script_s_own_as_pycuda_makes(self):
        own = driver().make("cuCtxCreate_v2", 0, 0)
        try:
            engine = int8_shop(Calibrator(PICTURES.reshape(3, 4, 1, 8, 8))).engine()
            got = infer(engine, new_stream(), picture=PICTURES)["probabilities"]
            del engine
        finally:
            driver().call("cuCtxDestroy_v2", own)
        expected = camshaft.run_reference(DIGITS / "model.onnx", {"picture": PICTURES})["probabilities"]
        assert_allclose(got, expected, atol=0.1)


class TestEngines:
    def test_a_plan_is_an_engine_file_and_the_reverse(self, affine, digits_engine, tmp_path):
        with affine[0].serialize() as plan, (tmp_path / "a.engine").open("wb") as file:
            assert file.write(plan) == plan.nbytes
        assert_array_equal(camshaft.load(tmp_path / "a.engine").run({"x": X, "b": B})["z"], X + B)
        engine = trt.Runtime(Log()).deserialize_cuda_engine(bytearray(digits_engine.read_bytes()))
        expected = camshaft.load(digits_engine).run({"picture": PICTURES})
        assert_allclose(
            infer(engine, picture=PICTURES)["probabilities"], expected["probabilities"], atol=1e-6
        )

    def test_what_is_no_engine_gives_none(self, affine):
        log = Log()
        for content, fact in [
            (affine[0].serialize()[:-1], "truncated"),
            (b"ftrt" + bytes(99), "a TensorRT engine"),
            (NETWORK, "an ONNX model"),
            (b"", "empty"),
        ]:
            assert trt.Runtime(log).deserialize_cuda_engine(content) is None
            assert_mentions(log.take_errors(), fact)

    @pytest.mark.parametrize(("key", "value"), [("", "9999999999"), ("", "two"), (".0.shape.x", "2x3")])
    def test_metadata_that_only_looks_like_profiles_is_refused(self, key, value):
        model = parse(CHAIN)
        onnx.helper.set_model_props(model, {f"tensorrt.profiles{key}": value})
        assert_mentions(Workshop(model.SerializeToString()).refusal(), "metadata", "tensorrt.profiles")

    @pytest.mark.parametrize(
        ("flags", "network_flags", "asked"),
        [
            (["FP16"], 0, "fp16"),
            (["BF16"], 0, "bf16"),
            (["TF32"], 0, "tf32" if HAS_GPU else "fp32"),
            (["FP16"], 2, "fp32"),
        ],
    )
    def test_flags_choose_the_precision(self, flags, network_flags, asked):
        shop = Workshop(CHAIN, network_flags)
        for flag in flags:
            shop.config.set_flag(trt.BuilderFlag[flag])
        assert b"precision" + struct.pack("<Q", 4) + asked.encode() in shop.plan()

    def test_what_cannot_be_honoured_fails_the_build(self):
        shop = Workshop(CHAIN)
        shop.config.set_flag(trt.BuilderFlag.REFIT)
        assert_mentions(shop.refusal(), "BuilderFlag.REFIT")
        shop.config.flags = 1 << int(trt.BuilderFlag.INT8)
        assert_mentions(shop.refusal(), "needs scales", "int8_calibrator")
        shop.config.flags, shop.config.default_device_type = 0, trt.DeviceType.DLA
        assert_mentions(shop.refusal(), "DLA", "GPU_FALLBACK")
        shop.config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
        shop.config.max_workspace_size = 16
        shop.config.set_preview_feature(trt.PreviewFeature.FASTER_DYNAMIC_SHAPES_0805, True)
        shop.config.set_quantization_flag(trt.QuantizationFlag.CALIBRATE_BEFORE_FUSION)
        shop.plan()
        assert_mentions(shop.log.of(Log.WARNING) + shop.log.of(Log.INFO), "falls back", "workspace limit")

    def test_what_is_missing_says_so(self):
        shop = Workshop(CHAIN)
        for ask in (lambda: trt.Refitter, lambda: shop.network.add_convolution_nd):
            with pytest.raises(AttributeError, match="Camshaft's TensorRT API has no"):
                ask()
        for target in (shop.builder, shop.config):
            with pytest.raises(AttributeError, match="fp16_mode"):
                target.fp16_mode = True
        with pytest.raises(RuntimeError, match="min <= opt <= max"):
            shop.add_profile(x=[(2, 3), (1, 3), (4, 3)])

    def test_a_timing_cache_is_given_back_unharmed(self):
        shop = Workshop(CHAIN)
        shop.config.set_timing_cache(shop.config.create_timing_cache(b"TensorRT's"), ignore_mismatch=False)
        shop.plan()
        assert memoryview(shop.config.get_timing_cache().serialize()) == b"TensorRT's"

    def test_values_behave_as_tensorrt_s(self):
        shape = trt.Dims4(1, 3, 8, 8)
        assert (shape == [1, 3, 8, 8], shape[1:], str(shape), trt.volume(shape)) == (
            True,
            (3, 8, 8),
            "(1, 3, 8, 8)",
            192,
        )
        assert np.empty(shape).shape == shape
        assert (f"{trt.float32}", bool(trt.float32), trt.int64.itemsize) == ("DataType.FLOAT", True, 8)
        assert (trt.nptype(trt.float16), trt.nptype(trt.bool)) == (np.float16, np.bool_)


class TestNetworks:
    def test_layers_are_the_model_s_nodes(self):
        network = Workshop(CHAIN).network
        assert [(layer.name, layer.type.name) for layer in network] == [
            ("negate", "UNARY"),
            ("Shape_1", "SHAPE"),
            ("Reshape_2", "SHUFFLE"),
            ("squash", "ACTIVATION"),
        ]
        size = network.get_layer(1).get_output(0)
        assert (size.name, size.shape, size.dtype, size.is_network_output) == ("size", (2,), trt.int64, False)
        assert network.get_layer(0).get_input(0) is network.get_input(0)
        assert network.get_layer(4) is None

    def test_inputs_and_outputs_can_be_changed(self):
        shop = Workshop(CHAIN)
        network = shop.network
        x, y, middle = network.get_input(0), network.get_output(0), network.get_layer(0).get_output(0)
        x.shape, x.dtype, x.name = (4, 3), trt.uint8, "pixels"
        assert y.shape == (4, 3)
        network.unmark_output(y)
        network.mark_output(middle)
        network.mark_output(same := network.get_layer(2).get_output(0))
        middle.dtype, same.name = trt.float16, "copy"
        outputs = infer(shop.engine(), pixels=X.astype(np.uint8))
        assert list(outputs) == ["middle", "copy"]
        assert_array_equal(outputs["middle"], -np.floor(X).astype(np.float16), strict=True)
        assert_array_equal(outputs["copy"], -np.floor(X), strict=True)

    @pytest.mark.parametrize("dtype", [trt.int8, trt.fp8])
    @pytest.mark.parametrize("side", ["get_input", "get_output"])
    def test_a_type_that_needs_a_scale_is_refused(self, side, dtype):
        shop = Workshop(CHAIN)
        tensor = getattr(shop.network, side)(0)
        tensor.dtype, tensor.dynamic_range = dtype, (-1, 1)
        assert_mentions(shop.refusal(), f'"{tensor.name}"', str(dtype), "needs a scale")

    def test_a_retyped_input_reaches_subgraphs(self):
        shop = Workshop("""pick (bool flag, float[3] x) => (float[3] y) {
            y = If(flag) <then_branch = yes () => (float[3] p) { p = Neg(x) },
                          else_branch = no () => (float[3] q) { q = Abs(x) }>
        }""")
        shop.network.get_input(1).dtype = trt.int32
        assert infer(shop.engine(), flag=np.array(True), x=np.int32([1, 2, 3]))["y"].tolist() == [-1, -2, -3]

    def test_a_model_that_suits_no_guessed_size_waits_for_its_profile(self):
        shop = Workshop("""g (float[n, m] x) => (float[1009, 1013] y) {
            shape = Constant<value = int64[2] {1009, 1013}>()
            y = Reshape(x, shape)
        }""")
        assert (shop.network.get_input(0).shape, shop.network.get_output(0).shape) == ((-1, -1), (-1,))
        shop.add_profile(x=[(1013, 1009)] * 3)
        assert shop.engine().get_tensor_shape("y") == (1009, 1013)

    def test_external_data_lies_beside_the_model(self, tmp_path):
        path = tmp_path / "model.onnx"
        onnx.save(onnx.load_from_string(NETWORK), path, save_as_external_data=True, location="weights")
        shop = Workshop(CHAIN)
        shop.network = shop.builder.create_network()
        assert trt.OnnxParser(shop.network, shop.log).parse_from_file(str(path))
        path.unlink()
        assert infer(shop.engine(), picture=PICTURES)["probabilities"].shape == (12, 10)

    @pytest.mark.parametrize(
        ("content", "code", "facts"),
        [
            (None, "MODEL_DESERIALIZE_FAILED", ["bad.onnx", "No such file"]),
            (b"<html>", "MODEL_DESERIALIZE_FAILED", ["bad.onnx", "HTML"]),
            (
                "g (float[3] x) => (float[3] y) { [odd] y = test.Unheard(x) }",
                "INVALID_NODE",
                ["Unheard", '"odd"'],
            ),
            (
                "g (float[3] x) => (seq(float[3]) y) { y = SequenceConstruct(x) }",
                "UNSUPPORTED_GRAPH",
                ["sequence"],
            ),
        ],
    )
    def test_a_failed_parse_gives_false(self, tmp_path, content, code, facts):
        path = tmp_path / "bad.onnx"
        if content:
            path.write_bytes(parse(content).SerializeToString() if isinstance(content, str) else content)
        builder = trt.Builder(log := Log())
        parser = trt.OnnxParser(network := builder.create_network(), log)
        assert (parser.parse_from_file(str(path)), parser.num_errors) == (False, 1)
        assert_mentions(str(parser.get_error(0)), *facts)
        assert parser.get_error(0).code().name == code
        assert builder.build_engine(network, builder.create_builder_config()) is None
        assert_mentions(log.take_errors(), "the network is empty", *facts)


class TestCalibration:
    def test_every_batch_counts(self, cache):
        assert cache.startswith(b"TRT-100300-MinMaxCalibration\n")
        assert range_in(cache, "picture") == pytest.approx(PICTURES.max(), rel=1e-3)

    def test_a_cache_takes_the_place_of_data(self, cache):
        calibrator = Calibrator([], cache)
        engine = int8_shop(calibrator).engine()
        assert (calibrator.names, calibrator.written) == ([], None)
        assert "int8" in precisions_in(engine).values()
        expected = camshaft.run_reference(DIGITS / "model.onnx", {"picture": PICTURES})["probabilities"]
        assert_allclose(infer(engine, picture=PICTURES)["probabilities"], expected, atol=0.1)

    @pytest.mark.parametrize(
        ("old", "new", "fact"),
        [
            (b"MinMaxCalibration", b"EntropyCalibration2", "does not make"),
            (b") model ", b") model 0", "another model"),
        ],
    )
    def test_an_unsuitable_cache_is_made_again(self, cache, old, new, fact):
        calibrator = Calibrator([2 * PICTURES[:4]], cache.replace(old, new))
        shop = int8_shop(calibrator)
        shop.plan()
        assert_mentions(shop.log.of(Log.WARNING), fact)
        assert range_in(calibrator.written, "picture") == pytest.approx(2 * PICTURES[:4].max(), rel=1e-3)

    def test_a_smaller_batch_size_is_not_read_past(self):
        calibrator = Calibrator([np.concatenate([PICTURES[:2], 50 * PICTURES[:2]])])
        calibrator.get_batch_size = lambda: 2
        int8_shop(calibrator).plan()
        assert range_in(calibrator.written, "picture") < 1.01

    def test_a_failing_calibrator_is_reported(self):
        calibrator = Calibrator(1 / 0 for _ in "x")
        assert_mentions(int8_shop(calibrator).refusal(), "ZeroDivisionError", "no samples")
        calibrator.get_batch = lambda names: [256, 512]
        assert_mentions(int8_shop(calibrator).refusal(), "one address for each name")

    def test_dynamic_ranges_and_layer_precisions_count(self, cache):
        shop = int8_shop(None)
        for tensor in (layer.get_output(0) for layer in shop.network):
            tensor.dynamic_range = (0, range_in(cache, tensor.name))
        [_, second] = [layer for layer in shop.network if layer.type == trt.LayerType.CONVOLUTION]

        def precision_of_second():
            return next(value for name, value in precisions_in(shop.engine()).items() if second.name in name)

        for layer in shop.network:
            if layer.type in (trt.LayerType.ACTIVATION, trt.LayerType.SHUFFLE):
                layer.precision = trt.float32
        assert precision_of_second() == "int8"
        second.precision = trt.float32
        assert precision_of_second() == "fp32"

    def test_too_few_dynamic_ranges_are_refused(self):
        shop = int8_shop(None)
        shop.network.get_input(0).dynamic_range = (0, 1)
        assert_mentions(shop.refusal(), "too few tensors have a dynamic range", "Relu", "int8_calibrator")

    def test_a_pinned_layer_that_is_folded_away_is_no_error(self):
        shop = Workshop(CHAIN)
        for layer in shop.network:
            layer.precision = trt.float32
        shop.config.set_flag(trt.BuilderFlag.FP16)
        assert set(precisions_in(shop.engine()).values()) == {"fp32"}
