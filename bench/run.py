"""Builds, checks and times networks of the zoo, each beside its peer, and prints the table.

examples:
  python bench/run.py
  python bench/run.py resnet50:32 resnet50:32:int8
  python bench/run.py --device cpu resnet50 yolov8n
  python bench/run.py resnet50:1 resnet50:32 -- --kernels mma

Options after -- go to camshaft.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from pathlib import Path

from measure import Measurement, RefusalError, RowError, Settings, measure
from report import Result, means_of, save_json
from zoo import PRECISIONS, Row, parse_row, standard_rows

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
CORES = len(os.sched_getaffinity(0))
LINE = "{:<18} {:<9} {:>9} {:>9} {:>9} {:>9} {:>8} {:>7} {:>7} {:>8}  {:<9} {}"
HEADINGS = (
    "network:batch",
    "precision",
    "ms",
    "peer ms",
    "speed-up",
    "x target",
    "build s",
    "warm s",
    "load s",
    "error",
    "result",
    "device",
)
REFUSAL_LENGTH = 200


def resolve_device(device: str) -> str:
    has_gpu = any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))
    return device if device != "auto" else "cuda" if has_gpu else "cpu"


def parse_arguments(words: list[str]) -> tuple[list[Row], Settings]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows", nargs="*", metavar="NAME[:BATCH[:PRECISION]]", help="the whole table, unless some are named"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--precision", choices=PRECISIONS, help="for rows that name none; the peer's by default"
    )
    parser.add_argument("--threads", type=int, default=CORES, metavar="N", help="one a core by default")
    parser.add_argument(
        "--seconds", type=float, metavar="X", help="for each timing: 0.3 on a GPU, 1 on the CPU"
    )
    parser.add_argument("--zoo", type=Path, default=BUILD / "zoo", metavar="DIR", help="keeps the ONNX files")
    parser.add_argument(
        "--camshaft", type=Path, default=BUILD / "bin/camshaft", metavar="PATH", help="the program"
    )
    parser.add_argument(
        "--profiles", type=Path, metavar="DIR", help="save each row's step times there, as JSON"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the table's figures there")
    end = words.index("--") if "--" in words else len(words)
    given = parser.parse_intermixed_args(words[:end])
    if not given.camshaft.is_file():
        parser.error(f"{given.camshaft} does not exist: run `make`, or give --camshaft")
    if given.json and (given.json.is_dir() or not given.json.parent.is_dir()):
        parser.error(f"{given.json} must name a file in a folder that exists")
    device = resolve_device(given.device)
    try:
        rows = [parse_row(text) for text in given.rows] or standard_rows(device)
    except ValueError as error:
        parser.error(str(error))
    return rows, Settings(
        camshaft=given.camshaft.resolve(),
        zoo=given.zoo,
        device=device,
        precision=given.precision,
        threads=given.threads,
        seconds=given.seconds or (1 if device == "cpu" else 0.3),
        profiles=given.profiles,
        json=given.json,
        extra_options=words[end + 1 :],
    )


class Exports:
    """Exports the networks that the zoo's folder lacks, side by side, each in a process of its own."""

    def __init__(self, names: list[str], zoo: Path, pool: ThreadPoolExecutor) -> None:
        self.zoo = zoo
        self.present = [name for name in names if (zoo / name / "model.onnx").exists()]
        missing = [name for name in names if name not in self.present]
        if missing:
            print(f"exporting {', '.join(missing)} to {zoo}", file=sys.stderr, flush=True)
        self.threads = max(1, CORES // max(1, len(missing)))
        self.jobs = {pool.submit(self.export, name): name for name in missing}

    def export(self, name: str) -> str | None:
        """Returns what went wrong, if anything did."""
        done = subprocess.run(
            [sys.executable, BENCH / "export.py", self.zoo, name],
            env={**os.environ, "OMP_NUM_THREADS": str(self.threads), "CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
            check=False,
        )
        last_words = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        return last_words if done.returncode != 0 else None

    def as_ready(self) -> Iterator[tuple[str, str | None]]:
        """Each network as soon as it is there, with what went wrong with its export."""
        yield from ((name, None) for name in self.present)
        yield from ((self.jobs[job], job.result()) for job in as_completed(self.jobs))

    def are_running(self) -> bool:
        return not all(job.done() for job in self.jobs)


def outcome_of(found: Measurement) -> str:
    return "unchecked" if found.verdict is None else "ok" if found.verdict.passed else "WRONG"


def format_row(result: Result) -> str:
    row, found = result.row, result.found
    if found is None:
        return f"{row!s:<18} {result.outcome}: {result.reason}"
    return LINE.format(
        f"{row.network.name}:{row.batch}",
        found.precision,
        f"{found.median_ms:.3f}",
        f"{'~' if found.peer_card else ''}{found.peer_ms:.3f}" if found.peer_ms else "-",
        f"{found.peer_ms / found.median_ms:.2f}" if found.peer_ms else "-",
        f"{found.median_ms / found.target_ms:.2f}" if found.target_ms else "-",
        f"{'*' if result.beside_exports else ''}{found.build_seconds:.1f}",
        f"{found.warm_build_seconds:.1f}" if found.warm_build_seconds else "-",
        f"{found.load_seconds:.2f}",
        f"{found.verdict.error:.1e}" if found.verdict else "-",
        result.outcome,
        found.device_name,
    )


def try_row(row: Row, settings: Settings, beside_exports: bool) -> Result:
    try:
        found = measure(row, settings)
    except RefusalError as refusal:
        return Result(row, "refused", reason=str(refusal)[:REFUSAL_LENGTH])
    except RowError as error:
        return Result(row, "FAILED", reason=str(error))
    return Result(row, outcome_of(found), found, beside_exports=beside_exports)


def print_rows(rows: list[Row], settings: Settings, exports: Exports) -> list[Result]:
    results = []
    for name, export_fault in exports.as_ready():
        for row in (row for row in rows if row.network.name == name):
            if export_fault:
                results.append(Result(row, "FAILED", reason=f"the export failed: {export_fault}"))
            else:
                results.append(try_row(row, settings, exports.are_running()))
            print(format_row(results[-1]), flush=True)
            if settings.json:  # After every row, so that a run that is cut short leaves its figures.
                save_json(settings.json, results, settings.device == "cpu")
    return results


def print_means(results: list[Result], on_cpu: bool) -> None:
    for card in sorted({result.found.peer_card or "" for result in results if result.found} - {""}):
        print(f"A ~ marks a peer's time from the {card}, since none is recorded for this card.")
    for mean in means_of(results, on_cpu):
        print(f"Geometric mean of {mean}")


def main() -> int:
    rows, settings = parse_arguments(sys.argv[1:])
    if settings.profiles:
        settings.profiles.mkdir(parents=True, exist_ok=True)
    pool = ThreadPoolExecutor(CORES)
    try:
        exports = Exports(list(dict.fromkeys(row.network.name for row in rows)), settings.zoo, pool)
        if settings.device == "cpu":  # Exports would take cores from the timings.
            wait(exports.jobs)
            print(f"The peer is ONNX Runtime, measured in turn; both have {settings.threads} threads.")
        else:
            print("The peer is PyTorch, as recorded for the card. A * marks a build that ran beside exports.")
        print(LINE.format(*HEADINGS), flush=True)
        results = print_rows(rows, settings, exports)
    finally:
        pool.shutdown(cancel_futures=True)
    outcomes = Counter(result.outcome for result in results)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    print_means(results, settings.device == "cpu")
    return 1 if outcomes["WRONG"] or outcomes["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
