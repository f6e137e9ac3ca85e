"""GPU tensors through DLPack. Where there is no GPU, those that need no PyTorch run on the stand-in."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import camshaft
import camshaft.backend
from package_support import (
    AFFINE,
    COUNT,
    HAS_GPU,
    ON_STANDIN,
    Driver,
    cast,
    engine_of,
    needs_gpu,
    parse,
    python,
)
from support import random_array

X, B = random_array((4, 3)), random_array(3, seed=1)
DEFAULT_STREAM = 1


class Header(ctypes.Structure):
    """How a DLTensor begins."""

    _fields_ = (("data", ctypes.c_uint64), ("device_type", ctypes.c_int32), ("device", ctypes.c_int32))

    @classmethod
    def inside(cls, capsule):
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        return cls.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


class Uploaded:
    """The least that a GPU tensor can be. It keeps the array's strides, and notes each consumer's stream."""

    def __init__(self, driver, array, device=0):
        self.array, self.device, self.streams = array, device, []
        self.address = driver.make("cuMemAlloc_v2", array.nbytes + 1)
        driver.call("cuMemcpyHtoDAsync_v2", self.address, array.ctypes.data, array.nbytes, 0)
        driver.call("cuStreamSynchronize", 0)

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        header = Header.inside(capsule)
        header.data, header.device_type, header.device = self.address, 2, self.device
        return capsule


@pytest.fixture(scope="module")
def driver(affine):
    return Driver()


@pytest.fixture(scope="module")
def affine():
    return engine_of(AFFINE, device="cuda")


@pytest.fixture
def inputs(driver):
    return {"x": Uploaded(driver, X), "b": Uploaded(driver, B)}


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("skipped for want of a GPU that PyTorch can use")
    return torch


@pytest.mark.skipif(HAS_GPU, reason="the tests run on the GPU itself")
def test_on_the_stand_in():
    report = python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::TestAnyTensor", **ON_STANDIN
    )
    assert "passed" in report
    assert "skipped" not in report


@needs_gpu
class TestAnyTensor:
    def test_host_inputs_give_host_outputs(self, affine):
        assert_array_equal(affine.run({"x": X, "b": B})["z"], X + B, strict=True)

    def test_one_gpu_input_gives_gpu_outputs(self, affine, inputs):
        z = affine.run({**inputs, "b": B})["z"]
        assert (z.shape, z.dtype, z.device, z.__dlpack_device__()) == ((4, 3), np.float32, "cuda:0", (2, 0))
        capsule = z.__dlpack__()
        assert (Header.inside(capsule).data, Header.inside(capsule).device_type) == (z.address, 2)
        assert_array_equal(np.asarray(z), X + B, strict=True)

    def test_a_producer_is_told_the_stream(self, affine, driver, inputs):
        stream = driver.stream()
        for given in (None, 0, stream):
            assert_array_equal(affine.run(inputs, stream=given)["z"].numpy(), X + B)
        assert inputs["x"].streams == [DEFAULT_STREAM, DEFAULT_STREAM, stream]

    def test_outputs_feed_runs_on_other_streams(self, affine, driver, inputs):
        for stream in (driver.stream(), driver.stream(), None):
            inputs["x"] = affine.run(inputs, stream=stream)["a"]
        assert_array_equal(inputs["x"].numpy(), -X)

    def test_memory_is_reused_only_once_free_and_on_its_own_stream(self, driver, inputs):
        engine, stream = engine_of(AFFINE, device="cuda"), driver.stream()

        def addresses(**where):
            return {output.address for output in engine.run(inputs, **where).values()}

        first = addresses()
        assert addresses() == first
        assert not addresses(stream=stream) & first
        z = engine.run(inputs)["z"]
        address, capsule = z.address, z.__dlpack__()
        del z
        assert address not in addresses()
        del capsule
        assert address in addresses()

    def test_an_output_outlives_its_engine(self, inputs):
        assert_array_equal(engine_of(AFFINE, device="cuda").run(inputs)["z"].numpy(), X + B)

    def test_out_is_written_in_place(self, affine, inputs):
        z, a = affine.run(inputs)["a"], np.zeros_like(X)
        assert affine.run(inputs, out={"z": z, "a": a})["z"] is z
        assert_array_equal(z.numpy(), X + B)
        assert_array_equal(a, -X)

    def test_an_empty_tensor(self, affine, driver, inputs):
        assert affine.run({**inputs, "x": Uploaded(driver, X[:0])})["z"].numpy().shape == (0, 3)

    def test_an_output_whose_size_depends_on_the_data(self, driver):
        engine = engine_of("f (float[n] x) => (int64[1, k] found) { found = NonZero(x) }", device="cuda")
        for x in np.float32([[0, 2, 3], [0, 0, 0]]):
            found = engine.run({"x": Uploaded(driver, x)})["found"]
            assert_array_equal(found.numpy(), np.array(np.nonzero(x)), strict=True)

    def test_a_loop(self, driver):
        given = {"trips": Uploaded(driver, np.array(3)), "start": Uploaded(driver, np.float32([1]))}
        assert engine_of(COUNT, device="cuda").run(given, stream=driver.stream())["total"].numpy() == [4]

    def test_threads_share_an_engine(self, affine, inputs):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda k: affine.run({**inputs, "b": B * k})["z"], range(40)))
        assert_array_equal([z.numpy() for z in results], [X + B * k for k in range(40)])

    def test_a_tensor_that_cannot_be_read_is_refused(self, affine, driver, inputs):
        with pytest.raises(camshaft.ArgumentError, match="not contiguous"):
            affine.run({**inputs, "x": Uploaded(driver, np.asfortranarray(X))})
        with pytest.raises(camshaft.ArgumentError, match="cuda:1, but the engine runs on cuda:0"):
            affine.run({**inputs, "x": Uploaded(driver, X, device=1)})
        with pytest.raises(camshaft.ArgumentError, match="runs on cpu"):
            engine_of(AFFINE).run(inputs)
        with pytest.raises(camshaft.ArgumentError, match="no CUDA stream"):
            affine.run(inputs, stream="default")

    def test_the_backend(self):
        assert_array_equal(camshaft.backend.run_model(parse(AFFINE), [X, B], "CUDA").z, X + B)


@needs_gpu
class TestPyTorch:
    BUSY_CYCLES = 200_000_000  # Long enough that whatever fails to wait for it goes first.

    @pytest.fixture
    def tensors(self, torch):
        tensors = {"x": torch.tensor(X).cuda(), "b": torch.tensor(B).cuda()}
        torch.cuda.synchronize()
        return tensors

    def test_nothing_is_copied(self, torch, affine, tensors):
        z = affine.run(tensors)["z"]
        assert torch.from_dlpack(z).data_ptr() == z.address
        assert_array_equal(torch.from_dlpack(z).cpu(), X + B)
        with pytest.raises(camshaft.ArgumentError, match="overlaps"):
            affine.run(tensors, out={"z": tensors["x"]})

    @pytest.mark.parametrize("name", ["bool", "int64", "float16", "bfloat16", "float8_e4m3fn"])
    def test_each_type_goes_in_and_comes_out(self, torch, name):
        numbers = torch.tensor([0.0, 1.0, 1.0], device="cuda")
        narrow = torch.from_dlpack(cast(np.float32, name, [3], "cuda").run({"x": numbers})["y"])
        assert narrow.dtype == getattr(torch, name)
        assert cast(name, np.float32, [3], "cuda").run({"x": narrow})["y"].numpy().tolist() == [0, 1, 1]

    def test_awkward_tensors_are_read_rightly(self, torch, affine, tensors):
        x = tensors["x"]
        misaligned = torch.cat([x[0, :1], x.flatten()])[1:].view(4, 3)
        for awkward in (x.T.contiguous().T, misaligned, x.clone().requires_grad_(), x.cpu().pin_memory()):
            assert_array_equal(affine.run({**tensors, "x": awkward})["z"].numpy(), X + B)

    @pytest.mark.parametrize("run_on", ["no stream", "the producer's", "another"])
    def test_a_run_comes_after_its_producer_and_before_its_consumer(self, torch, affine, tensors, run_on):
        producer, other, consumer = (torch.cuda.Stream() for _ in range(3))
        stream = {"no stream": None, "the producer's": producer, "another": other}[run_on]
        for count in (1, 2, 3):  # Once warm, nothing waits for the whole device by accident.
            with torch.cuda.stream(producer):
                torch.cuda._sleep(self.BUSY_CYCLES)
                tensors["x"].fill_(count)
                z = affine.run(tensors, stream=stream)["z"]
            with torch.cuda.stream(consumer):
                assert_array_equal(torch.from_dlpack(z).cpu(), np.full_like(X, count) + B)

    def test_a_run_on_a_stream_does_not_wait(self, torch, affine, tensors):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            affine.run(tensors, stream=stream)
            torch.cuda._sleep(5 * self.BUSY_CYCLES)
            z = affine.run(tensors, stream=stream)["z"]
            assert not stream.query()
        assert_array_equal(z.numpy(), X + B)

    def test_memory_that_another_stream_still_reads_is_not_overwritten(self, torch, affine, tensors):
        reader, copy = torch.cuda.Stream(), torch.empty_like(tensors["x"])
        outputs = affine.run(tensors)
        with torch.cuda.stream(reader):
            z = torch.from_dlpack(outputs["z"])
            torch.cuda._sleep(self.BUSY_CYCLES)
            copy.copy_(z)
        del z, outputs
        affine.run({**tensors, "b": B * 2})
        reader.synchronize()
        assert_array_equal(copy.cpu(), X + B)

    def test_a_run_joins_a_cuda_graph(self, torch, affine, tensors):
        context, graph = affine.create_context(), torch.cuda.CUDAGraph()
        out = {"z": torch.empty_like(tensors["x"]), "a": torch.empty_like(tensors["x"])}
        with torch.cuda.graph(graph):
            context.run(tensors, out=out, stream=torch.cuda.current_stream())
        tensors["x"].fill_(1)
        graph.replay()
        assert_array_equal(out["z"].cpu(), np.ones_like(X) + B)
