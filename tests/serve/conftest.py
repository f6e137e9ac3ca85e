"""The tests that start Ray. Run them with `make serve-test`, which cuts them off from the network."""

import os
import secrets
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from serving import cases_for, save_perceptron
from support import PROGRAM

PACKAGE = str(PROGRAM.parents[1] / "python")
sys.path.insert(0, PACKAGE)


@pytest.fixture(scope="session", autouse=True)
def private_ray():
    # Ray keeps sockets here, and pytest's own folders have too long a path for one.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(
            RAY_TMPDIR=folder, CAMSHAFT_CACHE=folder, CAMSHAFT_PYTHON=sys.executable, PYTHONPATH=PACKAGE
        )
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # Else Ray writes one in the home folder.
        os.environ.pop("RAY_ADDRESS", None)
        yield


@pytest.fixture(scope="session")
def perceptron(tmp_path_factory):
    return save_perceptron(tmp_path_factory.mktemp("models"), width=1024, layers=4)


@pytest.fixture(scope="session")
def cases(perceptron):
    return cases_for(perceptron, 128, most_rows=3)
