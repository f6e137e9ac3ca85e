"""Runs a command and reports the most memory that it held, as the system saw it.

    python bench/peak_memory.py -- camshaft run model.onnx --memory 512MiB --output results
    python bench/peak_memory.py --device cpu --limit 512 -- camshaft bench model.onnx --device cpu

On a GPU the figure is the fall in the driver's free memory, less what an empty CUDA context takes, so
nothing else may use the GPU meanwhile. On the CPU it is the process's anonymous memory, which leaves out
mapped files. Both are sampled, about every millisecond.
"""

import argparse
import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

MEBIBYTE = 1 << 20

# Gives the bytes held now, given the command's process id.
Gauge = Callable[[int], int]


def start_context(ordinal: int) -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    if (
        driver.cuInit(0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)
        or driver.cuCtxSetCurrent(context)
    ):
        raise OSError(f"cannot start a CUDA context on GPU {ordinal}")
    return driver


def device_gauge(ordinal: int) -> Gauge:
    driver = start_context(ordinal)

    def free_bytes() -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        if driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)):
            raise OSError("the driver does not say how much memory is free")
        return free.value

    script = f"import peak_memory; peak_memory.start_context({ordinal}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as idler:
        if idler.stdout is None or not idler.stdout.readline():
            raise OSError("cannot measure an empty CUDA context")
        beside_empty_context = free_bytes()
        idler.communicate(b"\n")
    return lambda _: beside_empty_context - free_bytes()


def anonymous_bytes(process: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def measure(command: Sequence[str], gauge: Gauge) -> tuple[int, int]:
    """The command's exit status, and its peak in bytes."""
    peak = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, gauge(process.pid))
            time.sleep(0.001)
    return process.returncode, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda", help="cpu, cuda (the default) or cuda:N")
    parser.add_argument("--limit", type=float, metavar="MIB", help="fail if the peak is higher")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if not re.fullmatch(r"cpu|cuda(:\d+)?", options.device):
        parser.error(f"there is no device {options.device!r}")

    on_cpu = options.device == "cpu"
    try:
        gauge = anonymous_bytes if on_cpu else device_gauge(int(options.device.partition(":")[2] or 0))
        status, peak = measure(options.command, gauge)
    except OSError as error:
        sys.exit(f"error: {error}")
    is_over = options.limit is not None and peak > options.limit * MEBIBYTE
    kind = "of anonymous memory" if on_cpu else "of device memory beyond an empty context"
    print(f"peak: {peak / MEBIBYTE:.1f} MiB {kind}{', OVER THE LIMIT' if is_over else ''}", file=sys.stderr)
    return 1 if status != 0 or is_over else 0


if __name__ == "__main__":
    sys.exit(main())
