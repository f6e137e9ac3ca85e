"""Runs a case through the camshaft program and says what, if anything, is wrong."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import onnx

from .case import Case
from .network import SAFETY, TRIALS

DIGITS = Path(__file__).parents[3] / "examples/digits/model.onnx"
HANG_SECONDS = 600


@dataclass(frozen=True)
class Judge:
    program: Path
    device: str  # "cpu", "cuda", or "standin" for GPU plans that run on the host.
    precision: str = "fp32"

    def fault(self, case: Case, folder: Path, seed: int) -> str:
        """Empty if all is well. The case is left in `folder`."""
        case.save(folder)
        trial = seed % TRIALS
        inputs = [f"--input=test_data_set_{trial}/input_{k}.npy" for k in range(len(case.inputs))]
        # The first engine keeps its sizes open and meets ONNX Runtime's answers in every trial. The second is
        # built for the sizes of one trial and meets the reference.
        return self.check(case, folder, "--data=.") or self.check(case, folder, *inputs)

    def has_device(self) -> bool:
        command = [str(self.program), "inspect", str(DIGITS), "--device=cuda", "--quiet"]
        return self.device != "cuda" or subprocess.run(command, capture_output=True).returncode == 0

    def check(self, case: Case, folder: Path, *options: str) -> str:
        device = "cpu" if self.device == "cpu" else "cuda"
        words = ["check", "model.onnx", *options, f"--device={device}", f"--precision={self.precision}"]
        command = [str(self.program), *words, "--threads=1", "--quiet", "--json", "--no-diagnosis"]
        asked = f"camshaft {' '.join(words)}"
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=self.environment(),
                capture_output=True,
                text=True,
                timeout=HANG_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"{asked}\nhangs"
        # A tactic that loses for being wrong leaves only a warning.
        if done.stderr or not done.stdout:
            return f"{asked}\nended with status {done.returncode}\n{done.stderr}"

        bounds = {value.name: SAFETY * value.stray for value in case.outputs}
        for output in json.loads(done.stdout)["outputs"]:
            name, difference = output["name"], output["largest_difference"]
            # The program's own bound is on the norm of the error. Ours is on each element.
            if not output["passed"] and not output["fault"].startswith("the error is above"):
                return f"{asked}\n{name} against {output['against']}: {output['fault']}"
            if difference > bounds[name]:
                return (
                    f"{asked}\n{name} is {difference:.2g} from {output['against']}, over {bounds[name]:.2g}"
                )
        return ""

    def environment(self) -> dict[str, str]:
        if self.device != "standin":
            return dict(os.environ)
        standin = str(self.program.parents[1] / "lib/libcamshaft_standin.so")
        # Times mean nothing on the host, so the estimates choose.
        return {
            **os.environ,
            "CAMSHAFT_CUDA_DRIVER": standin,
            "CAMSHAFT_NVRTC": standin,
            "CAMSHAFT_CANDIDATES": "0",
        }

    def report(self, case: Case, folder: Path, seed: int) -> str:
        """Empty if the case passes. Else it is saved in `folder`, both whole and shrunk."""
        if not self.fault(case, folder / "whole", seed):
            return ""
        onnx.checker.check_model(case.model(), full_check=True)
        least = case.shrunk(lambda smaller: self.fault(smaller, folder / "shrunk", seed))
        fault = self.fault(least, folder / "shrunk", seed)
        title = f"seed {seed} fails on {self.device} in {self.precision}; see {folder}"
        return f"{title}\n{fault}\n{onnx.printer.to_text(without_weights(least.model()).graph)}"


def without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Large constants become inputs, to keep the listing short."""
    for tensor in [tensor for tensor in model.graph.initializer if len(tensor.raw_data) > 64]:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
        model.graph.initializer.remove(tensor)
    return model
