"""camexec, as scripts that were written for trtexec use it."""

import re
import signal
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import camshaft.tensorrt as trt
from calibration_support import foreign, samples, save_model
from camexec_support import (
    CAMEXEC,
    HEADINGS,
    Camexec,
    check_the_five_commands,
    run_the_five_commands,
    save_yolo_data,
)
from package_support import HAS_GPU, ON_STANDIN, parse
from support import ROOT, assert_mentions, port, random_array
from tensorrt_support import Log, Workshop
from test_plugins import compile_probe, twice

MODEL = "--onnx=model.onnx"
NEGATE = "f (float[n, 3] x) => (float[n, 3] y) { y = Neg(x) }"
DETAILS = ("--profilingVerbosity=detailed", "--exportLayerInfo=layers.json")


@pytest.fixture
def camexec(tmp_path):
    onnx.save(parse(NEGATE), tmp_path / "model.onnx")
    return Camexec(tmp_path)


def use(camexec, text):
    onnx.save(parse(text), camexec.folder / "model.onnx")


def shapes_run(report):
    return dict(re.findall(r"^Input binding for (.*) with dimensions (\S+) is created", report.info, re.M))


def save_small_networks(folder):
    """Under the names of the real ones, each with what made it hard."""
    random = np.random.default_rng(0)

    def save(name, text, **constants):
        model = parse(text)
        model.graph.initializer.extend(
            numpy_helper.from_array(array, key) for key, array in constants.items()
        )
        onnx.save(model, folder / name)

    def weights(*shape):
        return random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    save(
        "quantize_onnx_sim.onnx",
        """f (float[1, 8, 16, 16] x) => (float[1, 8, 14, 14] y)
        <float s = {0.1}, uint8 z = {120}, float t = {0.01}> {
            codes = QuantizeLinear(x, s, z)
            reals = DequantizeLinear(codes, s, z)
            filters = DequantizeLinear(w, s)
            bias = DequantizeLinear(b, t)
            y = Conv(reals, filters, bias)
        }""",
        w=random.integers(-127, 127, (8, 8, 3, 3), np.int8),
        b=np.arange(8, dtype=np.int32),
    )
    save(
        "yolov8m-seg.onnx",
        """f (float[batch, 3, 480, 480] images)
        => (float[batch, 6, 13, 13] output0, float[batch, 4, 13, 13] output1) {
            stem = Conv <strides = [32, 32]> (images, w0)
            gate = Sigmoid(stem)
            silu = Mul(stem, gate)
            neck = Conv(silu, w1)
            output0 = Conv(neck, w2)
            output1 = Conv(neck, w3)
        }""",
        w0=weights(16, 3, 3, 3),
        w1=weights(16, 16, 3, 3),
        w2=weights(6, 16, 1, 1),
        w3=weights(4, 16, 1, 1),
    )
    save(
        "maxnet.onnx",
        """f (float[batch, 9, 64, 96] im_stack) => (int64[batch, 1, 64, 96] argmax_frame_out) {
            blurred = Conv <group = 9, pads = [4, 4, 4, 4]> (im_stack, w)
            argmax_frame_out = ArgMax <axis = 1> (blurred)
        }""",
        w=weights(9, 1, 9, 9),
    )
    save(
        "fasterrcnn.onnx",
        """f (float[1, 500, 4] boxes, float[1, 1, 500] scores) => (int64[n, 3] kept)
        <int64 k = {50}, float iou = {0.5}> {
            kept = NonMaxSuppression(boxes, scores, k, iou)
        }""",
    )


def test_the_five_commands_pass_as_typed(tmp_path, camshaft):
    save_small_networks(tmp_path)
    save_yolo_data(tmp_path)
    camexec = Camexec(tmp_path, {"OMP_WAIT_POLICY": "passive"})
    check_the_five_commands(camexec, camshaft, run_the_five_commands(camexec))


class TestCommandLine:
    def test_it_says_what_it_is_and_where_it_runs(self, camexec):
        report = camexec(MODEL, "--device=0")
        assert_mentions(report.log["I"][0], "Camshaft", "not TensorRT")
        assert "Running on the CPU" in report.warnings

    @pytest.mark.parametrize("flags", [[], ["--help"], ["--nonsense", "-h"]])
    def test_help_is_a_success(self, flags):
        assert "--saveEngine=FILE" in subprocess.check_output([CAMEXEC, *flags], text=True)

    def test_the_manual_names_every_flag(self):
        flags = set(re.findall(r"--\w+", subprocess.check_output([CAMEXEC, "--help"], text=True)))
        manual = (ROOT / "docs/camexec.md").read_text()
        assert flags - set(re.findall(r"--\w+", manual)) == set()

    @pytest.mark.parametrize(
        ("flags", "facts"),
        [
            ("--fp61=1", ["Unknown option: --fp61 1"]),
            ("--shape=x:1x3", ["Unknown option: --shape x:1x3"]),
            ("--memory=16", ["budget", "give --memory="]),
            ("--fp16 --fp16", ["Unknown option: --fp16", "only once"]),
            ("--saveEngine out.engine", ["Unknown option: out.engine", "no space"]),
            ("--saveEngine", ["--saveEngine=FILE"]),
            ("--loadEngine=a --saveEngine=b", ["cannot be used together"]),
            ("--int8 --fp8", ["cannot be used together"]),
            ("--useDLACore=0", ["DLA", "--allowGPUFallback"]),
            ("--layerDeviceTypes=a:GPU,b:DLA", ["DLA", "--allowGPUFallback"]),
            ("--refit", ["--refit is not supported", "build again"]),
            ("--uff=model.uff", ["only ONNX"]),
            ("--batch=8", ["--batch", "--shapes=images:8x"]),
            ("--device=7", ["GPU"]),
            ("--iterations=ten", ["--iterations", '"ten"']),
            ("--duration=nan", ["--duration", '"nan"']),
            ("--streams=0", ["--streams", "1 to 256"]),
            ("--percentile=50,101", ['"101"']),
            ("--memPoolSize=scratch:1G", ['"scratch"', "workspace"]),
            ("--tacticSources=CUDNN", ['"CUDNN"']),
            ("--sparsity=yes", ["disable, enable, force"]),
            ("--shapes=1x3", ["name:value"]),
            ("--shapes='x:1x3", ["name:value"]),
            ("--shapes=x:1,3", ["name:value"]),
            ("--shapes=x:1X3", ["1x3x224x224"]),
            ("--shapes=images:1x3", ['"images"', '"x"', "f32[n,3]"]),
            ("--shapes=x:-1x3", ['"x"', "-1"]),
            ("--optShapes=x:1x3 --optShapes=x:2x3", ["twice for profile 0"]),
            ("--minShapes=x:4x3 --maxShapes=x:2x3", ["4x3", "2x3", "rise"]),
            ("--optShapes=x:4x3 --shapes=x:2x3", ["2x3", "f32[4,3]", "--minShapes"]),
            ("--optShapes=x:1x3 --profile=2 --optShapes=x:2x3", ["profile 2", "profile 1 is not"]),
            ("--loadEngine=model.onnx", ["an ONNX model", "give it as --onnx"]),
            ("--shapes=x:1x4 --outputIOFormats=fp16:chw", ["model.onnx", "fixes axis 1"]),
            ("--useProfile=1", ["no profile 1"]),
            ("--loadInputs=z:x.bin", ['"z"', '"x"']),
            ("--loadInputs=x:x.bin", ["x.bin", "No such file"]),
            ("--int8 --calib=missing.cache", ["missing.cache"]),
            ("--inputIOFormats=fp32:hwc8", ['"x"', "row-major"]),
            ("--inputIOFormats=fp32:chw,fp32:chw", ["2 formats for 1 input"]),
            ("--outputIOFormats=int8:chw", ['"y"', "int8:chw", "fp32 in the model"]),
            ("--inputIOFormats=half:chw", ['"half"', "fp16"]),
            ("--exportTimes=absent/t.json", ["does not exist"]),
            ("--exportTimes=t.json --exportOutput=./t.json", ["--exportOutput", "--exportTimes"]),
        ],
    )
    def test_a_mistake_fails_and_says_why(self, camexec, flags, facts):
        assert_mentions(camexec.error(MODEL, *flags.split()), *facts)

    def test_a_model_is_required(self, camexec):
        assert_mentions(camexec.error("--fp16"), "--onnx", "--loadEngine")
        assert "absent.onnx" in camexec.error("--onnx=absent.onnx")

    @pytest.mark.parametrize("flag", ["--saveEngine", "--exportOutput", "--exportLayerInfo"])
    def test_the_model_is_never_overwritten(self, camexec, flag):
        before = (camexec.folder / "model.onnx").read_bytes()
        (camexec.folder / "link").symlink_to("model.onnx")
        assert "would overwrite" in camexec.error(MODEL, f"{flag}=link")
        assert (camexec.folder / "model.onnx").read_bytes() == before

    def test_each_flag_that_means_nothing_gets_one_notice(self, camexec):
        line = """--workspace=4096 --memPoolSize=workspace:2048MiB,tacticSharedMem:0.5 --explicitBatch
            --maxBatch=1 --minTiming=1 --avgTiming=8 --heuristic --builderOptimizationLevel=5 --vc --int4
            --maxAuxStreams=2 --hardwareCompatibilityLevel=ampere+ --tacticSources=+CUBLAS,-CUDNN --directIO
            --preview=+a,-b --sparsity=enable --timingCacheFile=timing.cache --useSpinWait --noCudaGraph
            --optShapesCalib=x:1x3 --explicitPrecision"""
        flags = line.split()
        warnings = camexec(MODEL, *flags).log["W"]
        for name in (flag.split("=")[0] for flag in flags):
            assert sum(text.startswith(f"{name} has no effect: ") for text in warnings) == 1, name

    def test_a_dla_may_fall_back(self, camexec):
        assert "DLA" in camexec(MODEL, "--useDLACore=0", "--allowGPUFallback").warnings
        assert "DLA" not in camexec(MODEL, "--useDLACore=-1").warnings

    def test_a_tilde_is_the_home_folder(self, tmp_path, camexec):
        Camexec(tmp_path.parent, {"HOME": str(tmp_path)})("--onnx=~/model.onnx", "--device=cpu")

    def test_tensorrt_s_own_plugin_library_is_not_needed(self, camexec):
        assert "built in" in camexec(MODEL, "--plugins=build/out/libnvinfer_plugin.so.8").warnings

    def test_a_plugin_is_needed_to_build_and_to_load(self, camexec):
        use(camexec, twice())
        compile_probe(camexec.folder / "libprobe.so")
        camexec(MODEL, "--staticPlugins=libprobe.so", "--saveEngine=e")
        assert "--plugins" in camexec.error("--loadEngine=e")
        np.float32([3]).tofile(camexec.folder / "x.bin")
        camexec("--loadEngine=e", "--plugins=libprobe.so", "--loadInputs=x:x.bin", "--exportOutput=o.json")
        assert_array_equal(camexec.outputs()["y"], [7, 7])


class TestShapes:
    @pytest.mark.parametrize(
        ("flags", "run", "least", "most"),
        [
            ("--shapes=x:5x3", 5, 5, 5),
            ("--minShapes=x:2x3", 2, 2, 2),
            ("--minShapes=x:2x3 --maxShapes=x:6x3", 6, 2, 6),
            ("--optShapes=x:2x3 --maxShapes=x:6x3", 2, 2, 6),
            ("--minShapes=x:2x3 --optShapes=x:4x3 --maxShapes=x:6x3 --shapes=x:3x3", 3, 2, 6),
            ("--profile=0 --optShapes=x:2x3 --profile=1 --optShapes=x:7x3 --useProfile=1", 7, 2, 7),
        ],
    )
    def test_missing_shapes_are_filled_in(self, camexec, flags, run, least, most):
        assert shapes_run(camexec(MODEL, "--saveEngine=e", *flags.split())) == {"x": f"{run}x3"}
        for size in (least - 1, least, most, most + 1):
            report = camexec.call("--loadEngine=e", f"--shapes=x:{size}x3", "--warmUp=0", "--duration=0")
            assert report.passed == (least <= size <= most), report.text

    def test_a_saved_engine_remembers_its_profiles(self, camexec):
        camexec(
            MODEL, "--saveEngine=e", "--optShapes=x:2x3", "--profile=1", "--optShapes=x:7x3", "--buildOnly"
        )
        assert shapes_run(camexec("--loadEngine=e")) == {"x": "2x3"}
        assert shapes_run(camexec("--loadEngine=e", "--useProfile=1")) == {"x": "7x3"}

    def test_an_open_size_becomes_one(self, camexec):
        report = camexec(MODEL)
        assert shapes_run(report) == {"x": "1x3"}
        assert_mentions(report.warnings, '"x"', "1x3")

    def test_a_static_model_takes_only_its_own_shape(self, camexec):
        use(camexec, NEGATE.replace("n,", "2,"))
        camexec(MODEL, "--optShapes=x:2x3")
        assert_mentions(camexec.error(MODEL, "--optShapes=x:4x3"), "fixes axis 0 at 2", "export the model")

    def test_names_hold_colons_quotes_and_wildcards(self, camexec, camshaft):
        camshaft.identity([None, 2], names=("input_1:0", "past.0.key", "past.1.key", "other"))
        flags = "--shapes=input_1:0:3x2,past.*.key:4x2,'past.1.key':5x2,*:6x2,"
        expected = {"input_1:0": "3x2", "past.0.key": "4x2", "past.1.key": "5x2", "other": "6x2"}
        assert shapes_run(camexec(MODEL, flags)) == expected

    def test_a_shape_tensor_takes_its_values(self, camexec):
        use(camexec, "f (float x, int64[2] size) => (float[a, b] y) { y = Expand(x, size) }")
        camexec(MODEL, "--shapes=size:4x5,x:scalar", "--saveEngine=e", "--skipInference")
        camexec("--loadEngine=e", "--exportOutput=o.json")
        assert camexec.outputs()["y"].shape == (4, 5)


class TestSharedWithTensorRtScripts:
    @staticmethod
    def engine(camexec, *flags):
        camexec(MODEL, "--saveEngine=e", "--skipInference", *flags)
        return trt.Runtime(Log()).deserialize_cuda_engine((camexec.folder / "e").read_bytes())

    def test_a_script_finds_each_profile(self, camexec):
        second = "--profile=1", "--minShapes=x:3x3", "--optShapes=x:7x3", "--maxShapes=x:9x3"
        engine = self.engine(camexec, "--optShapes=x:2x3", *second)
        bounds = [engine.get_tensor_profile_shape("x", k) for k in range(engine.num_optimization_profiles)]
        assert bounds == [[(2, 3)] * 3, [(3, 3), (7, 3), (9, 3)]]

    def test_a_script_finds_the_shape_inputs(self, camexec):
        use(camexec, "f (int64[1] x, int64[2] size) => (int64[a, b] y) { y = Expand(x, size) }")
        engine = self.engine(camexec, "--optShapes=size:4x5,x:1", "--maxShapes=size:8x5")
        assert engine.get_tensor_profile_values(0, "size") == [[4, 5], [4, 5], [8, 5]]
        assert [engine.get_tensor_location(name).name for name in engine] == ["DEVICE", "HOST", "DEVICE"]

    def test_a_script_s_profiles_run(self, camexec):
        shop = Workshop("f (float[n, 1] x, int64[2] size) => (float[a, b] y) { y = Expand(x, size) }")
        for rows in (2, 7):
            shop.add_profile(x=[(1, 1), (rows, 1), (9, 1)]).set_shape_input("size", *[(rows, 5)] * 3)
        (camexec.folder / "e").write_bytes(shop.plan())
        camexec("--loadEngine=e", "--useProfile=1", "--exportOutput=o.json")
        assert camexec.outputs()["y"].shape == (7, 5)
        assert "no profile 2" in camexec.error("--loadEngine=e", "--useProfile=2")


class TestPrecisions:
    @pytest.mark.parametrize(
        ("flags", "precision"),
        [
            ("", "tf32"),
            ("--noTF32", "fp32"),
            ("--fp16=0", "fp16"),
            ("--bf16", "bf16"),
            ("--bf16 --fp16", "fp16"),
            ("--fp16 --int8", "int8"),
            ("--best", "int8"),
            ("--fp8 --fp16", "fp16"),
            ("--fp16 --stronglyTyped", "tf32"),
        ],
    )
    def test_the_engine_file_keeps_the_fastest_permitted(self, camexec, flags, precision):
        camexec(MODEL, "--saveEngine=e", "--skipInference", *flags.split())
        stored = re.search(rb"precision\x04\0{7}(\w{4})", (camexec.folder / "e").read_bytes())
        assert stored[1].decode() == precision

    def test_int8_without_data_invents_scales_and_warns_each_time(self, camexec):
        save_model(camexec.folder)
        assert "invented" in camexec(MODEL, "--int8", "--saveEngine=e").warnings
        assert "invented" in camexec("--loadEngine=e").warnings

    def test_a_cache_from_tensorrt_is_read_and_not_written(self, camexec, camshaft):
        save_model(camexec.folder)
        data, cache = camshaft.save("data.npy", samples()), camexec.folder / "calib.table"
        options = ("--precision", "int8", "--device", "cpu", "--calib", data, "--calib-cache", cache)
        camshaft("build", "model.onnx", "-o", "e", *options)
        cache.write_text(text := foreign(cache.read_text()))
        assert "invented" not in camexec(MODEL, "--int8", "--calib=calib.table", *DETAILS).warnings
        assert "int8" in [layer["Precision"] for layer in camexec.json("layers.json")["Layers"]]
        assert cache.read_text() == text

    @pytest.mark.parametrize(
        ("flags", "expected"),
        [
            ("--layerPrecisions=*:fp32", ["fp32", "int8", "fp32"]),
            ("--precisionConstraints=obey --layerPrecisions=*:fp32", ["fp32", "fp32", "fp32"]),
            ("--precisionConstraints=obey --layerPrecisions=c2:int8,*:fp32", ["fp32", "fp32", "int8"]),
            ("--precisionConstraints=prefer --layerOutputTypes=c1:fp32", ["fp32", "fp32", "fp32"]),
        ],
    )
    def test_layers_take_their_own_precisions(self, camexec, flags, expected):
        model = onnx.load(path := save_model(camexec.folder))
        for k, node in enumerate(model.graph.node[::2]):
            node.name = f"c{k}"
        onnx.save(model, path)
        camexec(MODEL, "--int8", "--skipInference", *DETAILS, *flags.split())
        layers = camexec.json("layers.json")["Layers"]
        assert [layer["Precision"] for layer in layers if layer["LayerType"] == "Conv"] == expected

    def test_a_layer_that_computes_nothing_may_be_named_but_not_one_that_is_absent(self, camexec):
        use(camexec, "f (float[2] x) => (float[2] y) { [size] s = Shape(x) [fill] y = Expand(x, s) }")
        camexec(MODEL, "--precisionConstraints=obey", "--layerPrecisions=size:fp32")
        assert '"sise"' in camexec.error(MODEL, "--precisionConstraints=obey", "--layerPrecisions=sise:fp32")

    def test_inputs_and_outputs_take_other_types(self, camexec):
        """Also where a branch reads the input, and another node the output."""
        use(
            camexec,
            """f (float[3] x, int64[2] at, bool flip) => (float[2] y, int64[1] best) {
                y = If(flip) <
                    then_branch = yes () => (float[2] a) { n = Neg(x) a = Gather(n, at) },
                    else_branch = no () => (float[2] b) { b = Gather(x, at) }
                >
                best = ArgMax(y)
            }""",
        )
        formats = ("--inputIOFormats=fp16:chw+hwc8,int32:chw,chw", "--outputIOFormats=fp16:chw,int32:chw")
        camexec(MODEL, *formats, "--saveEngine=e", "--skipInference")
        for name, values in {
            "x": np.float16([1.5, 2, 3]),
            "at": np.int32([2, 0]),
            "flip": np.bool_([1]),
        }.items():
            values.tofile(camexec.folder / name)
        camexec("--loadEngine=e", "--loadInputs=x:x,at:at,flip:flip", "--dumpRawBindingsToFile")
        assert_array_equal(np.fromfile(camexec.folder / "y.output.2.fp16.raw", np.float16), [-3, -1.5])
        assert_array_equal(np.fromfile(camexec.folder / "best.output.1.int32.raw", np.int32), [1])

    def test_an_engine_s_model_can_be_built_again_with_other_types(self, camexec):
        camexec(MODEL, "--saveEngine=e", "--skipInference")
        camexec("--onnx=e", "--outputIOFormats=fp16:chw", "--dumpRawBindingsToFile")
        assert (camexec.folder / "y.output.1.3.fp16.raw").stat().st_size == 6

    def test_an_engine_may_have_ultralytics_header(self, camexec, camshaft):
        camshaft("build", "model.onnx", "-o", "e", "--ultralytics", "--shape", "2x3")
        assert shapes_run(camexec("--loadEngine=e")) == {"x": "2x3"}

    def test_a_loaded_engine_is_not_rebuilt(self, camexec):
        camexec(MODEL, "--saveEngine=e", "--noTF32", "--skipInference")
        report = camexec("--loadEngine=e", "--int8")
        assert "--int8 has no effect" in report.warnings
        assert re.search(r"^The engine is for cpu .*, fp32$", report.info, re.M)


class TestTimes:
    def test_the_summary_follows_from_the_exported_times(self, camexec):
        flags = ("--iterations=20", "--avgRuns=8", "--percentile=0,50,90,99.5", "--exportTimes=t.json")
        report = camexec(MODEL, *flags)
        report.check_summary()
        runs = camexec.json("t.json")
        assert len(runs) == 20
        phases = [
            f"{edge}{phase}Ms" for phase in ("Enq", "H2d", "Compute", "D2h") for edge in ("start", "end")
        ]
        assert list(runs[0]) == [*phases, "h2dMs", "computeMs", "d2hMs", "latencyMs"]

        times = np.array([run["computeMs"] for run in runs])
        ordered = np.sort(times)
        expected = {"min": ordered[0], "max": ordered[-1], "mean": times.mean(), "median": np.median(times)}
        expected |= {f"percentile({p}%)": ordered[k] for p, k in [(0, 0), (50, 9), (90, 17), (99.5, 19)]}
        assert report.times("GPU Compute Time") == pytest.approx(expected, rel=1e-4)
        averages = re.findall(r"^Average on 8 runs - GPU latency: (\S+) ms - Host latency", report.info, re.M)
        assert_allclose(np.float64(averages), times[:16].reshape(2, 8).mean(1), rtol=1e-4)

    def test_the_default_percentiles(self, camexec):
        report = camexec(MODEL)
        for heading in HEADINGS:
            assert list(report.times(heading))[4:] == [f"percentile({p}%)" for p in (90, 95, 99)]

    @pytest.mark.parametrize("flags", ["--streams=3", "--infStreams=3 --threads"])
    def test_each_stream_runs_the_iterations(self, camexec, flags):
        report = camexec(MODEL, "--iterations=4", *flags.split())
        assert report.numbers("Timing trace has # queries over # s")[0] == 12

    def test_pauses_and_the_warm_up_last_at_least_as_long_as_asked(self, camexec):
        report = camexec(MODEL, "--warmUp=20", "--idleTime=5", "--iterations=3", "--exportTimes=t.json")
        assert report.numbers("Warmup completed # queries over # ms")[1] >= 20
        starts = [run["startComputeMs"] for run in camexec.json("t.json")]
        assert starts[0] >= 20
        assert min(np.diff(starts)) >= 5

    def test_skipping_inference_prints_no_times(self, camexec):
        assert "Throughput" not in camexec(MODEL, "--skipInference").info

    def test_an_endless_run_ends_with_a_summary(self, camexec):
        command = [CAMEXEC, MODEL, "--device=cpu", "--duration=-1", "--warmUp=0", "--idleTime=1"]
        with subprocess.Popen(
            command,
            cwd=camexec.folder,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            next(line for line in process.stdout if "Starting inference" in line)
            process.send_signal(signal.SIGINT)
            assert_mentions(process.stdout.read(), "Throughput", "&&&& PASSED")


class TestData:
    def test_outputs_are_the_models(self, camexec):
        path, x = save_model(camexec.folder), samples(1)
        x.tofile(camexec.folder / "c:x.txt")
        report = camexec(MODEL, "--loadInputs='x':c:x.txt", "--exportOutput=o.json", "--dumpOutput")
        (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
        assert_allclose(camexec.outputs()["relu2"], expected, atol=1e-4)
        values = report.log["I"][report.log["I"].index("relu2: (1x16x8x8)") + 1]
        assert_array_equal(np.float64(values.split()), camexec.outputs()["relu2"].ravel())

    @pytest.mark.parametrize(
        "values",
        [
            np.float32([np.nan, np.inf, -np.inf, 1e-45, 0.1]),
            np.float32(np.frombuffer(b"\x89PNG\r\n\x1a\n", np.float32)),
            np.float16([65504, -0.333]),
            np.float64([1 / 3]),
            np.int64([-(2**63), 2**63 - 1]),
            np.uint8([0, 255]),
            np.bool_([True, False]),
        ],
        ids=str,
    )
    def test_raw_bytes_come_back_exactly(self, camexec, camshaft, values):
        camshaft.identity(values.shape, values.dtype)
        values.tofile(camexec.folder / "x.bin")
        camexec(MODEL, "--loadInputs=x:x.bin", "--exportOutput=o.json")
        assert_array_equal(camexec.outputs()["y0"].astype(values.dtype), values)

    def test_a_file_of_the_wrong_size_fails(self, camexec):
        np.zeros((2, 3), np.float32).tofile(camexec.folder / "x.bin")
        assert_mentions(camexec.error(MODEL, "--loadInputs=x:x.bin"), "x.bin", "24 raw bytes", "12 bytes")

    def test_random_inputs_are_seeded_and_centred(self, camexec):
        for name in ("a.json", "b.json"):
            camexec(MODEL, "--shapes=x:100x3", f"--exportOutput={name}")
        y = camexec.outputs("a.json")["y"]
        assert_array_equal(y, camexec.outputs("b.json")["y"])
        assert -1 <= y.min() < -0.9
        assert 0.9 < y.max() <= 1

    def test_raw_bindings_are_named_as_trtexec_names_them(self, camexec, camshaft):
        camshaft.identity([2, 3], np.float16, names=("../in:0",))
        camexec(MODEL, "--dumpRawBindingsToFile")
        x, y = (camexec.folder / name for name in (".._in_0.input.2.3.fp16.raw", "y0.output.2.3.fp16.raw"))
        assert len(x.read_bytes()) == 12
        assert x.read_bytes() == y.read_bytes()

    def test_a_sequence_is_exported_tensor_by_tensor(self, camexec):
        use(camexec, "f (float[2] x) => (seq(float[2]) y) { z = Neg(x) y = SequenceConstruct(x, z) }")
        camexec(MODEL, "--exportOutput=o.json").check_summary()
        outputs = camexec.outputs()
        assert_array_equal(outputs["y.0"], -outputs["y.1"])

    @pytest.mark.parametrize(
        ("algorithm", "loss"),
        [("l0", 2 / 3), ("l1", 4 / 3), ("l2", 10 / 3), ("lInf", 3), ("cos", 1 - 20 / 456**0.5)],
    )
    def test_outputs_are_held_to_references(self, camexec, algorithm, loss):
        np.float32([-2, -2, -2]).tofile(camexec.folder / "x.bin")
        np.float32([2, 3, 5]).tofile(camexec.folder / "y.bin")
        flags = (
            MODEL,
            "--loadInputs=x:x.bin",
            "--loadRefOutputs=y:y.bin",
            f"--accuracyAlgorithm={algorithm}",
        )
        report = camexec(*flags, f"--accuracyThreshold={loss * 1.01}")
        assert report.numbers(f"The {algorithm} loss of output y against y.bin is #") == pytest.approx(
            [loss], 1e-4
        )
        strict = (f"--accuracyThreshold={loss * 0.99}", "--warmUp=0", "--duration=0")
        assert_mentions(camexec.error(*flags, *strict), '"y"', "--accuracyThreshold")

    def test_a_nan_is_never_accurate(self, camexec):
        np.float32([np.nan, 0, 0]).tofile(camexec.folder / "x.bin")
        flags = (MODEL, "--loadInputs=x:x.bin", "--loadRefOutputs=y:x.bin", "--warmUp=0", "--duration=0")
        for algorithm in ("l0", "l1", "l2", "lInf", "cos"):
            assert "loss" in camexec.error(
                *flags, f"--accuracyAlgorithm={algorithm}", "--accuracyThreshold=0.3"
            )


class TestLayers:
    def test_the_profile_covers_the_layers(self, camexec):
        save_model(camexec.folder)
        flags = ("--dumpProfile", "--exportProfile=p.json", "--exportLayerInfo=layers.json", "--iterations=3")
        report = camexec(MODEL, *flags)
        report.check_summary()
        header, *layers = camexec.json("p.json")
        assert header == {"count": 3}
        names = [layer["name"] for layer in layers]
        assert camexec.json("layers.json") == {"Layers": names, "Bindings": ["x", "relu2"]}
        assert [row[4] for row in report.profile()] == [*names, "Total"]
        assert len(set(names)) == len(names) >= 3
        assert sum(layer["percentage"] for layer in layers) == pytest.approx(100)
        for layer, row in zip(layers, report.profile(), strict=False):
            assert layer["timeMs"] == pytest.approx(3 * layer["averageMs"])
            assert row[1:3] == pytest.approx((layer["averageMs"], layer["medianMs"]), abs=1e-4)

    def test_detailed_layers_join_the_inputs_to_the_outputs(self, camexec):
        save_model(camexec.folder, batch="n")
        camexec(MODEL, "--minShapes=x:1x3x8x8", "--maxShapes=x:2x3x8x8", "--skipInference", *DETAILS)
        last = {"Name": "x", "Location": "Device", "Dimensions": [-1, 3, 8, 8], "Format/Datatype": "FP32"}
        for layer in camexec.json("layers.json")["Layers"]:
            assert layer["Inputs"] == [last]
            (last,) = layer["Outputs"]
        assert (last["Name"], last["Dimensions"]) == ("relu2", [-1, 16, 8, 8])

    def test_a_name_from_the_model_stays_text(self, camexec, camshaft):
        name = 'a"\\\n&&&& PASSED\x1b[2J'
        camshaft.model([helper.make_node("Neg", [name], ["y"], name)], [port(name, [2])], [port("y", [2])])
        report = camexec(MODEL, "--dumpProfile", "--dumpLayerInfo", "--exportLayerInfo=layers.json")
        assert camexec.json("layers.json") == {"Layers": [name], "Bindings": [name, "y"]}
        assert "\x1b" not in report.text


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    """With an engine called e, on the stand-in if there is no GPU."""
    camexec = Camexec(tmp_path_factory.mktemp("gpu"), {} if HAS_GPU else ON_STANDIN)
    use(camexec, NEGATE)
    report = camexec(MODEL, "--fp16", "--minShapes=x:0x3", "--maxShapes=x:64x3", "--saveEngine=e")
    assert re.search(r"^The engine is for cuda:0 .*, fp16$", report.info, re.M)
    assert report.warnings == ""
    return camexec


class TestOnGpu:
    @pytest.mark.parametrize("flags", ["", "--exposeDMA", "--streams=2", "--streams=2 --threads"])
    def test_copies_come_before_and_after_the_kernels(self, on_gpu, flags):
        x = random_array((64, 3))
        x.tofile(on_gpu.folder / "x.bin")
        exports = ("--exportTimes=t.json", "--exportOutput=o.json", "--dumpProfile")
        on_gpu("--loadEngine=e", "--loadInputs=x:x.bin", *exports, *flags.split()).check_summary()
        assert_array_equal(on_gpu.outputs()["y"].astype(np.float32), -x)
        runs = on_gpu.json("t.json")
        assert len(runs) == (20 if "--streams" in flags else 10)
        for run in runs:
            assert min(run["h2dMs"], run["computeMs"], run["d2hMs"]) > 0
            assert run["startH2dMs"] < run["startComputeMs"] < run["startD2hMs"]

    def test_the_data_may_stay_on_the_gpu(self, on_gpu):
        report = on_gpu("--loadEngine=e", "--noDataTransfers", "--useCudaGraph")
        report.check_summary()
        assert report.times("H2D Latency")["max"] == report.times("D2H Latency")["max"] == 0

    def test_an_empty_batch_runs(self, on_gpu):
        on_gpu("--loadEngine=e", "--shapes=x:0x3", "--exportOutput=o.json")
        assert on_gpu.json("o.json") == [{"name": "y", "dimensions": "0x3", "values": []}]
