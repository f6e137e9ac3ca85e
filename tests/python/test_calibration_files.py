"""Calibration from the command line: folders, lists and caches as people save them."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from calibration_support import (
    QUICKLY,
    assert_min_max_of,
    foreign,
    pictures,
    samples,
    save_model,
    save_pictures,
    thresholds,
)
from support import DIGITS, ROOT, assert_mentions

DATA = ROOT / "tests/data"


class Project:
    """A folder with a model and pictures, in which INT8 engines are built."""

    def __init__(self, camshaft):
        self.camshaft, self.folder = camshaft, camshaft.folder
        save_model(self.folder)
        self.pictures = save_pictures(self.folder / "pictures")
        self.cache = ("--no-cache",)

    def command(self, *options, model="model.onnx"):
        return "build", model, "-o", "model.engine", "--precision", "int8", *QUICKLY, *self.cache, *options

    def log(self, *options, **model):
        return self.camshaft(*self.command(*options, **model)).stderr

    def error(self, *options, **model):
        return self.camshaft.error(*self.command(*options, **model))

    def scales(self, calib):
        """The cache of an engine that is built from `calib`."""
        (self.folder / "out.cache").unlink(missing_ok=True)
        self.log("--calib", calib, "--calib-cache", "out.cache", "--calib-method", "mse")
        return self.read("out.cache")

    def read(self, name):
        return (self.folder / name).read_text()

    def write(self, name, content):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name


@pytest.fixture
def project(camshaft):
    return Project(camshaft)


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
def test_pictures_are_prepared_as_inputs_are(camshaft, resize):
    pictures()[0].save(camshaft.folder / "a.png")
    options = "--resize", resize, "--mean", "0.4,0.5,0.6", "--std", 0.2, "--channel-order", "bgr", *QUICKLY
    (tensor,) = camshaft.run(camshaft.identity([1, 3, 8, 8]), "--input", "a.png", *options)
    model = save_model(camshaft.folder)
    calibration = "--precision", "int8", "--calib", "a.png", "--calib-cache", "c", "--calib-method", "minmax"
    camshaft("inspect", model, *calibration, *options)
    assert_min_max_of(tensor, (camshaft.folder / "c").read_text())


def test_lists_as_people_save_them(project):
    clean = project.scales("pictures")
    names = ["a b.PNG", "café.png", "third"]
    (project.folder / "lists/my data").mkdir(parents=True)
    for path, name in zip(project.pictures, names, strict=True):
        shutil.copy(path, project.folder / "lists/my data" / name)
    near = [f"my data/{name}" for name in names]
    for content in [
        "\n".join(map(str, reversed(project.pictures))),
        "\ufeff" + "\r\n\r\n".join(near) + " \r\n",
        "# From the working folder.\r" + "\r".join(f"lists/{path}" for path in near),
        "\r\n".join(f'"{path}"'.replace("/", "\\") for path in near).encode("utf-16"),
        "\n".join(near).encode("latin-1"),
        "my data",
    ]:
        assert project.scales(project.write("lists/calib.cache", content)) == clean, content


def test_folders_as_people_keep_them(project):
    clean, messy = project.folder / "clean", project.folder / "messy"
    (messy / "class 1").mkdir(parents=True)
    clean.mkdir()
    colour, clear, turned = pictures()
    for k, picture in enumerate([colour.convert("L").convert("RGB"), clear, turned]):
        picture.save(clean / f"{k}.png")
    colour.convert("L").save(messy / "GREY.PNG")
    clear.convert("RGBA").save(messy / "class 1/été 2.Png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned.transpose(Image.Transpose.ROTATE_90).save(messy / "turned.png", exif=exif)
    for stray in "._GREY.PNG", ".DS_Store", "Thumbs.db", "labels.txt":
        (messy / stray).write_bytes(b"\0\5\x16\7")
    np.save(messy / "labels.npy", np.arange(3))
    assert thresholds(project.scales(messy)) == thresholds(project.scales(clean))


def test_unusable_sources_are_named(project):
    (project.folder / "empty").mkdir()
    assert_mentions(project.error("--calib", "empty"), "empty:", "folder is empty")
    project.write("empty/notes.txt", "hello")
    assert_mentions(project.error("--calib", "empty"), "no pictures or arrays", "notes.txt")
    assert_mentions(project.error("--calib", "nowhere"), "nowhere", "No such file")
    assert_mentions(project.error("--calib", "model.onnx"), "neither calibration data")
    assert_mentions(project.error("--calib", project.write("list", "\r\n")), "list:", "empty")
    project.write("list", "pictures/0.png\n\npictures/9.png")
    assert_mentions(project.error("--calib", "list"), "line 3", "pictures/9.png")
    for content in project.pictures[0].read_bytes()[:200], b"<html>", b"":
        project.write("pictures/BAD.JPG", content)
        assert_mentions(project.error("--calib", "pictures"), "BAD.JPG")
    assert not (project.folder / "model.engine").exists()


def test_only_bench_invents_scales(project):
    assert_mentions(project.error(), "no calibration data")
    options = "model.onnx", "--precision", "int8", *QUICKLY
    assert_mentions(project.camshaft.error("run", *options, "-o", "out"), "no calibration data")
    assert_mentions(project.camshaft("bench", *options, "--seconds", 0).stderr, "warning", "invented")


def test_the_build_cache_spares_only_the_same_calibration(project):
    project.cache = "--cache", "builds"
    assert "calibrated 7 tensors by mse" in project.log("--calib", "pictures")
    engine = (project.folder / "model.engine").read_bytes()
    assert "an earlier build" in project.log("--calib", "pictures")
    assert (project.folder / "model.engine").read_bytes() == engine

    for other in ("--calib-method", "minmax"), ("--resize", "crop"):
        assert "calibrated 7" in project.log("--calib", "pictures", *other)
    project.pictures[0].unlink()
    assert "calibrated 7" in project.log("--calib", "pictures")
    save_model(project.folder, seed=1)
    assert "calibrated 7" in project.log("--calib", "pictures")


def test_a_warning_about_the_data_comes_with_every_build(project):
    project.cache = "--cache", "builds"
    np.save(project.folder / "blank.npy", 0 * samples())
    for _ in range(2):
        assert "zero throughout" in project.log("--calib", "blank.npy")


class TestCaches:
    CACHED = "--calib", "pictures", "--calib-cache", "c"

    def test_a_cache_gives_the_engine_that_its_data_gives(self, project):
        assert "calibrated 7 tensors" in project.log(*self.CACHED)
        engine = (project.folder / "model.engine").read_bytes()
        for options in self.CACHED, ("--calib", "c"), ("--calib-cache", "c"):
            log = project.log(*options)
            assert "matches 3 of the 3" in log
            assert "calibrated" not in log
            assert (project.folder / "model.engine").read_bytes() == engine

    def test_caches_as_people_save_them(self, project):
        clean = project.scales("pictures")
        for content in "\ufeff" + clean.replace("\n", " \r\n\r\n"), clean.encode("utf-16"), clean + "\0":
            assert project.scales(project.write("calib.txt", content)) == clean

    @pytest.mark.parametrize(
        ("change", "options", "reason"),
        [
            (lambda folder: save_model(folder, seed=1), (), "another model"),
            (lambda folder: save_pictures(folder / "pictures", 1, seed=1), (), "other data"),
            (lambda _: None, ("--mean", 0.5), "picture options"),
            (lambda _: None, ("--percentile", 90), '"percentile 90"'),
        ],
    )
    def test_a_stale_cache_is_renewed(self, project, change, options, reason):
        project.log(*self.CACHED)
        before = thresholds(project.read("c"))
        change(project.folder)
        assert_mentions(project.log(*self.CACHED, *options), "warning", "stale", reason)
        project.log("--calib", "pictures", "--calib-cache", "fresh", *options)
        assert project.read("c") == project.read("fresh")
        assert thresholds(project.read("c")) != before

    @pytest.mark.parametrize("option", ["--calib", "--calib-cache"])
    def test_a_stale_cache_is_refused_without_data(self, project, option):
        project.log(*self.CACHED)
        cache = project.read("c")
        save_model(project.folder, seed=1)
        assert_mentions(project.error(option, "c"), "stale", "another model", "no data")
        assert project.read("c") == cache

    def test_a_foreign_cache_is_matched(self, project):
        cache = foreign(project.scales("pictures"))
        assert "matches 3 of the 3" in project.log("--calib", project.write("table", cache))
        project.write("table", cache.replace("relu1:", "other:"))
        assert_mentions(project.log("--calib", "table"), "warning", "2 of the 3", '"relu1"', "float")
        steps = project.camshaft.json("inspect", "model.engine", *QUICKLY)["steps"]
        assert [step["precision"] for step in steps if step["operation"] == "Conv"][1:] == ["int8", "fp32"]

    def test_another_models_cache_is_refused(self, project):
        project.write("table", foreign(project.scales("pictures")))
        other = save_model(project.folder, "other.onnx", prefix="/body/")
        assert_mentions(
            project.error("--calib", "table", model=other), "1 of the 3", "another model", "/body/relu"
        )

    def test_data_wins_over_a_foreign_cache_which_is_kept(self, project):
        cache = foreign(project.scales("pictures"))
        project.write("c", cache)
        assert_mentions(project.log(*self.CACHED), "warning", "left as it is", "calibrated")
        assert project.read("c") == cache

    def test_a_damaged_cache(self, project):
        clean = project.scales("pictures")
        project.write("c", foreign(clean)[:-4])
        assert_mentions(project.error("--calib", "c"), "line 9", "cut short")
        assert_mentions(project.error(*self.CACHED), "cut short")  # It is not ours to replace.
        project.write("c", clean.replace("\nx: ", "\nx "))
        assert_mentions(project.error("--calib-cache", "c"), "not an entry")
        assert "calibrating again" in project.log(*self.CACHED, "--calib-method", "mse")
        assert project.read("c") == clean

    def test_a_list_in_place_of_a_cache_is_never_overwritten(self, project):
        listing = "pictures/0.png\npictures/1.png\n"
        project.write("c", listing)
        assert_mentions(project.error(*self.CACHED), "not a calibration cache")
        assert_mentions(project.log("--calib-cache", "c"), "not a cache", "2 samples")
        assert project.read("c") == listing

    def test_a_cache_that_cannot_be_written_or_found(self, project):
        assert_mentions(project.error("--calib", "pictures", "--calib-cache", "no/c"), "does not exist")
        assert_mentions(project.error("--calib-cache", "c"), "missing", "no data")

    def test_a_bound_on_the_error_needs_data(self, project):
        project.log(*self.CACHED)
        assert_mentions(project.error("--calib", "c", "--max-error", 0.1), "takes calibration data")


def test_an_engine_is_calibrated_again_only_for_other_data(project):
    def log(*options):
        return project.camshaft("inspect", "model.engine", *QUICKLY, *options).stderr

    project.log("--calib", "pictures")
    assert "calibrat" not in log() + log("--calib", "pictures")
    assert_mentions(log("--calib", project.camshaft.save("x.npy", samples())), "other data", "calibrated 7")


@pytest.mark.parametrize(
    "source",
    [
        (DATA / "int8.engine",),
        (DIGITS / "model.onnx", "--precision", "int8", "--calib", DATA / "digits.cache"),
    ],
)
def test_files_from_an_earlier_release_open(camshaft, source):
    assert "int8" in [step["precision"] for step in camshaft.json("inspect", *source)["steps"]]
    assert camshaft.json("check", *source, "--input", DIGITS / "digit.png")["passed"]
