"""The zoo without PyTorch: the facts in zoo.toml, and the files that export.py writes."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]
PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "int8", "fp8")
# The cards that the targets are for. They multiply at the same rate, so a peer's time on one may stand in
# for a missing one on the other.
TARGET_CARDS = ("H100", "H200")


@dataclass(frozen=True)
class PeerTime:
    ms: float
    other_card: str | None = None  # Where it was measured, if not on this kind of card.


def is_target_card(device_name: str) -> bool:
    return not set(TARGET_CARDS).isdisjoint(device_name.split())


@dataclass(frozen=True)
class Network:
    """One entry of zoo.toml, which explains the fields."""

    name: str
    check: str = "norms"
    row_splits: list[int] = field(default_factory=list)
    precision: str = "fp16"
    device: str | None = None
    reach: int = 0
    eight_bit: dict[str, str] = field(default_factory=dict)
    target_ms: dict[str, float] = field(default_factory=dict)
    apart: bool = False
    peer_ms: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def is_quantised(self) -> bool:
        return self.check == "quantised"

    def recorded_ms(self, batch: int, device_name: str, precision: str) -> float | None:
        """PyTorch's time on a card such as "NVIDIA H100 80GB HBM3", if it was measured in this precision."""
        times = self.peer_ms.get(str(batch), {}) if precision == self.precision else {}
        return next((ms for card, ms in times.items() if card in device_name.split()), None)

    def peer_time(self, batch: int, device_name: str, precision: str) -> PeerTime | None:
        """The recorded time for this card, or else for one that may stand in for it."""
        if ms := self.recorded_ms(batch, device_name, precision):
            return PeerTime(ms)
        for card in TARGET_CARDS if is_target_card(device_name) else ():
            if ms := self.recorded_ms(batch, card, precision):
                return PeerTime(ms, card)
        return None

    def eight_bit_target_ms(self, batch: int, device_name: str, precision: str) -> float | None:
        wanted = self.precision if self.is_quantised else self.eight_bit.get(str(batch))
        return self.target_ms.get(str(batch)) if precision == wanted and is_target_card(device_name) else None


NETWORKS = {
    name: Network(name, **facts)
    for name, facts in tomllib.loads(Path(__file__).with_name("zoo.toml").read_text()).items()
}


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    network: Network
    batch: int
    precision: str | None = None  # Of this row alone.

    def __str__(self) -> str:
        return f"{self.network.name}:{self.batch}" + (f":{self.precision}" if self.precision else "")


def parse_row(text: str) -> Row:
    """Reads NAME, NAME:BATCH or NAME:BATCH:PRECISION."""
    name, batch, precision = [*text.split(":", 2), "", ""][:3]
    if precision and precision not in PRECISIONS:
        raise ValueError(f"the precision in {text!r} must be one of {', '.join(PRECISIONS)}")
    if name not in NETWORKS:
        raise ValueError(f"there is no network {name!r}; the zoo has {', '.join(NETWORKS)}")
    if batch and not (batch.isdecimal() and int(batch) > 0):
        raise ValueError(f"the batch size in {text!r} must be a whole number above 0")
    return Row(NETWORKS[name], int(batch or 1), precision or None)


def standard_rows(device: str) -> list[Row]:
    """On a GPU, every batch size that has a peer's time, and the 8-bit rows; on the CPU, batch 1."""
    networks = [network for network in NETWORKS.values() if device.startswith(network.device or "")]
    if device == "cpu":
        return [Row(network, 1) for network in networks]
    rows = [Row(network, int(batch)) for network in networks for batch in network.peer_ms or ["1"]]
    return rows + [
        Row(network, int(batch), precision)
        for network in networks
        for batch, precision in network.eight_bit.items()
    ]


@dataclass(frozen=True)
class Sample:
    """Inputs by name, and ONNX Runtime's outputs for them in the graph's order."""

    inputs: dict[str, Array]
    outputs: list[Array]


def read_sample(folder: Path) -> Sample:
    inputs = [onnx.load_tensor(path) for path in sorted(folder.glob("input_*.pb"))]
    outputs = [onnx.load_tensor(path) for path in sorted(folder.glob("output_*.pb"))]
    return Sample(
        {tensor.name: numpy_helper.to_array(tensor) for tensor in inputs},
        [numpy_helper.to_array(tensor) for tensor in outputs],
    )


def read_batch(folder: Path, batch: int) -> Sample | None:
    """A batch dealt from the saved samples in an irregular order, so that a row in the wrong place shows."""
    samples = [read_sample(path) for path in sorted(folder.glob("test_data_set_*"))[:batch]]
    if not samples:
        return None
    rows = [samples[index % len(samples)] for index in np.random.default_rng(0).permutation(batch)]
    return Sample(
        {name: np.concatenate([row.inputs[name] for row in rows]) for name in samples[0].inputs},
        [np.concatenate(parts) for parts in zip(*(row.outputs for row in rows), strict=True)],
    )
