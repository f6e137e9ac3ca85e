"""The element camshaftinfer, under gst-launch-1.0 and in an application."""

import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from gstreamer_support import (
    INK_COLOR,
    PAGE,
    PLUGINS,
    assert_reads_the_page,
    copy_examples,
    launch,
    needs_gstreamer,
    records,
    run,
)
from support import PROGRAM, ROOT, Camshaft, assert_mentions
from video_support import rows_of, tensor_of

pytestmark = needs_gstreamer

INK = "camshaftinfer config-file-path=ink.txt"
DIGITS = "camshaftinfer config-file-path=digits.yml"
RESULTS = "results-file=results.jsonl"


def page(form="RGB", frames=1):
    return (
        f"filesrc location=page.png ! pngdec ! imagefreeze num-buffers={frames} ! videoconvert "
        f"! video/x-raw,framerate=10/1,format={form}"
    )


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return copy_examples(tmp_path_factory.mktemp("element"))


def results_of(pipeline, folder):
    launch(f"{pipeline} {RESULTS} ! fakesink", folder)
    return records((folder / "results.jsonl").read_text())


@pytest.fixture(scope="module")
def probe(examples):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "gstreamer-video-1.0"], text=True)
    subprocess.run(
        ["cc", ROOT / "tests/python/probe_regions.c", *flags.split(), "-o", examples / "probe"], check=True
    )
    return lambda pipeline: run(
        [examples / "probe", f"{pipeline} ! identity name=after ! fakesink"], examples
    ).stdout.splitlines()


def test_a_chain_finds_and_draws_what_the_command_does(examples):
    done = Camshaft(examples)("detect", "-c", "ink.txt", "-c", "digits.yml", "page.png", "--annotate", "out")
    launch(
        f"{page(frames=2)} ! {INK} ! queue ! {DIGITS} name=last draw=true {RESULTS} "
        "! filesink location=drawn",
        examples,
    )
    found = records((examples / "results.jsonl").read_text())
    assert [(record["source"], record["frame"], record["time"]) for record in found] == [
        ("last", 0, 0),
        ("last", 1, 0.1),
    ]
    # The second frame shares its memory with the first, so drawing must have made a copy.
    assert found[0]["objects"] == found[1]["objects"] == records(done.stdout)[0]["objects"]
    assert (examples / "drawn").read_bytes() == 2 * Image.open(examples / "out/page.png").tobytes()


@pytest.mark.parametrize(
    "form",
    ["NV12", "I420,colorimetry=bt709", "YV12,colorimetry=1:4:0:0", "BGR", "RGBx", "BGRA", "GRAY8"],
)
def test_each_format_is_read_and_drawn_on(examples, form):
    """The odd size pads the rows."""
    launch(
        f"{page()} ! videoscale ! videoconvert ! video/x-raw,width=1021,height=575,format={form} ! {INK} "
        f"! {DIGITS} draw=true {RESULTS} ! videoconvert ! video/x-raw,format=RGBA ! filesink location=drawn",
        examples,
    )
    (record,) = records((examples / "results.jsonl").read_text())
    assert_reads_the_page(record, 2)
    drawn = np.fromfile(examples / "drawn", np.uint8).reshape(575, 1021, 4)[..., :3]
    color = [np.dot(INK_COLOR, (0.299, 0.587, 0.114))] * 3 if form == "GRAY8" else INK_COLOR
    for left, top in rows_of(record)[:, :2].round().astype(int):
        assert drawn[top - 34, left + 43].tolist() == pytest.approx(
            color, abs=5
        )  # In the blank of "ink 1.00".


def test_without_draw_the_pixels_pass_unchanged(examples):
    launch(f"{page()} ! {INK} ! filesink location=passed", examples)
    assert (examples / "passed").read_bytes() == Image.open(examples / "page.png").convert("RGB").tobytes()


def test_an_application_gets_regions_with_params(examples, probe):
    *lines, properties = probe(
        f"{page()} ! {INK} name=infer unique-id=9 ! {DIGITS} infer-on-gie-id=9 {RESULTS}"
    )
    assert properties == "batch-size=4 unique-id=9"
    (record,) = records((examples / "results.jsonl").read_text())
    assert len(lines) == len(PAGE)
    for number, (line, found) in enumerate(zip(lines, record["objects"], strict=True), 1):
        region, detection, classification = line.split("|")
        assert region.split()[:3] == ["ink", str(number), "-1"]
        assert list(map(int, region.split()[3:])) == pytest.approx(found["box"], abs=1)
        assert detection.startswith(
            "detection, stage=(int)9, class=(int)0, label=(string)ink, confidence=(double)1,"
        )
        digit = found["classifications"][0]["class"]
        assert classification.startswith(
            f"classification, stage=(int)2, attribute=(int)0, class=(int){digit},"
        )


def test_another_maker_s_regions_are_classified(probe):
    face, outside, _ = probe(
        f"{page()} ! identity name=before ! {DIGITS} name=infer infer-on-gie-id=-1 draw=true"
    )
    assert re.match(r"face 0 0 380 180 48 48\|classification, .*label=\(string\)seven", face)
    assert outside == "outside 0 0 9000 0 48 48"


def test_a_detector_inside_regions_names_their_parent(examples, probe):
    inside = f"{INK} name=infer process-mode=secondary unique-id=3"
    whole_frame = f"{DIGITS} process-mode=primary"
    (record,) = results_of(f"{page()} ! {whole_frame} ! {inside} ! {DIGITS} infer-on-gie-id=3", examples)
    assert [found["parent"] for found in record["objects"]] == [None] + [0] * len(PAGE)


def test_a_scaler_between_elements_moves_the_boxes(examples):
    (record,) = results_of(
        f"{page()} ! {INK} ! videoscale ! video/x-raw,width=1024,height=576 ! {DIGITS}", examples
    )
    assert_reads_the_page(record, 2)


def test_a_converter_between_elements_loses_nothing(examples):
    """It passes regions on without their params."""
    first = f"{page()} ! {INK} unique-id=7 ! {DIGITS} infer-on-gie-id=7 output-tensor-meta=true"
    last = f"{DIGITS} unique-id=8 infer-on-gie-id=7"
    (direct,) = results_of(f"{first} ! {last}", examples)
    (converted,) = results_of(f"{first} ! videoconvert ! video/x-raw,format=BGRx ! {last}", examples)
    assert [len(found["classifications"]) for found in direct["objects"]] == [2] * len(PAGE)
    assert converted == direct


def test_properties_override_the_config(examples):
    found = results_of(f"{page(frames=4)} ! {INK} interval=2 ! {DIGITS} infer-on-class-ids=3:4", examples)
    assert [(record["skipped"], len(record["objects"])) for record in found] == [
        (False, 7),
        (True, 0),
        (True, 0),
        (False, 7),
    ]
    assert not any(each["classifications"] for each in found[0]["objects"])
    assert results_of(f"{page()} ! {INK} filter-out-class-ids=0", examples)[0]["objects"] == []


def test_raw_tensors_travel_with_the_buffer(examples):
    tensors = "output-tensor-meta=true"
    (record,) = results_of(
        f"{page()} ! {INK} {tensors} ! {DIGITS} {tensors} ! {DIGITS} infer-on-class-ids=5", examples
    )
    rows = tensor_of(record)
    assert {tuple(row[:4] * 2) for row in rows if row[4]} == {tuple(row[:4]) for row in rows_of(record)}
    for found in record["objects"]:
        assert tensor_of(found).max() == found["classifications"][0]["confidence"]


def test_each_start_says_what_it_does_about_the_engine(examples):
    pipeline = f"{page()} ! {INK} name=finder model-engine-file=other.engine"
    assert_mentions(
        launch(f"{pipeline} ! fakesink", examples),
        "finder: building",
        "other.engine",
        '"picture"',
        '"output"',
    )
    assert_mentions(launch(f"{pipeline} ! fakesink", examples), "finder: reusing")
    assert_mentions(
        launch(f"{pipeline} batch-size=2 ! fakesink", examples), "rebuilding", "batch size 4, not 2"
    )
    assert "finder" not in launch(f"{pipeline} silent=true ! fakesink", examples)


@pytest.mark.parametrize(
    ("element", "facts"),
    [
        ("camshaftinfer", ["config-file-path"]),
        ("camshaftinfer config-file-path=absent.txt", ["absent.txt"]),
        ("camshaftinfer config-file-path=wrong.txt", ["wrong.txt", "line 3", "batch-size"]),
        (f"{INK} infer-on-class-ids=cat", ["class-ids", "cat"]),
        (f"{INK} device=tpu", ["tpu"]),
        (f"{INK} results-file=ink.txt", ["ink.txt", "overwrite"]),
        (f"{INK} results-file=absent/results", ["absent/results", "No such file"]),
        (f"{INK} results-file=/dev/full", ["/dev/full", "No space"]),
    ],
)
def test_a_fault_stops_the_pipeline_and_says_why(examples, element, facts):
    (examples / "wrong.txt").write_text("[property]\nonnx-file=ink.onnx\nbatch-size=many\n")
    assert_mentions(launch(f"{page()} ! {element} ! fakesink", examples, status=1), "ERROR", *facts)


def test_the_manual_s_commands_run_as_printed(tmp_path):
    copy_examples(tmp_path)
    (tmp_path / "build").symlink_to(PROGRAM.parents[1])
    manual = (ROOT / "docs/gstreamer.md").read_text()
    blocks = [block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "ink.txt" in block]
    run(["bash", "-ec", "".join(blocks)], tmp_path, plugins="")
    for name, count in (("detected.jsonl", 11), ("results.jsonl", 10)):
        found = records((tmp_path / name).read_text())
        assert len(found) == count
        assert_reads_the_page(found[-1])


def test_the_installed_copies_find_each_other(examples, tmp_path):
    subprocess.run(
        ["cmake", "--install", PLUGINS.parents[1], "--prefix", tmp_path], check=True, capture_output=True
    )
    (plugin,) = tmp_path.glob("**/gstreamer-1.0/libgstcamshaft.so")
    pipeline = f"{page()} ! {INK} ! videoconvert ! jpegenc ! avimux ! filesink location=page.avi"
    run(["gst-launch-1.0", *pipeline.split()], examples, plugins=plugin.parent)
    done = run(
        [tmp_path / "bin/camshaft", "detect", "-c", "ink.txt", "-c", "digits.yml", "page.avi"], examples
    )
    assert_reads_the_page(*records(done.stdout))
