"""The example's page of digits, and ways to run GStreamer."""

import json
import os
import shutil
import subprocess

import pytest

from support import DIGITS, PROGRAM, ROOT

PLUGINS = PROGRAM.parents[1] / "lib/gstreamer-1.0"
needs_gstreamer = pytest.mark.skipif(
    not (PLUGINS / "libgstcamshaft.so").exists() or not shutil.which("gst-launch-1.0"),
    reason="skipped for want of GStreamer",
)

# The middle of each digit on page.png, which is 512 by 288.
PAGE = {2: (54, 74), 0: (174, 94), 4: (304, 64), 8: (434, 88), 3: (94, 214), 5: (244, 224), 7: (404, 204)}
INK_COLOR = (0, 102, 230)


def copy_examples(folder):
    """Gives the copy of examples/video, so that no engine is saved among the sources."""
    shutil.copytree(DIGITS, folder / "examples/digits")
    models = shutil.ignore_patterns("*.engine*", "yolov8n.onnx", "classifier.onnx")
    return shutil.copytree(ROOT / "examples/video", folder / "examples/video", ignore=models)


def run(words, folder, status=0, plugins=PLUGINS):
    """Keeps the element out of the user's own registry of plugins."""
    registry = os.path.join(os.environ["CAMSHAFT_CACHE"], "gstreamer-registry.bin")  # noqa: PTH118
    variables = {"GST_PLUGIN_PATH": str(plugins), "GST_REGISTRY": registry}
    done = subprocess.run(
        words, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert (done.returncode == 0) == (status == 0), done.stdout + done.stderr
    assert "CRITICAL" not in done.stderr
    return done


def launch(pipeline, folder, status=0):
    """What gst-launch-1.0 wrote on stderr."""
    return run(["gst-launch-1.0", "-q", *pipeline.split()], folder, status).stderr


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def centre_of(found):
    left, top, width, height = found["box"]
    return left + width / 2, top + height / 2


def digits_read(record):
    """The middle of each object, by what the second stage called it."""
    return {found["classifications"][0]["class"]: centre_of(found) for found in record["objects"]}


def assert_reads_the_page(record, scale=1):
    read = digits_read(record)
    assert len(record["objects"]) == len(PAGE)
    assert read.keys() == PAGE.keys()
    for digit, (x, y) in PAGE.items():
        assert read[digit] == pytest.approx((x * scale, y * scale), abs=6 * scale)
