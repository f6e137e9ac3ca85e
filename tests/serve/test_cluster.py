"""Two nodes on this machine, with a core each, which lose processes while they work."""

import os
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import ray
from numpy.testing import assert_allclose
from ray import serve
from ray.cluster_utils import Cluster

import camshaft
from camshaft.serve import PackedEngine, Predictor, confine_ray
from manual import examples
from package_support import ON_STANDIN, STANDIN
from serving import cases_for, free_port, rows_and_runs, save_perceptron, serving, under_load
from support import DIGITS, PROGRAM, ROOT, assert_mentions

SMALL = {"num_cpus": 1, "object_store_memory": 200 << 20}


@pytest.fixture(scope="module")
def cluster():
    confine_ray()
    cluster = Cluster(initialize_head=True, head_node_args={**SMALL, "include_dashboard": False})
    try:
        with pytest.MonkeyPatch.context() as patch:
            # This node has the stand-in for a GPU, and no compiler for it.
            patch.setenv("CAMSHAFT_CUDA_DRIVER", str(STANDIN))
            patch.setenv("CAMSHAFT_NVRTC", "absent")
            cluster.add_node(**SMALL, num_gpus=1)
        ray.init(cluster.address, log_to_driver=False)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def replicas_on(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [child for child in raylet.children() if child.name().startswith("ray::ServeRep")]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.25)


def test_a_replica_killed_under_load_gives_no_wrong_answer_and_is_replaced(cluster, perceptron, cases):
    command = [PROGRAM, "serve", perceptron, "--address", cluster.address, "--device", "cpu"]
    with serving(*command, "--port", free_port(), "--replicas", 2, "--route", "/team/a") as server:
        [worker] = cluster.worker_nodes
        [victim] = replicas_on(worker)
        recovery = []

        def running():
            [deployment] = serve.status().applications["camshaft-perceptron"].deployments.values()
            return deployment.replica_states.get("RUNNING")

        def kill_and_wait():
            wait_until(lambda: rows_and_runs(server)[0] > 300)
            victim.kill()
            recovery.append(time.monotonic())
            wait_until(lambda: running() != 2)
            wait_until(lambda: running() == 2)
            recovery.append(time.monotonic())
            time.sleep(2)

        outcomes = under_load(server, cases, 32, kill_and_wait)
        killed, recovered = recovery
        failed = [outcome for outcome in outcomes if outcome.verdict != "right"]
        print(f"{len(failed)} of {len(outcomes)} requests failed; replaced in {recovered - killed:.1f} s")
        assert {outcome.verdict for outcome in failed} <= {"500", "503"}
        assert len(failed) <= 32
        assert {outcome.verdict for outcome in outcomes if outcome.end > recovered} == {"right"}

        # The new replica can carry the whole load.
        [successor] = replicas_on(worker)
        assert successor.pid != victim.pid
        replicas_on(cluster.head_node)[0].kill()
        wait_until(lambda: running() != 2)
        assert {outcome.verdict for outcome in under_load(server, cases, 8, lambda: time.sleep(1))} == {
            "right"
        }

        second = subprocess.run(command, capture_output=True, text=True, check=False)
        assert second.returncode == 1
        assert_mentions(second.stderr, "already serves", "--name")
        assert server.interrupt() == 0
    wait_until(lambda: ray.available_resources().get("CPU") == 2)
    assert [node["Alive"] for node in ray.nodes()] == [True, True]


def test_an_engine_for_a_gpu_is_built_once_and_goes_where_the_gpu_is(cluster, tmp_path, monkeypatch):
    for name, value in ON_STANDIN.items():
        monkeypatch.setenv(name, value)
    model = save_perceptron(tmp_path, width=8, layers=1)
    options = ["--device", "cuda", "--no-cache", "--address", cluster.address, "--port", free_port()]
    with serving(PROGRAM, "serve", model, *options) as server:
        outcomes = under_load(server, cases_for(model, 8, most_rows=3), 4, lambda: time.sleep(1))
        assert {outcome.verdict for outcome in outcomes} == {"right"}
        assert "GPU" not in ray.available_resources()


def test_a_name_need_not_be_short_or_in_ascii(cluster):
    name = "数字の分類 " * 10
    options = ["--name", name, "--device", "cpu", "--address", cluster.address, "--port", free_port()]
    with serving(PROGRAM, "serve", DIGITS / "model.onnx", *options) as server, server.client() as client:
        assert client.get_model_metadata(name)["name"] == name


def test_the_manuals_command(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    [command] = examples("An existing cluster", "sh")
    with serving(*command.split()) as server, server.client() as client:
        assert client.is_model_ready("digits")
        server.process.terminate()
        assert server.process.wait(120) == 0


def test_a_job_that_loses_a_worker_gives_every_row_once(cluster, perceptron, cases, tmp_path):
    x, y = (np.concatenate(arrays) for arrays in zip(*cases, strict=True))

    class Mortal(Predictor):
        """The first on each node dies in its third batch, so the job needs one that Ray has restarted."""

        calls = 0

        def __call__(self, batch):
            results = super().__call__(batch)
            self.calls += 1
            grave = tmp_path / ray.get_runtime_context().get_node_id()
            if self.calls == 3 and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return results

    # Blocks of several batches, so that the worker dies with part of one done.
    items = [{"id": number, "x": row} for number, row in enumerate(x)]
    rows = ray.data.from_items(items, override_num_blocks=16).map_batches(
        Mortal,
        fn_constructor_args=[PackedEngine(camshaft.build(perceptron, device="cpu"))],
        fn_constructor_kwargs={"device": "cpu", "threads": 1},
        batch_size=4,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=1,
    )
    rows = sorted(rows.take_all(), key=lambda row: row["id"])
    assert list(tmp_path.iterdir())
    assert [row["id"] for row in rows] == list(range(len(x)))
    assert_allclose([row["y"] for row in rows], y, atol=1e-4)
    print(f"{len(rows)} rows, after {len(list(tmp_path.iterdir()))} workers were killed")
