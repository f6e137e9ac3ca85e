"""Builds an INT8 engine and runs it, with TensorRT 10's API and PyTorch's buffers."""

import argparse
from pathlib import Path

import numpy as np
import tensorrt as trt
import torch

BATCH = 8
LOGGER = trt.Logger(trt.Logger.WARNING)
TORCH_TYPES = {trt.float32: torch.float32, trt.float16: torch.float16, trt.int64: torch.int64}


class Calibrator(trt.IInt8MinMaxCalibrator):
    def __init__(self, samples: torch.Tensor, cache: Path) -> None:
        super().__init__()
        self.batches = (batch for batch in samples.split(BATCH) if len(batch) == BATCH)
        self.buffer = torch.empty((BATCH, *samples.shape[1:]), device="cuda")
        self.cache = cache

    def get_batch_size(self) -> int:
        return 1  # The profile gives the real one.

    def get_batch(self, names: list[str]) -> list[int] | None:
        try:
            self.buffer.copy_(next(self.batches))
        except StopIteration:
            return None
        return [self.buffer.data_ptr()]

    def read_calibration_cache(self) -> bytes | None:
        return self.cache.read_bytes() if self.cache.exists() else None

    def write_calibration_cache(self, cache: bytes) -> None:
        self.cache.write_bytes(cache)


def build_plan(model: Path, samples: torch.Tensor, cache: Path) -> trt.IHostMemory:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse_from_file(str(model)):
        raise SystemExit("\n".join(parser.get_error(i).desc() for i in range(parser.num_errors)))

    shape = samples.shape[1:]
    profile = builder.create_optimization_profile()
    profile.set_shape(network.get_input(0).name, min=(1, *shape), opt=(BATCH, *shape), max=(BATCH, *shape))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator(samples, cache)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise SystemExit("the build failed")
    return plan


def infer(engine: trt.ICudaEngine, samples: torch.Tensor) -> torch.Tensor:
    """The first output for each sample."""
    names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    [input_name] = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    output_names = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT]
    context = engine.create_execution_context()
    stream = torch.cuda.Stream()
    results = []
    with torch.cuda.stream(stream):
        for batch in samples.split(BATCH):
            buffers = {input_name: batch.cuda()}
            context.set_input_shape(input_name, batch.shape)
            for name in output_names:
                dtype = TORCH_TYPES[engine.get_tensor_dtype(name)]
                buffers[name] = torch.empty(tuple(context.get_tensor_shape(name)), dtype=dtype, device="cuda")
            for name, buffer in buffers.items():
                context.set_tensor_address(name, buffer.data_ptr())
            if not context.execute_async_v3(stream_handle=stream.cuda_stream):
                raise SystemExit("the run failed")
            results.append(buffers[output_names[0]])
    stream.synchronize()
    return torch.cat(results).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX model with one input, whose batch size is open")
    parser.add_argument("samples", type=Path, help="a .npy file of inputs, to calibrate and then run on")
    parser.add_argument("folder", type=Path, help="for model.engine, calibration.cache and outputs.npy")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(exist_ok=True)
    samples = torch.from_numpy(np.load(arguments.samples)).float()

    (folder / "model.engine").write_bytes(build_plan(arguments.model, samples, folder / "calibration.cache"))
    engine = trt.Runtime(LOGGER).deserialize_cuda_engine((folder / "model.engine").read_bytes())
    np.save(folder / "outputs.npy", infer(engine, samples).numpy())


if __name__ == "__main__":
    main()
