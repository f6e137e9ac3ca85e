"""The commands of docs/serving.md, as printed. test_cluster.py has the one for a cluster."""

import subprocess
import sys

from manual import examples
from serving import serving
from support import ROOT, assert_mentions


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_first_server(monkeypatch):
    monkeypatch.chdir(ROOT)
    start, look = examples("A first server", "sh")
    [client] = examples("A first server", "python")
    with serving(*start.split()) as server:
        assert server.url == "127.0.0.1:8000"
        assert_mentions(output_of("sh", "-ec", look), '"name": "digits"', "camshaft_run_rows_count")
        assert output_of(sys.executable, "-c", client) == "(2, 10)\n"


def test_ray_data():
    [job] = examples("Ray Data", "python")
    assert "(100, 10)\n" in output_of(sys.executable, "-c", job)
