"""camexec's five command lines on the zoo, on the GPU if there is one. Run by `make test-models`."""

import os
import subprocess
import sys
from pathlib import Path

from camexec_support import Camexec, check_the_five_commands, run_the_five_commands, save_yolo_data
from package_support import HAS_GPU
from support import ROOT

STORE = Path(os.environ.get("CAMSHAFT_MODELS", ROOT / "build/models")).resolve()


def test_the_five_commands_pass_as_typed(tmp_path, camshaft):
    networks = {
        "quantize_onnx_sim": "mobilenetv2-qdq",
        "yolov8m-seg": "yolov8m-seg",
        "maxnet": "maxnet" if HAS_GPU else "maxnet-small",
        "fasterrcnn": "fasterrcnn",
    }
    for name, network in networks.items():
        if not (STORE / network).exists():
            subprocess.run([sys.executable, ROOT / "bench/export.py", STORE, network], check=True)
        (tmp_path / f"{name}.onnx").symlink_to(STORE / network / "model.onnx")
    save_yolo_data(tmp_path)

    camexec = Camexec(tmp_path, {})
    reports = run_the_five_commands(camexec)
    check_the_five_commands(camexec, camshaft, reports)
    for report in (report for chain in reports.values() for report in chain):
        assert ("Running on the CPU" not in report.warnings) == HAS_GPU
        assert (report.times("H2D Latency")["min"] > 0) == HAS_GPU
