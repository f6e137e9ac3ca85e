"""What the rows come to: their geometric means, and the whole table as JSON."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from measure import Measurement
from zoo import Row


@dataclass(frozen=True)
class Result:
    """One row's outcome, with its figures or the reason why it has none."""

    row: Row
    outcome: str
    found: Measurement | None = None
    reason: str | None = None
    beside_exports: bool = False


@dataclass(frozen=True)
class Mean:
    of: str
    value: float
    rows: int
    worst_row: str
    worst: float

    def __str__(self) -> str:
        rows = f"{self.rows} row{'' if self.rows == 1 else 's'}"
        return f"{self.of}: {self.value:.2f} over {rows}; the worst is {self.worst_row}, at {self.worst:.2f}"


def means_of(results: list[Result], on_cpu: bool) -> list[Mean]:
    """Rows with a wrong answer do not count."""
    usual = "fp32" if on_cpu else "fp16"
    speed_ups, over_targets = [], []
    for result in results:
        network, found = result.row.network, result.found
        if found is None or result.outcome == "WRONG":
            continue
        if found.target_ms:
            over_targets.append((found.median_ms / found.target_ms, str(result.row)))
        is_counted = found.precision == usual and not network.is_quantised and (on_cpu or not network.apart)
        if found.peer_ms and is_counted:
            speed_ups.append((found.peer_ms / found.median_ms, str(result.row)))
    means = []
    for name, ratios, pick_worst in (
        (f"{usual.upper()} speed-up over the peer", speed_ups, min),
        ("8-bit time over the target", over_targets, max),
    ):
        if ratios:
            worst, row = pick_worst(ratios)
            means.append(Mean(name, geometric_mean(ratio for ratio, _ in ratios), len(ratios), row, worst))
    return means


def figures_of(result: Result) -> dict[str, Any]:
    figures = {"network": result.row.network.name, "batch": result.row.batch, "result": result.outcome}
    if result.found is None:
        return {**figures, "precision": result.row.precision, "reason": result.reason}
    found, verdict = asdict(result.found), result.found.verdict
    del found["verdict"]
    error = float(verdict.error) if verdict and math.isfinite(verdict.error) else None
    return {**figures, **found, "error": error, "beside_exports": result.beside_exports}


def save_json(path: Path, results: list[Result], on_cpu: bool) -> None:
    report = {
        "rows": [figures_of(result) for result in results],
        "geometric_means": [asdict(mean) for mean in means_of(results, on_cpu)],
    }
    path.write_text(json.dumps(report, indent=2) + "\n")
