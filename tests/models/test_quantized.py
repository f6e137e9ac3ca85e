"""INT8 on trained models, judged on data that it was not calibrated on. Run by `make test-models`."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import agreement
import camshaft

DIGITS = Path(__file__).parents[2] / "examples/digits/model.onnx"


@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_int8_agrees_with_fp32_at_least_as_well_as_onnx_runtimes(store, name):
    task = agreement.minilm() if name == "minilm" else agreement.resnet18(store)
    assert task.in_camshaft().error <= min(task.in_peer(method).error for method in agreement.PEER_METHODS)


@pytest.mark.parametrize("overrides", [{}, {"*": "int8"}], ids=["by default", "every layer"])
def test_the_digits_example_loses_at_most_half_a_point(overrides):
    digits = load_digits()
    pictures = (1 - digits.images[:, None] / 16).astype(np.float32)

    def accuracy(engine):
        probabilities = engine.run({"picture": pictures[-300:]})["probabilities"]
        return np.mean(probabilities.argmax(axis=1) == digits.target[-300:])

    quantised = camshaft.build(
        DIGITS, device="cpu", precision="int8", calib=[pictures[:200]], layer_precisions=overrides
    )
    assert any(step.precision == "int8" for step in quantised.steps)
    assert accuracy(quantised) >= accuracy(camshaft.build(DIGITS, device="cpu")) - 0.005
