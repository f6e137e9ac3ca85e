"""Keeps Ultralytics off the network, and the tests out of the user's settings and cache."""

import os
import shutil
import tempfile
from pathlib import Path

import matplotlib
import pytest

import camshaft.tensorrt

SETTINGS = tempfile.TemporaryDirectory()
os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_CONFIG_DIR=SETTINGS.name)
os.environ["CAMSHAFT_CACHE"] = str(Path(SETTINGS.name, "camshaft"))
camshaft.tensorrt.install()


@pytest.fixture(scope="session", autouse=True)
def font():
    """Reading a data set would download it."""
    from ultralytics.utils import USER_CONFIG_DIR

    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
