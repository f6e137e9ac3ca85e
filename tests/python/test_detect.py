"""camshaft detect, on pictures and on videos."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw

import camshaft.backend as backend
from gstreamer_support import (
    INK_COLOR,
    assert_reads_the_page,
    centre_of,
    copy_examples,
    launch,
    needs_gstreamer,
    records,
)
from support import PROGRAM, Camshaft, assert_mentions
from video_support import rows_of


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return copy_examples(tmp_path_factory.mktemp("detect"))


@pytest.fixture
def both(examples):
    return ["detect", "--config", examples / "ink.txt", "--config", examples / "digits.yml"]


@pytest.fixture
def ink(examples):
    return ["detect", "--config", examples / "ink.txt"]


@pytest.fixture
def page(examples, tmp_path):
    return shutil.copy(examples / "page.png", tmp_path)


def changed(examples, name, old, new):
    path = examples / f"changed-{name}"
    path.write_text((examples / name).read_text().replace(old, new))
    return path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def square_at(step):
    return 40 + 24 * step, 200 - 12 * step


def write_video(folder, name, frames, encoding="vp8enc deadline=1 target-bitrate=4000000 ! webmmux"):
    """A square that moves, so that each frame's box tells which frame it is."""
    for step in range(frames):
        picture = Image.new("RGB", (512, 288), "white")
        x, y = square_at(step)
        ImageDraw.Draw(picture).rectangle((x - 16, y - 16, x + 15, y + 15), "black")
        picture.save(folder / f"{name}.{step}.png")
    launch(
        f"multifilesrc location={name}.%d.png caps=image/png,framerate=10/1 ! pngdec ! videoconvert "
        f"! {encoding} ! filesink location={name}",
        folder,
    )


class TestPictures:
    def test_a_detector_and_a_classifier_read_the_page(self, camshaft, both, page):
        done = camshaft(*both, "page.png")
        (record,) = records(done.stdout)
        assert_reads_the_page(record)
        facts = {
            "source": "page.png",
            "frame": 0,
            "time": None,
            "width": 512,
            "height": 288,
            "skipped": False,
        }
        assert facts.items() <= record.items()
        assert {(found["stage"], found["label"]) for found in record["objects"]} == {(1, "ink")}
        assert_mentions(done.stderr, "1 frame in", "frames a second", '"picture"')

    def test_more_pictures_than_a_batch_keep_their_order_and_sizes(self, camshaft, both, page):
        scales = [1, 2, 1, 3, 2, 1]
        names = [f"{k}.jpg" for k in range(len(scales))]
        for name, scale in zip(names, scales, strict=True):
            Image.open(page).resize((512 * scale, 288 * scale)).save(camshaft.folder / name, quality=95)
        found = records(camshaft(*both, *names).stdout)
        assert [record["source"] for record in found] == names
        for record, scale in zip(found, scales, strict=True):
            assert_reads_the_page(record, scale)

    def test_the_copy_differs_only_by_boxes_and_captions(self, camshaft, both, page):
        (record,) = records(camshaft(*both, page, "--annotate", "out").stdout)
        before = np.array(Image.open(page).convert("RGB"))
        after = np.array(Image.open(camshaft.folder / "out/page.png"))
        for found, (left, top, right, bottom) in zip(
            record["objects"], rows_of(record)[:, :4].astype(int), strict=True
        ):
            for edge in (after[top, left:right], after[bottom - 1, left:right], after[top:bottom, right - 1]):
                assert (edge == INK_COLOR).all()
            for line, label in ((top - 22, "ink"), (top - 11, found["classifications"][0]["label"])):
                caption = np.s_[line : line + 11, left : left + 6 * len(f"{label} 1.00") + 1]
                assert {tuple(pixel) for pixel in after[caption].reshape(-1, 3)} == {
                    INK_COLOR,
                    (255, 255, 255),
                }
                after[caption] = before[caption]
            inside = np.s_[top + 2 : bottom - 2, left + 2 : right - 2]
            assert (after[inside] == before[inside]).all()
            after[top:bottom, left:right] = before[top:bottom, left:right]
        assert (after == before).all()

    def test_copies_of_one_name_are_numbered(self, camshaft, ink, page):
        Image.open(page).save(camshaft.folder / "page.jpg")
        camshaft(*ink, "page.png", "page.jpg", "--annotate", "out")
        assert names_in(camshaft.folder / "out") == ["page-2.png", "page.png"]

    def test_no_source_is_overwritten(self, camshaft, ink, page):
        assert_mentions(camshaft.error(*ink, "page.png", "--annotate", "."), "overwrite", "page.png")

    def test_a_damaged_picture_fails_alone(self, camshaft, ink, page):
        (camshaft.folder / "cut.png").write_bytes((camshaft.folder / "page.png").read_bytes()[:500])
        done = camshaft(*ink, "cut.png", "page.png", "--annotate", "out", status=1)
        assert [record["source"] for record in records(done.stdout)] == ["page.png"]
        assert_mentions(done.stderr, "cut.png", "damaged", "1 of 2 sources failed")
        assert names_in(camshaft.folder / "out") == ["page.png"]

    def test_any_name_and_label_stay_text(self, camshaft, examples, page):
        label = 'café "\\\tnoir'
        (examples / "odd.txt").write_text(label)
        name = 'a"\n\udce9.png'  # The last letter is é in Latin-1.
        shutil.copy(page, camshaft.folder / name)
        config = changed(examples, "ink.txt", "ink_labels.txt", "odd.txt")
        (record,) = records(camshaft("detect", "-c", config, name, "--annotate", "out").stdout)
        assert (record["source"], record["objects"][0]["label"]) == ('a"\né.png', label)

    @pytest.mark.parametrize(
        ("source", "facts"),
        [("absent.mp4", ["No such file"]), (".", ["folder", "*.jpg"]), ("/dev/null", ["camshaftinfer"])],
    )
    def test_what_is_no_file_is_refused_before_any_engine(self, camshaft, ink, page, source, facts):
        message = camshaft.error(*ink, "page.png", source)
        assert_mentions(message, source, *facts)
        assert "engine" not in message

    def test_a_stage_that_could_get_no_object_is_refused(self, camshaft, examples, ink, page):
        assert_mentions(
            camshaft.error("detect", "-c", examples / "digits.yml", page), "digits.yml", "process-mode=2"
        )
        other = changed(examples, "digits.yml", "operate-on-gie-id: 1", "operate-on-gie-id: 7")
        assert_mentions(camshaft.error(*ink, "-c", other, page), other.name, "operate-on-gie-id is 7")

    def test_pictures_need_no_gstreamer(self, camshaft, ink, page, monkeypatch):
        assert "libgst" not in subprocess.run(["ldd", PROGRAM], capture_output=True, text=True).stdout
        monkeypatch.setenv("CAMSHAFT_VIDEO_MODULE", "absent.so")
        camshaft(*ink, page, "--annotate", "out")
        (camshaft.folder / "film.mp4").write_bytes(bytes(100))
        assert_mentions(camshaft.error(*ink, "film.mp4"), "film.mp4", "absent.so", "make video")

    @pytest.mark.skipif(not backend.supports_device("CUDA"), reason="skipped for want of a GPU")
    def test_the_gpu_agrees_with_the_cpu(self, camshaft, both, page):
        gpu, cpu = (
            records(camshaft(*both, "--device", device, *[page] * 5).stdout) for device in ("cuda", "cpu")
        )
        for one, other in zip(gpu, cpu, strict=True):
            assert_reads_the_page(one)
            np.testing.assert_array_equal(rows_of(one), rows_of(other))
            for found, wanted in zip(one["objects"], other["objects"], strict=True):
                assert found["classifications"][0] == pytest.approx(wanted["classifications"][0], abs=1e-4)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    write_video(folder, "long.webm", 7)
    write_video(folder, "short.avi", 2, "jpegenc ! avimux")
    return Camshaft(folder)


def assert_follows_the_square(frames, count):
    assert [record["frame"] for record in frames] == list(range(count))
    for step, record in enumerate(frames):
        (found,) = record["objects"]
        assert centre_of(found) == pytest.approx(square_at(step), abs=3)
        assert record["time"] == pytest.approx(step / 10)


@needs_gstreamer
class TestVideos:
    def test_sources_take_turns_and_keep_their_own_frames(self, films, ink, page):
        found = records(films(*ink, "long.webm", "short.avi", page).stdout)
        assert [record["source"] for record in found[:5]] == [
            "long.webm",
            "short.avi",
            page,
            "long.webm",
            "short.avi",
        ]
        for name, count in (("long.webm", 7), ("short.avi", 2)):
            assert_follows_the_square([record for record in found if record["source"] == name], count)

    def test_the_interval_counts_each_video_s_frames(self, films, examples, page):
        config = changed(examples, "ink.txt", "cluster-mode", "interval=2\ncluster-mode")
        found = records(films("detect", "-c", config, "long.webm", "short.avi", page, page).stdout)
        assert len(found) == 11
        for record in found:
            assert record["skipped"] == (record["frame"] % 3 != 0) == (not record["objects"])

    def test_the_annotated_video_has_each_frame_with_its_box(self, films, ink, tmp_path):
        found = records(films(*ink, "long.webm", "--annotate", tmp_path).stdout)
        (copy,) = tmp_path.iterdir()
        assert copy.name in ("long.mp4", "long.webm")
        decode = "decodebin ! videoconvert ! video/x-raw,format=RGB"
        launch(f"filesrc location={copy.name} ! {decode} ! filesink location=frames", tmp_path)
        frames = np.fromfile(tmp_path / "frames", np.uint8).reshape(-1, 288, 512, 3)
        for frame, record in zip(frames, found, strict=True):
            rows, columns = np.nonzero(np.abs(frame - np.array(INK_COLOR)).max(2) < 40)
            left, top = record["objects"][0]["box"][:2]
            assert (columns.min(), rows.min()) == pytest.approx((left, top - 11), abs=2)

    def test_a_closed_stdout_leaves_no_unfinished_copy(self, films, ink, tmp_path):
        reader, writer = os.pipe()
        os.close(reader)
        command = [PROGRAM, *ink, films.folder / "long.webm", "--annotate", tmp_path]
        done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
        os.close(writer)
        assert "cannot write the results" in done.stderr
        assert names_in(tmp_path) == []

    def test_a_phone_s_video_is_turned_upright(self, camshaft, ink):
        sideways = (
            "videoflip method=counterclockwise ! taginject tags=image-orientation=rotate-90 ! jpegenc ! qtmux"
        )
        write_video(camshaft.folder, "phone.mov", 2, sideways)
        assert_follows_the_square(records(camshaft(*ink, "phone.mov").stdout), 2)

    def test_a_video_that_is_cut_short_warns(self, camshaft, ink):
        frames = "videotestsrc num-buffers=6 ! video/x-raw,framerate=1/1"
        launch(f"{frames} ! jpegenc ! qtmux faststart=true ! filesink location=film.mov", camshaft.folder)
        assert "warning" not in camshaft(*ink, "film.mov").stderr
        film = camshaft.folder / "film.mov"
        film.write_bytes(film.read_bytes()[: film.stat().st_size * 6 // 10])
        assert_mentions(camshaft(*ink, "film.mov").stderr, "warning: film.mov", "after 3.0 s of its 6.0 s")

    def test_sound_is_passed_over(self, camshaft, films, ink):
        sound = "audiotestsrc num-buffers=40 ! vorbisenc ! matroskamux name=mux ! filesink location="
        shutil.copy(films.folder / "long.webm", camshaft.folder)
        launch(f"{sound}both.mkv filesrc location=long.webm ! matroskademux ! queue ! mux.", camshaft.folder)
        assert_follows_the_square(records(camshaft(*ink, "both.mkv").stdout), 7)
        launch(f"{sound}sound.mkv", camshaft.folder)
        assert_mentions(camshaft.error(*ink, "sound.mkv"), "sound.mkv", "no video")

    @pytest.mark.parametrize("content", [b"", b"[property]\nbatch-size=1\n" * 9, bytes(range(256)) * 9])
    def test_what_is_no_video_fails_alone(self, films, ink, tmp_path, content):
        (tmp_path / "bad.mp4").write_bytes(content)
        done = films(*ink, tmp_path / "bad.mp4", "short.avi", "--annotate", tmp_path / "out", status=1)
        assert_follows_the_square(records(done.stdout), 2)
        assert_mentions(done.stderr, "bad.mp4", "cannot read it as", "1 of 2 sources failed")
        assert [path.stem for path in (tmp_path / "out").iterdir()] == ["short"]
