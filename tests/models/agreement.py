"""How closely INT8 follows FP32 on trained models, in Camshaft and in ONNX Runtime's static quantiser.

Both calibrate on the same samples, and are judged on others. Run as a program, it prints the table in
docs/quantization.md.
"""

import pydoc_data.topics
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from tokenizers import Tokenizer

import camshaft
from trained import exported

Batch = dict[str, np.ndarray]

METHODS = ("minmax", "entropy", "percentile", "mse")
PEER_METHODS = ("MinMax", "Percentile")
MINILM = "Xenova/all-MiniLM-L6-v2"
# No photograph is in both lists.
CALIBRATION_PHOTOGRAPHS = ("astronaut.png", "coffee.png", "china.jpg", "rocket.jpg", "brick.png", "coins.png")
HELD_OUT_PHOTOGRAPHS = ("chelsea.png", "motorcycle_left.png", "flower.jpg", "camera.png", "gravel.png")


@dataclass(frozen=True)
class Agreement:
    error: float  # norm(got - expected) / norm(expected), over all held-out samples.
    same_answers: float  # The share of samples with FP32's top class, or with its nearest sentence.


@dataclass(frozen=True)
class Task:
    model: Path
    calibration: list[Batch]
    held_out: list[Batch]
    pool: Callable[[np.ndarray], np.ndarray]  # From a batch's output to a row for each sample.
    answer: Callable[[np.ndarray], np.ndarray]
    peer_options: dict[str, Any]

    def rows(self, run: Callable[[Batch], np.ndarray]) -> np.ndarray:
        return np.concatenate([self.pool(run(batch)) for batch in self.held_out])

    def rows_of_peer(self, model: Path) -> np.ndarray:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", "1")  # Exact sums without VNNI too.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return self.rows(lambda batch: session.run(None, batch)[0])

    @cached_property
    def expected(self) -> np.ndarray:
        return self.rows_of_peer(self.model)

    def judge(self, rows: np.ndarray) -> Agreement:
        error = np.linalg.norm(rows - self.expected) / np.linalg.norm(self.expected)
        return Agreement(float(error), float(np.mean(self.answer(rows) == self.answer(self.expected))))

    def in_camshaft(self, method: str | None = None) -> Agreement:
        engine = camshaft.build(
            self.model, device="cpu", precision="int8", calib=self.calibration, calib_method=method
        )
        assert any(step.precision == "int8" for step in engine.steps)
        return self.judge(self.rows(lambda batch: next(iter(engine.run(batch).values()))))

    def in_peer(self, method: str) -> Agreement:
        """QDQ, with u8 activations that have zero points, and i8 weights with a scale for each channel."""
        with tempfile.TemporaryDirectory() as folder:
            quantised = Path(folder) / "model.onnx"
            quantization.quantize_static(
                onnx.version_converter.convert_version(onnx.load(self.model), 17),  # For scales by channel.
                quantised,
                Reader(self.calibration),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod[method],
                **self.peer_options,
            )
            return self.judge(self.rows_of_peer(quantised))


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Batch]) -> None:
        self.batches = iter(batches)

    def get_next(self) -> Batch | None:
        return next(self.batches, None)


def crops(names: tuple[str, ...], count: int) -> Iterator[Batch]:
    """Seeded squares of 30 to 100% of a photograph's shorter side, prepared as for ImageNet."""
    folders = [files("skimage") / "data", files("sklearn") / "datasets/images"]
    paths = [next(folder / name for folder in folders if (folder / name).is_file()) for name in names]
    photographs = [Image.open(str(path)).convert("RGB") for path in paths]
    random = np.random.default_rng(0)
    for k in range(count):
        photograph = photographs[k % len(photographs)]
        side = random.uniform(0.3, 1) * min(photograph.size)
        left, top = (random.uniform(0, size - side) for size in photograph.size)
        crop = photograph.resize((224, 224), box=(left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield {"pictures": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def resnet18(store: Path) -> Task:
    """The peer too leaves the first and the last layer in float."""
    model = exported("resnet18", "torchscript", store)
    layers = [node.name for node in onnx.load(model).graph.node if node.op_type in ("Conv", "Gemm")]
    return Task(
        model,
        list(crops(CALIBRATION_PHOTOGRAPHS, 36)),
        list(crops(HELD_OUT_PHOTOGRAPHS, 200)),
        pool=lambda logits: logits - logits.mean(axis=1, keepdims=True),  # A softmax ignores the mean.
        answer=lambda logits: logits.argmax(axis=1),
        peer_options={"nodes_to_exclude": [layers[0], layers[-1]]},
    )


def sentences() -> list[str]:
    """Those of Python's language reference that are plain prose, shuffled."""
    text = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    found = re.findall(r"(?<=\. )[A-Z][A-Za-z ,-]{40,200}\.", text)
    return list(np.random.default_rng(0).permutation(sorted(set(found))))


def embedding(states: np.ndarray) -> np.ndarray:
    mean = states.mean(axis=1)
    return mean / np.linalg.norm(mean, axis=1, keepdims=True)


def nearest_other(embeddings: np.ndarray) -> np.ndarray:
    return (embeddings @ embeddings.T - 2 * np.eye(len(embeddings))).argmax(axis=1)


def minilm() -> Task:
    """The peer too quantises only what is multiplied by weights. Its defaults do far worse."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()

    def batch(text: str) -> Batch:
        tokens = np.array([tokenizer.encode(text).ids])
        return {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}

    texts = sentences()
    held_out = [batch(text) for text in texts[100:400]]
    tokenizer.enable_truncation(32)  # The peer's histograms need samples of one shape.
    calibration = [batch(" ".join(texts[k : k + 6])) for k in range(64)]
    only_factors = {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
    return Task(
        Path(hf_hub_download(MINILM, "onnx/model.onnx")),
        calibration,
        held_out,
        pool=embedding,
        answer=nearest_other,
        peer_options={"op_types_to_quantize": ["MatMul"], "extra_options": only_factors},
    )


def main() -> None:
    store = Path(__file__).parents[2] / "build/models"
    for name, task in [("ResNet-18", resnet18(store)), ("MiniLM", minilm())]:
        for method in METHODS:
            print(name, "Camshaft", method, task.in_camshaft(method), flush=True)
        for method in PEER_METHODS:
            print(name, "ONNX Runtime", method, task.in_peer(method), flush=True)


if __name__ == "__main__":
    main()
