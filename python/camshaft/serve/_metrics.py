"""Counts that replicas can add together, and their text for Prometheus."""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, math.inf)


@dataclass(frozen=True)
class Histogram:
    name: str
    help: str
    bounds: tuple[float, ...] = _SECONDS


REQUEST_SECONDS = Histogram("camshaft_request_seconds", "A replica's time for an inference that succeeded.")
QUEUE_SECONDS = Histogram("camshaft_queue_seconds", "A request's wait for the engine.")
RUN_SECONDS = Histogram("camshaft_run_seconds", "The time of one run of the engine.")
RUN_ROWS = Histogram(
    "camshaft_run_rows", "The rows in one run of the engine.", (1, 2, 4, 8, 16, 32, 64, 128, 256, math.inf)
)
_HISTOGRAMS = (REQUEST_SECONDS, QUEUE_SECONDS, RUN_SECONDS, RUN_ROWS)
_REQUESTS = "camshaft_requests_total"
_SUM = -1  # Beside a histogram's buckets, which count from 0.


class Metrics:
    def __init__(self) -> None:
        self._values: defaultdict[tuple[str, int], float] = defaultdict(int)

    def count_request(self, status: int) -> None:
        self._values[_REQUESTS, status] += 1

    def observe(self, histogram: Histogram, value: float) -> None:
        self._values[histogram.name, bisect_left(histogram.bounds, value)] += 1
        self._values[histogram.name, _SUM] += value

    def take(self) -> Mapping[tuple[str, int], float]:
        """What was counted since the last call, for another's `add`."""
        taken, self._values = self._values, defaultdict(int)
        return taken

    def add(self, taken: Mapping[tuple[str, int], float]) -> None:
        for key, value in taken.items():
            self._values[key] += value

    def requests_by_status(self) -> dict[int, int]:
        return {status: int(n) for (name, status), n in sorted(self._values.items()) if name == _REQUESTS}

    def count_of(self, histogram: Histogram) -> int:
        return int(sum(self._values[histogram.name, bucket] for bucket in range(len(histogram.bounds))))

    def sum_of(self, histogram: Histogram) -> float:
        return self._values[histogram.name, _SUM]

    def as_text(self, model: str) -> str:
        return "".join(f"{line}\n" for line in self._lines(f"model={json.dumps(model, ensure_ascii=False)}"))

    def _lines(self, label: str) -> Iterator[str]:
        yield f"# HELP {_REQUESTS} Inference requests, by HTTP status."
        yield f"# TYPE {_REQUESTS} counter"
        for status, count in ({200: 0} | self.requests_by_status()).items():
            yield f'{_REQUESTS}{{{label},status="{status}"}} {count}'
        for histogram in _HISTOGRAMS:
            name, count = histogram.name, 0
            yield f"# HELP {name} {histogram.help}"
            yield f"# TYPE {name} histogram"
            for bucket, bound in enumerate(histogram.bounds):
                count += int(self._values[name, bucket])
                yield f'{name}_bucket{{{label},le="{"+Inf" if math.isinf(bound) else bound}"}} {count}'
            yield f"{name}_sum{{{label}}} {self.sum_of(histogram)}"
            yield f"{name}_count{{{label}}} {count}"
