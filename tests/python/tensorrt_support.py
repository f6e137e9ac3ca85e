"""Networks for the tests of camshaft.tensorrt, and buffers on whichever device it runs on."""

import functools

import numpy as np

import camshaft.tensorrt as trt
from package_support import HAS_GPU, Driver, parse

driver = functools.cache(Driver)


class Buffer:
    """Like PyCUDA's allocations, it converts to its address."""

    def __init__(self, array):
        self.array = np.array(array, order="C")
        self.address = (
            driver().make("cuMemAlloc_v2", self.array.nbytes + 1) if HAS_GPU else self.array.ctypes.data
        )
        if HAS_GPU:
            driver().call("cuMemcpyHtoDAsync_v2", self.address, self.array.ctypes.data, self.array.nbytes, 0)
            driver().call("cuStreamSynchronize", 0)

    def __int__(self):
        return self.address

    def read(self, stream=0):
        if HAS_GPU:
            driver().call(
                "cuMemcpyDtoHAsync_v2", self.array.ctypes.data, self.address, self.array.nbytes, stream
            )
            driver().call("cuStreamSynchronize", stream)
        return self.array


def new_stream():
    return driver().stream() if HAS_GPU else 0


class Log(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.lines = []

    def log(self, severity, msg):
        self.lines.append((severity, msg))

    def of(self, severity):
        return "\n".join(line for own, line in self.lines if own == severity)

    def take_errors(self):
        errors, self.lines = self.of(self.ERROR), []
        return errors


class Workshop:
    """A builder with a parsed network and a config. The model is in ONNX's syntax, or serialised."""

    def __init__(self, model, flags=0):
        self.log = Log()
        self.builder = trt.Builder(self.log)
        self.network = self.builder.create_network(flags)
        self.config = self.builder.create_builder_config()
        self.config.clear_flag(trt.BuilderFlag.TF32)
        content = parse(model).SerializeToString() if isinstance(model, str) else model
        assert trt.OnnxParser(self.network, self.log).parse(content), self.log.take_errors()

    def add_profile(self, **ranges):
        profile = self.builder.create_optimization_profile()
        for name, bounds in ranges.items():
            profile.set_shape(name, *bounds)
        self.config.add_optimization_profile(profile)
        return profile

    def plan(self):
        plan = self.builder.build_serialized_network(self.network, self.config)
        assert plan is not None, self.log.take_errors()
        return plan

    def engine(self):
        return trt.Runtime(self.log).deserialize_cuda_engine(self.plan())

    def refusal(self):
        assert self.builder.build_serialized_network(self.network, self.config) is None
        return self.log.take_errors()


def infer(engine, stream=0, **inputs):
    """As a TensorRT 10 script does."""
    context = engine.create_execution_context()
    buffers = {}
    for name in engine:
        if name in inputs:
            assert context.set_input_shape(name, inputs[name].shape)
            assert inputs[name].dtype == trt.nptype(engine.get_tensor_dtype(name))
            buffers[name] = Buffer(inputs[name])
        else:
            buffers[name] = Buffer(
                np.zeros(context.get_tensor_shape(name), trt.nptype(engine.get_tensor_dtype(name)))
            )
        assert context.set_tensor_address(name, buffers[name])
    assert context.execute_async_v3(stream)
    return {name: buffer.read(stream) for name, buffer in buffers.items() if name not in inputs}
