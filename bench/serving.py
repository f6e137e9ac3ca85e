"""Measures what batching does for `camshaft serve`, with Triton's client on many connections."""

import argparse
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tritonclient.http as triton
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

Array = NDArray[Any]
Case = tuple[Array, Array]
"""An input, and its right output."""

NAME = "perceptron"
_MOST_SECONDS_TO_START = 300


def save_perceptron(folder: Path, width: int, layers: int) -> Path:
    """Its time goes on reading its weights, which a batch does once."""
    random = np.random.default_rng(0)
    names = ["x", *(f"hidden{k}" for k in range(1, layers)), "y"]
    nodes, weights = [], []
    for k in range(layers):
        values = random.standard_normal((width, width), np.float32) * width**-0.5
        weights.append(numpy_helper.from_array(values, f"weights{k}"))
        nodes.append(helper.make_node("MatMul", [names[k], f"weights{k}"], [f"sums{k}"]))
        nodes.append(helper.make_node("Tanh", [f"sums{k}"], [names[k + 1]]))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width]) for name in "xy")
    graph = helper.make_graph(nodes, NAME, [x], [y], weights)
    path = folder / f"{NAME}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def cases_for(model: Path, count: int, most_rows: int = 1) -> list[Case]:
    """Distinct inputs, with ONNX Runtime's answer to each alone."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    width = session.get_inputs()[0].shape[1]
    random = np.random.default_rng(1)
    inputs = [random.standard_normal((1 + k % most_rows, width), np.float32) for k in range(count)]
    return [(x, session.run(["y"], {"x": x})[0]) for x in inputs]


def triton_input(name: str, array: Array, binary: bool = True) -> Any:
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary_data=binary)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    url: str
    """Without its scheme, as Triton's client takes it."""

    def client(self) -> Any:
        return triton.InferenceServerClient(self.url)

    def interrupt(self) -> int:
        """As Ctrl-C does, which reaches the whole group. Gives the exit status."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)


@contextmanager
def serving(*command: object) -> Iterator[Server]:
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        # A job in the background ignores it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        assert process.stdout is not None
        watchdog = threading.Timer(_MOST_SECONDS_TO_START, process.terminate)
        watchdog.start()
        try:
            ready = next((line for line in process.stdout if line.startswith("serving ")), None)
            watchdog.cancel()
            if ready is None:
                raise RuntimeError(f"the server ended with status {process.wait()} before it was ready")
            yield Server(process, ready.strip().partition("http://")[2])
        finally:
            watchdog.cancel()
            Server(process, "").interrupt()


@dataclass(frozen=True)
class Outcome:
    end: float
    seconds: float
    verdict: str
    """ "right", "wrong", or the status of a refusal."""


def under_load(
    server: Server, cases: list[Case], connections: int, wait: Callable[[], object]
) -> list[Outcome]:
    """Each connection sends its own share of the cases, one after another, until `wait` returns."""
    finished = threading.Event()

    def send(own: list[Case]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        with server.client() as client:
            while not finished.is_set():
                x, expected = own[len(outcomes) % len(own)]
                start = time.monotonic()
                try:
                    y = client.infer(NAME, [triton_input("x", x)]).as_numpy("y")
                    is_right = y.shape == expected.shape and np.allclose(y, expected, rtol=0, atol=1e-4)
                    verdict = "right" if is_right else "wrong"
                except InferenceServerException as error:
                    verdict = error.status()
                outcomes.append(Outcome(time.monotonic(), time.monotonic() - start, verdict))
        return outcomes

    with ThreadPoolExecutor(connections) as pool:
        shares = pool.map(send, [cases[k::connections] for k in range(connections)])
        try:
            wait()
        finally:
            finished.set()
        return sorted((outcome for share in shares for outcome in share), key=lambda outcome: outcome.end)


def rows_and_runs(server: Server) -> tuple[int, int]:
    with server.client() as client:
        [statistics] = client.get_inference_statistics(NAME)["model_stats"]
    return statistics["inference_count"], statistics["execution_count"]


def measure(server: Server, cases: list[Case], connections: int, seconds: float) -> str:
    under_load(server, cases, connections, lambda: time.sleep(2))
    before = rows_and_runs(server)
    start = time.monotonic()
    outcomes = under_load(server, cases, connections, lambda: time.sleep(seconds))
    if faults := [outcome.verdict for outcome in outcomes if outcome.verdict != "right"]:
        raise SystemExit(f"{len(faults)} of {len(outcomes)} answers were not right: {set(faults)}")
    rows, runs = np.subtract(rows_and_runs(server), before)
    median, slow = np.percentile([1000 * outcome.seconds for outcome in outcomes], [50, 99])
    return f"{len(outcomes) / (outcomes[-1].end - start):.0f} | {median:.0f} | {slow:.0f} | {rows / runs:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `camshaft serve`.")
    parser.add_argument("--camshaft", default="build/bin/camshaft")
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--layers", type=int, default=8)
    arguments, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        model = save_perceptron(Path(folder), arguments.width, arguments.layers)
        cases = cases_for(model, 2 * arguments.connections)
        print("| `--batching` | Requests a second | Median ms | 99th percentile ms | Rows a run |")
        print("|---|---|---|---|---|")
        command = [arguments.camshaft, "serve", model, "--quiet"]
        for mode in ("off", "auto"):
            with serving(*command, "--port", free_port(), "--batching", mode, *others) as server:
                print(f"| `{mode}` | {measure(server, cases, arguments.connections, arguments.seconds)} |")


if __name__ == "__main__":
    main()
