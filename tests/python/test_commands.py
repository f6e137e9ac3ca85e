"""Each command, as a user types it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from support import DIGITS, PROGRAM, ROOT, assert_mentions, port, random_array

MODEL = DIGITS / "model.onnx"
COMMANDS = ["build", "run", "bench", "check", "inspect", "sanitize"]


def digits_by_onnxruntime(pictures):
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    return session.run(None, {"picture": pictures})[0]


def top_classes(stdout):
    return re.findall(r"^  class (\d+) +(\S+) *(.*)$", stdout, re.MULTILINE)


class TestUsage:
    def test_version(self, camshaft):
        assert re.fullmatch(r"camshaft \d+\.\d+\.\d+\n", camshaft("--version").stdout)

    def test_help_lists_the_commands(self, camshaft):
        assert_mentions(camshaft("--help").stdout, *COMMANDS, "Examples:")
        assert_mentions(camshaft(status=2).stderr, *COMMANDS)

    @pytest.mark.parametrize("command", COMMANDS)
    def test_help_has_examples_and_the_manual_has_every_option(self, camshaft, command):
        text = camshaft(command, "--help").stdout
        assert f"  camshaft {command} " in text
        assert_mentions((ROOT / "docs/cli.md").read_text(), *set(re.findall(r"--[a-z-]+", text)))

    @pytest.mark.parametrize(
        ("arguments", "facts"),
        [
            (["compile", MODEL], ['"compile" is not a command']),
            (["build", MODEL], ["--output"]),
            (["bench"], ["MODEL"]),
            (["bench", MODEL, "--fast"], ["--fast"]),
            (["bench", MODEL, "--precision", "int7"], ["int7", "fp16"]),
            (["bench", MODEL, "--device", "gpu"], ["gpu", "cuda:N"]),
            (["bench", MODEL, "--kernels", "newest"], ["newest", "wgmma"]),
            (["bench", MODEL, "--threads", "-1"], ["--threads"]),
            (["bench", MODEL, "--shape", "picture=1x1x8xq"], ["--shape", "1x1x8xq"]),
            (["bench", MODEL, "--shape", "picture:1x1x8x8"], ["NAME=1x3x224x224"]),
            (["bench", MODEL, "--resize", "fit"], ["fit", "letterbox"]),
            (["bench", MODEL, "--mean", "1,2"], ["one number or three"]),
            (["bench", MODEL, "--std", "0"], ["divide by 0"]),
            (["bench", MODEL, "--scale", "1/0"], ["not a number"]),
            (["bench", MODEL, "--quiet", "--verbose"], ["--quiet", "--verbose"]),
            (["check", MODEL, "--data", ".", "--input", "x.npy"], ["--data", "--input"]),
        ],
    )
    def test_wrong_usage(self, camshaft, arguments, facts):
        assert_mentions(camshaft.error(*arguments, status=2), *facts, "--help")

    def test_results_that_cannot_be_printed_are_a_failure(self, digits_engine):
        with Path("/dev/full").open("w") as full:
            done = subprocess.run([PROGRAM, "inspect", digits_engine], stdout=full, stderr=subprocess.PIPE)
        assert done.returncode == 1


class TestRun:
    def test_one_engine_runs_any_batch(self, camshaft, digits_engine):
        for batch in (1, 5):
            pictures = random_array((batch, 1, 8, 8)) / 100
            (got,) = camshaft.run(digits_engine, "--input", camshaft.save("x.npy", pictures))
            np.testing.assert_allclose(got, digits_by_onnxruntime(pictures), rtol=1e-3, atol=1e-6)

    def test_an_onnx_file_runs_directly(self, camshaft):
        pictures = random_array((3, 1, 8, 8)) / 100
        (got,) = camshaft.run(MODEL, "--input", camshaft.save("x.npy", pictures))
        np.testing.assert_allclose(got, digits_by_onnxruntime(pictures), rtol=1e-3, atol=1e-6)

    def test_models_are_told_apart_by_content(self, camshaft, digits_engine):
        (camshaft.folder / "engine.onnx").write_bytes(digits_engine.read_bytes())
        (camshaft.folder / "onnx.engine").write_bytes(MODEL.read_bytes())
        assert "load_seconds" in camshaft.json("bench", "engine.onnx", "--seconds", 0)
        assert "build_seconds" in camshaft.json("bench", "onnx.engine", "--seconds", 0)

    def test_without_inputs_it_uses_the_same_random_data_and_warns(self, camshaft):
        model = camshaft.identity([1000])
        assert_mentions(camshaft("run", model, "-o", "out", "--quiet").stderr, "warning", "random", '"x"')
        (again,) = camshaft.run(model)
        np.testing.assert_array_equal(again, np.load(camshaft.folder / "out/output_0.npy"))
        assert 0 <= again.min() < 0.05
        assert 0.95 < again.max() < 1

    def test_outputs_are_numbered_in_graph_order(self, camshaft):
        names = ["z", *"abcdefghij"]
        nodes = [helper.make_node("Mul", ["x", f"k{name}"], [name]) for name in names]
        factors = {f"k{name}": np.float32(k) for k, name in enumerate(names)}
        model = camshaft.model(nodes, [port("x", [1])], [port(name, [1]) for name in names], factors)
        outputs = camshaft.run(model, "--input", camshaft.save("x.npy", np.ones(1, np.float32)))
        assert [output.item() for output in outputs] == list(range(11))

    def test_the_summary_gives_the_range_and_counts_nan(self, camshaft):
        values = np.arange(12, dtype=np.float32).reshape(1, 3, 4)
        values[0, 0, 0] = np.nan
        done = camshaft(
            "run", camshaft.identity([1, 3, 4]), "-i", camshaft.save("x.npy", values), "-o", "out"
        )
        assert done.stdout == 'out/output_0.npy  "y0"  f32[1,3,4]  min 1, mean 6, max 11, 1 NaN\n'

    def test_the_output_must_be_a_folder(self, camshaft, digits_engine):
        (camshaft.folder / "taken").write_text("mine")
        assert "need a folder" in camshaft.error("run", digits_engine, "--output", "taken")
        assert (camshaft.folder / "taken").read_text() == "mine"


class TestLabels:
    NAMES = ("tabby, cat", "café", "sea lion")

    def run(self, camshaft, content, status=0):
        (camshaft.folder / "labels.txt").write_bytes(content)
        scores = camshaft.save("x.npy", np.float32([[0.25, 0.5, 0.125]]))
        return camshaft(
            "run",
            camshaft.identity([1, 3]),
            "-i",
            scores,
            "--labels",
            "labels.txt",
            "-o",
            "out",
            status=status,
        )

    @pytest.mark.parametrize(
        ("separator", "ending", "encoding"),
        [
            ("\n", "\n", "utf-8"),
            ("\n", "", "utf-8"),
            ("\r\n", "\r\n\r\n", "utf-8-sig"),
            ("\r", "\r", "utf-8"),
            (" \n\n", "\n", "utf-8"),
            ("\r\n", "\r\n", "utf-16"),
            ("\r\n", "\r\n", "cp1252"),
            (";", ";\n", "utf-8"),
        ],
    )
    def test_files_as_people_save_them(self, camshaft, separator, ending, encoding):
        done = self.run(camshaft, (separator.join(self.NAMES) + ending).encode(encoding))
        assert top_classes(done.stdout) == [
            ("1", "0.5000", "café"),
            ("0", "0.2500", "tabby, cat"),
            ("2", "0.1250", "sea lion"),
        ]

    def test_the_wrong_number_of_names_is_not_used(self, camshaft):
        done = self.run(camshaft, b"background\ncat\ndog\nseal\n")
        assert [name for *_, name in top_classes(done.stdout)] == ["", "", ""]
        assert_mentions(done.stderr, "warning", "4 names")

    @pytest.mark.parametrize(("content", "fact"), [(b"\n", "no class names"), (b"\0\1\2", "not text")])
    def test_other_files_are_refused(self, camshaft, content, fact):
        assert fact in self.run(camshaft, content, status=1).stderr


class TestBench:
    def test_json(self, camshaft, digits_engine):
        report = camshaft.json("bench", digits_engine, "--seconds", 0.01)
        assert 0 < report["least_ms"] <= report["median_ms"] <= report["most_ms"]
        assert re.fullmatch(r"cpu|cuda:\d+", report["device"])
        assert report["device_name"]
        assert report["precision"] == "fp32"
        assert report["load_seconds"] > 0
        assert report["inputs"] == {"picture": [1, 1, 8, 8]}

    @pytest.mark.parametrize(
        ("shape", "batch"), [("picture=6x1x8x8", 6), ("6x1x8x8", 6), ("picture=1..4..9x1x8x8", 4)]
    )
    def test_it_times_the_usual_shape(self, camshaft, shape, batch):
        assert (
            camshaft.json("bench", MODEL, "--shape", shape, "--seconds", 0)["inputs"]["picture"][0] == batch
        )

    def test_random_inputs_take_open_sizes_from_given_ones(self, camshaft):
        camshaft("build", camshaft.identity(["n", 2], names=["a", "b"]), "-o", "e")
        report = camshaft.json(
            "bench", "e", "--input", camshaft.save("a.npy", random_array((7, 2))), "--seconds", 0
        )
        assert report["inputs"] == {"a": [7, 2], "b": [7, 2]}

    def test_the_profile_lists_every_step_slowest_first(self, camshaft, digits_engine):
        text = camshaft("bench", digits_engine, "--profile", "--seconds", 0).stdout
        rows = re.findall(r"^([\d.]+) ms +[\d.]+% +(\d+) ", text, re.MULTILINE)
        times = [float(time) for time, _ in rows]
        assert times == sorted(times, reverse=True)
        assert sorted(int(step) for _, step in rows) == list(
            range(len(camshaft.json("inspect", digits_engine)["steps"]))
        )

    def test_the_cpu_says_that_it_runs_fp32(self, camshaft):
        done = camshaft("bench", MODEL, "--device", "cpu", "--precision", "fp16", "--seconds", 0)
        assert "fp32" in done.stdout
        assert "fp32" in done.stderr.lower()


class TestCheck:
    def check(self, camshaft, given, expected, *options, status):
        camshaft.save("data/input_0.pb", given)
        camshaft.save("data/output_0.pb", expected)
        model = camshaft.identity(given.shape, given.dtype)
        report = camshaft.json("check", model, "--data", "data", *options, status=status)
        assert report["passed"] == (status == 0)
        return report["outputs"][0]

    def test_against_the_reference(self, camshaft, digits_engine):
        assert "passed: 1 of 1" in camshaft("check", digits_engine).stdout
        (output,) = camshaft.json("check", MODEL, "--input", DIGITS / "digit.png")["outputs"]
        assert (output["name"], output["against"], output["tolerance"]) == (
            "probabilities",
            "reference",
            1e-4,
        )

    def test_the_figures_are_the_relative_norm_and_the_largest_difference(self, camshaft):
        output = self.check(camshaft, np.float32([3, 4.5]), np.float32([3, 4]), status=1)
        assert output["error"] == pytest.approx(0.1)
        assert output["largest_difference"] == 0.5

    @pytest.mark.parametrize(
        ("dtype", "off", "options", "status"),
        [
            (np.float32, 5e-5, [], 0),
            (np.float32, 2e-4, [], 1),
            (np.float32, 2e-4, ["--tolerance", "3e-4"], 0),
            (np.float16, 4e-3, [], 0),
            (np.float16, 7e-3, [], 1),
        ],
    )
    def test_bounds(self, camshaft, dtype, off, options, status):
        self.check(camshaft, np.full(4, 1 + off, dtype), np.ones(4, dtype), *options, status=status)

    def test_integers_are_exact(self, camshaft):
        output = self.check(
            camshaft, np.int64([2**62, 1]), np.int64([2**62 + 1, 1]), "--tolerance", 1, status=1
        )
        assert output["fault"] == "1 of 2 integers differ"

    @pytest.mark.parametrize(
        ("got", "expected", "status"),
        [
            (np.nan, np.nan, 0),
            (np.inf, np.inf, 0),
            (np.nan, 1, 1),
            (1, np.nan, 1),
            (np.inf, -np.inf, 1),
            (0, 0, 0),
            (1, 0, 1),
        ],
    )
    def test_special_values(self, camshaft, got, expected, status):
        self.check(camshaft, np.float32([got, 0]), np.float32([expected, 0]), status=status)

    @pytest.mark.parametrize(
        ("expected", "text"), [(np.ones((1, 2), np.float32), "f32[1,2]"), (np.ones(2), "f64[2]")]
    )
    def test_shapes_and_types_must_agree(self, camshaft, expected, text):
        assert (
            self.check(camshaft, np.ones(2, np.float32), expected, status=1)["fault"]
            == f"got f32[2], expected {text}"
        )

    def test_every_data_set_is_judged(self, camshaft, digits_engine):
        for number, batch in enumerate((1, 4, 2)):
            pictures = random_array((batch, 1, 8, 8), seed=number) / 100
            camshaft.save(f"case/test_data_set_{number}/input_0.pb", pictures)
            camshaft.save(
                f"case/test_data_set_{number}/output_0.npy", digits_by_onnxruntime(pictures) + (number == 1)
            )
        report = camshaft.json(
            "check", digits_engine, "--data", "case", "--data", "case/test_data_set_0", status=1
        )
        assert [output["passed"] for output in report["outputs"]] == [True, False, True, True]
        assert "FAILED: 2 of 3" in camshaft("check", digits_engine, "--data", "case", status=1).stdout

    def test_a_folder_without_the_data_cannot_pass(self, camshaft, digits_engine):
        assert "no such folder" in camshaft.error("check", digits_engine, "--data", "absent")
        assert "no output_0.pb" in camshaft.error("check", digits_engine, "--data", ".")
        camshaft.save("output_0.pb", np.ones(1))
        assert "0 inputs and 1 output" in camshaft.error("check", digits_engine, "--data", ".")


class TestInspect:
    def test_json(self, camshaft, digits_engine):
        report = camshaft.json("inspect", digits_engine)
        assert report["inputs"] == [
            {"name": "picture", "dtype": "f32", "shape": ["batch", 1, 8, 8], "usual_shape": [1, 1, 8, 8]}
            | {"sequence": False, "optional": False, "measured": False}
        ]
        assert [output["name"] for output in report["outputs"]] == ["probabilities"]
        assert report["weight_bytes"] >= 4 * (16 * 9 + 32 * 16 * 9 + 512 * 10)
        assert report["activation_bytes"] >= 4 * 32 * 8 * 8
        assert all(
            step["tactic"] and step["precision"] == "fp32" and step["ms"] >= 0 for step in report["steps"]
        )
        computing = {node.name for node in onnx.load(MODEL).graph.node if node.op_type != "Flatten"}
        assert computing <= {node for step in report["steps"] for node in step["nodes"]}

    def test_text_says_what_json_says(self, camshaft, digits_engine):
        text = camshaft("inspect", digits_engine).stdout
        assert_mentions(text, "picture", "f32[batch,1,8,8]", "probabilities", "activations", "time")
        for step in camshaft.json("inspect", digits_engine)["steps"]:
            reasons = [f"{other['tactic']}: {other['reason']}" for other in step["passed_over"]]
            assert_mentions(text, step["tactic"], *step["nodes"], *reasons)

    def test_a_plan_for_an_absent_gpu_is_listed_without_times(self, camshaft, monkeypatch):
        for nvrtc in ROOT.glob(".venv/nvrtc13/**/libnvrtc.so.13"):
            monkeypatch.setenv("CAMSHAFT_NVRTC", str(nvrtc))
        report = camshaft.json(
            "inspect", MODEL, "--architecture", "sm_87", "--precision", "fp16", "--shape", "8x1x8x8"
        )
        assert (report["device"], report["precision"]) == ("sm_87", "fp16")
        assert {step["ms"] for step in report["steps"]} == {None}
        assert any(step["passed_over"] for step in report["steps"])

    def test_names_cannot_drive_the_terminal(self, camshaft):
        name = "é\x1b[2J\n\u009b@@"
        node = helper.make_node("Relu", [name], [name + "out"], name)
        model = camshaft.model([node], [port(name, [name])], [port(name + "out", [name])])
        model.write_bytes(model.read_bytes().replace(b"@@", b"\xff\xc3"))
        for arguments in (
            ["inspect"],
            ["bench", "--profile", "--seconds", 0],
            ["check"],
            ["run", "-o", "out"],
        ):
            done = camshaft(*arguments, model)
            assert "é\\x1b[2J" in done.stdout
            assert not re.search("[\x1b\u009b]", done.stdout + done.stderr)
        assert camshaft.json("inspect", model)["inputs"][0]["name"] == name.replace("@", "\ufffd")


class TestDemo:
    def demo(self, tmp_path, **variables):
        (tmp_path / "bin").symlink_to(PROGRAM.parent)
        command = [ROOT / "scripts/demo.sh", tmp_path]
        environment = {**os.environ, "MODEL": "", "INPUT": "", **variables}
        return subprocess.run(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def test_it_reads_the_seven(self, tmp_path):
        text = self.demo(tmp_path)
        digit, probability, name = top_classes(text)[0]
        assert (digit, name) == ("7", "seven")
        assert float(probability) > 0.9
        assert re.search(r"^median +[\d.]+ ms", text, re.MULTILINE)

    def test_it_takes_the_users_model(self, camshaft, tmp_path):
        model = camshaft.identity([2, 3, 5]).rename(tmp_path / "it's my model.onnx")
        assert_mentions(self.demo(tmp_path, MODEL=str(model)), "f32[2,3,5]", "median")
