"""A server that starts its own Ray, and Triton's own client."""

import http.client
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import ip_address

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException

from serving import NAME, free_port, rows_and_runs, serving, triton_input, under_load
from support import DIGITS, PROGRAM, assert_mentions, port

LENGTH = "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def server(perceptron, tmp_path_factory):
    """The perceptron, with its output in BF16 as well."""
    model = onnx.load(perceptron)
    model.graph.node.append(helper.make_node("Cast", ["y"], ["half"], to=onnx.TensorProto.BFLOAT16))
    model.graph.output.append(port("half", ["batch", 1024], ml_dtypes.bfloat16))
    path = tmp_path_factory.mktemp("models") / perceptron.name
    onnx.save(model, path)
    options = ["--device", "cpu", "--max-request", "1MiB", "--max-delay", 50]
    with serving(PROGRAM, "serve", path, "--port", free_port(), *options) as server:
        path.unlink()
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def ask(server, method, path, headers=None):
    connection = http.client.HTTPConnection(server.url, timeout=30)
    connection.request(method, path, headers=headers or {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def assert_all_end(processes):
    _, alive = psutil.wait_procs(processes, timeout=15)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_health_and_metadata(server, client):
    assert ask(server, "GET", "/-/healthz")[0] == 200
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready(NAME)
    assert client.is_model_ready(NAME, "1")
    assert not client.is_model_ready(NAME, "2")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata(NAME)["inputs"] == [
        {"name": "x", "datatype": "FP32", "shape": [-1, 1024]}
    ]
    config = client.get_model_config(NAME, "1")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (32, [1024])
    assert client.get_model_repository_index() == [{"name": NAME, "version": "1", "state": "READY"}]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_every_encoding(client, cases, binary, compression):
    x, y = cases[2]
    result = client.infer(
        NAME,
        [triton_input("x", x, binary)],
        outputs=[triton.InferRequestedOutput("half"), triton.InferRequestedOutput("y", binary_data=binary)],
        request_id="seven",
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "seven"
    assert_allclose(result.as_numpy("y"), y, atol=1e-4)
    assert_array_equal(result.as_numpy("half"), result.as_numpy("y").astype(ml_dtypes.bfloat16), strict=True)


def test_classification(client, cases):
    x, y = cases[1]
    result = client.infer(
        NAME, [triton_input("x", x)], outputs=[triton.InferRequestedOutput("y", class_count=2)]
    )
    best = [[int(text.split(b":")[1]) for text in row] for row in result.as_numpy("y")]
    assert best == np.argsort(-y)[:, :2].tolist()
    assert result.as_numpy("half") is None


@pytest.mark.parametrize(
    ("x", "status", "facts"),
    [
        (np.zeros((1, 1024), np.int32), "400", ["INT32", "FP32"]),
        (np.zeros((1, 5), np.float32), "400", ['"x"', "1024"]),
        (np.zeros((4000, 1024), np.float32), "413", ["1048576", "--max-request"]),
    ],
)
def test_refusals_reach_the_client_and_leave_its_connection_usable(client, cases, x, status, facts):
    with pytest.raises(InferenceServerException) as refusal:
        client.infer(NAME, [triton_input("x", x)])
    assert refusal.value.status() == status
    assert_mentions(refusal.value.message(), *facts)
    assert_allclose(
        client.infer(NAME, [triton_input("x", cases[0][0])]).as_numpy("y"), cases[0][1], atol=1e-4
    )


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert ask(server, "POST", f"/v2/models/{NAME}/infer", {"Content-Length": str(1 << 40)})[0] == 413


def test_32_connections_get_right_answers_in_batches(server, cases):
    before = rows_and_runs(server)
    outcomes = under_load(server, cases, 32, lambda: time.sleep(4))
    rows, runs = np.subtract(rows_and_runs(server), before)
    print(f"{len(outcomes)} requests, {rows} rows, {runs} runs")
    assert {outcome.verdict for outcome in outcomes} == {"right"}
    assert rows >= len(outcomes) >= 2 * runs


def test_prometheus_reads_the_metrics(server, client, cases):
    def successes():
        families = text_string_to_metric_families(ask(server, "GET", "/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return [sample.value for sample in samples if sample.labels == {"model": NAME, "status": "200"}]

    [before] = successes()
    client.infer(NAME, [triton_input("x", cases[0][0])])
    assert successes() == [before + 1]


def test_nothing_listens_beyond_loopback_or_reports(server):
    main = psutil.Process(server.process.pid)
    processes = [main, *main.children(recursive=True)]
    sockets = [item for process in processes for item in process.net_connections()]
    hosts = [ip_address(item.laddr.ip) for item in sockets if item.status == psutil.CONN_LISTEN]
    assert len(hosts) > 3
    assert [host for host in hosts if not (getattr(host, "ipv4_mapped", None) or host).is_loopback] == []
    assert not [process for process in processes if "dashboard.py" in " ".join(process.cmdline())]


def test_ctrl_c_finishes_requests_and_leaves_no_process(server, cases):
    """It ends the server that the tests above share."""
    processes = psutil.Process(server.process.pid).children(recursive=True)
    x, y = cases[0]
    body, length = triton.InferenceServerClient.generate_request_body([triton_input("x", x)])
    with closing(http.client.HTTPConnection(server.url, timeout=60)) as slow, ThreadPoolExecutor(1) as pool:
        headers = {"Content-Length": len(body), LENGTH: length}
        slow.request("POST", f"/v2/models/{NAME}/infer", body[:-1], headers)
        for _ in range(3):  # It reaches the replica no later than these.
            ask(server, "GET", "/v2")
        status = pool.submit(server.interrupt)
        while ask(server, "GET", "/v2")[0] == 200:
            time.sleep(0.05)
        slow.send(body[-1:])
        response = slow.getresponse()
        result = triton.InferResult.from_response_body(
            response.read(), header_length=response.getheader(LENGTH)
        )
        assert_allclose(result.as_numpy("y"), y, atol=1e-4)
        assert status.result() == 0
    assert_all_end(processes)


def test_sigterm_during_the_start_leaves_no_process():
    command = [PROGRAM, "serve", DIGITS / "model.onnx", "--device", "cpu", "--port", str(free_port())]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as main:
        while not any(child.name().startswith("ray::Serve") for child in main.children(recursive=True)):
            assert main.poll() is None
            time.sleep(0.25)
        processes = main.children(recursive=True)
        main.terminate()
        assert_mentions(main.communicate(timeout=120)[1], "interrupted before the model was served")
        assert main.returncode == 1
    assert_all_end(processes)
