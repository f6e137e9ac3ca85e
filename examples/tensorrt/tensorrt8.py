"""Builds an INT8 engine and runs it, with TensorRT 8's API and cuda-python's buffers."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cudart
from numpy.typing import NDArray

BATCH = 8
LOGGER = trt.Logger(trt.Logger.WARNING)
TO_DEVICE = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
TO_HOST = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost


def checked(result: tuple[Any, ...]) -> Any:
    if result[0] != cudart.cudaError_t.cudaSuccess:
        raise RuntimeError(f"CUDA failed: {result[0]}")
    return result[-1]


class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self, samples: NDArray[np.float32], cache: Path) -> None:
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.samples = samples
        self.cache = cache
        self.position = 0
        self.device_input = checked(cudart.cudaMalloc(samples[0].nbytes * BATCH))

    def get_batch_size(self) -> int:
        return BATCH

    def get_batch(self, names: list[str]) -> list[int] | None:
        if self.position + BATCH > len(self.samples):
            return None
        batch = np.ascontiguousarray(self.samples[self.position : self.position + BATCH])
        self.position += BATCH
        checked(cudart.cudaMemcpy(self.device_input, batch.ctypes.data, batch.nbytes, TO_DEVICE))
        return [int(self.device_input)]

    def read_calibration_cache(self) -> bytes | None:
        return self.cache.read_bytes() if self.cache.exists() else None

    def write_calibration_cache(self, cache: bytes) -> None:
        self.cache.write_bytes(cache)


def build_engine(model: Path, samples: NDArray[np.float32], cache: Path) -> trt.ICudaEngine:
    explicit_batch = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    with (
        trt.Builder(LOGGER) as builder,
        builder.create_network(explicit_batch) as network,
        builder.create_builder_config() as config,
        trt.OnnxParser(network, LOGGER) as parser,
    ):
        if not parser.parse(model.read_bytes()):
            raise SystemExit("\n".join(str(parser.get_error(i)) for i in range(parser.num_errors)))
        shape = samples.shape[1:]
        profile = builder.create_optimization_profile()
        profile.set_shape(network.get_input(0).name, (1, *shape), (BATCH, *shape), (BATCH, *shape))
        config.add_optimization_profile(profile)
        config.max_workspace_size = 1 << 30
        if builder.platform_has_fast_int8:
            config.set_flag(trt.BuilderFlag.INT8)
            config.int8_calibrator = Calibrator(samples, cache)
            config.set_calibration_profile(profile)
        engine = builder.build_engine(network, config)
    if engine is None:
        raise SystemExit("the build failed")
    return engine


def infer(engine: trt.ICudaEngine, samples: NDArray[np.float32]) -> NDArray[Any]:
    """The first output for each sample."""
    stream = checked(cudart.cudaStreamCreate())
    results = []
    with engine.create_execution_context() as context:
        context.set_binding_shape(0, engine.get_profile_shape(0, 0)[2])
        bindings = []
        for name in engine:
            shape = context.get_binding_shape(engine.get_binding_index(name))
            itemsize = np.dtype(trt.nptype(engine.get_binding_dtype(name))).itemsize
            bindings.append(checked(cudart.cudaMalloc(trt.volume(shape) * engine.max_batch_size * itemsize)))
        first_output = next(i for i in range(engine.num_bindings) if not engine.binding_is_input(i))

        for start in range(0, len(samples), BATCH):
            batch = np.ascontiguousarray(samples[start : start + BATCH])
            context.set_binding_shape(0, batch.shape)
            assert context.all_binding_shapes_specified
            dtype = trt.nptype(engine.get_binding_dtype(first_output))
            output = np.empty(context.get_binding_shape(first_output), dtype)
            checked(cudart.cudaMemcpyAsync(bindings[0], batch.ctypes.data, batch.nbytes, TO_DEVICE, stream))
            if not context.execute_async_v2(bindings=bindings, stream_handle=stream):
                raise SystemExit("the run failed")
            source = bindings[first_output]
            checked(cudart.cudaMemcpyAsync(output.ctypes.data, source, output.nbytes, TO_HOST, stream))
            checked(cudart.cudaStreamSynchronize(stream))
            results.append(output)
    for binding in bindings:
        checked(cudart.cudaFree(binding))
    return np.concatenate(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX model with one input, whose batch size is open")
    parser.add_argument("samples", type=Path, help="a .npy file of inputs, to calibrate and then run on")
    parser.add_argument("folder", type=Path, help="for model.engine, calibration.cache and outputs.npy")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(exist_ok=True)
    samples = np.load(arguments.samples).astype(np.float32)

    built = build_engine(arguments.model, samples, folder / "calibration.cache")
    with (folder / "model.engine").open("wb") as file:
        file.write(built.serialize())
    with (folder / "model.engine").open("rb") as file, trt.Runtime(LOGGER) as runtime:
        engine = runtime.deserialize_cuda_engine(file.read())
    np.save(folder / "outputs.npy", infer(engine, samples))


if __name__ == "__main__":
    main()
