"""What calibration finds in data, held to NumPy and ONNX Runtime; and the forms that data may take."""

import io
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import camshaft
import camshaft.backend
from calibration_support import (
    activations,
    assert_min_max_of,
    convolutions,
    entries,
    pictures,
    samples,
    thresholds,
)
from package_support import parse, python
from support import assert_mentions

PRODUCT = "product (float[n, 64] x, float[64, 4] w) => (float[n, 4] y) { y = MatMul(x, w) }"
EMBEDDING = """embedding (int64[n, length] ids, float[n, length, 1] mask) => (float[n, length, 1] y) {
    table = Constant<value = float[4, 2] {1, 1, 2, 2, 3, 3, 40, 40}>()
    w = Constant<value = float[2, 1] {1, 2}>()
    words = Gather(table, ids)
    kept = Mul(words, mask)
    y = MatMul(kept, w)
}"""
DOUBLING = """doubling (int64 trips, float[1, 2] x) => (float[1, 2] y) {
    y = Loop(trips, , x) <body = step (int64 i, bool go, float[1, 2] last) => (bool on, float[1, 2] next) {
        on = Identity(go)
        w = Constant<value = float[2, 2] {2, 0, 0, 2}>()
        half = Neg(last)
        next = MatMul(half, w)
    }>
}"""

needs_gpu = pytest.mark.skipif(
    not camshaft.backend.supports_device("CUDA"), reason="skipped for want of a GPU"
)


def calibrate(model, calib, **options):
    """The text of the cache."""
    model = parse(model) if isinstance(model, str) else model
    options = {"device": "cpu", "threads": 1, "calib_method": "minmax", **options}
    return camshaft.build(model, precision="int8", calib=calib, **options).calibration_cache


def refusal(model, calib, **options):
    with pytest.raises((camshaft.ArgumentError, camshaft.FileError)) as caught:
        calibrate(model, calib, **options)
    return str(caught.value)


def test_only_a_convolutional_network_is_clipped_by_default():
    assert "method mse" in calibrate(convolutions(), samples(), calib_method=None)
    product = "g (float[4,8] x) => (float[4,4] y) { t = Transpose(x) y = MatMul(x, t) }"
    assert "method minmax" in calibrate(product, np.ones((4, 8), np.float32), calib_method=None)


def test_min_max_gives_both_ends_of_every_tensor():
    cache = calibrate(convolutions(), samples())
    assert_min_max_of(samples(), cache)
    stored = entries(cache)
    for name, values in activations(samples()).items():
        end, nearer = ("low", values.min()) if -values.min() < values.max() else ("high", values.max())
        assert stored[f"(Camshaft) {end} {name}"] == pytest.approx(nearer, rel=1e-5)


@pytest.mark.parametrize("batch", [2, 4, 8, "batch"])
def test_a_short_last_batch_counts(batch):
    assert_min_max_of(samples(), calibrate(convolutions(batch=batch), iter(samples())))


def test_a_range_of_batch_sizes_is_kept_to():
    cache = calibrate(convolutions(batch="n"), samples(), shapes={"x": ((2, 4, 4), 3, 8, 8)})
    assert_min_max_of(samples(), cache)


def test_a_model_exported_in_fp16_takes_wider_data():
    assert_min_max_of(samples(), calibrate(convolutions(dtype=np.float16), samples().astype(float)), rel=5e-3)


@needs_gpu
def test_the_gpu_turns_to_fp32_for_data_beyond_fp16():
    data, log = samples(2) * np.float32([1, 1e6]).reshape(2, 1, 1, 1), []
    cache = calibrate(convolutions(), data, device="cuda", on_log=lambda _, line: log.append(line))
    assert_min_max_of(data, cache, rel=1e-4)
    assert_mentions("\n".join(log), "leaves FP16's range", "sample 1")


class TestMethods:
    VALUES = np.random.default_rng(0).laplace(size=(2000, 64)).astype(np.float32)
    MAGNITUDES = np.abs(VALUES).ravel()
    WIDTH = 2 ** np.ceil(np.log2(MAGNITUDES.max())) / 4096

    def threshold(self, values=VALUES, **options):
        batches = [{"x": part, "w": np.ones((64, 4), np.float32)} for part in np.split(values, 8)]
        return thresholds(calibrate(PRODUCT, batches, **options))["x"]

    def test_percentile(self):
        expected = np.percentile(self.MAGNITUDES, 99.5, method="inverted_cdf")
        assert 0 <= self.threshold(calib_method=None, percentile=99.5) - expected <= self.WIDTH

    def test_mse_is_near_the_least_error(self):
        def error(threshold):
            step = threshold / 127
            return np.mean((np.minimum(np.round(self.MAGNITUDES / step), 127) * step - self.MAGNITUDES) ** 2)

        largest = self.MAGNITUDES.max()
        least = min(map(error, np.linspace(largest / 2, largest, 50)))
        assert error(self.threshold(calib_method="mse")) < 1.02 * least < error(largest)

    def test_entropy_is_the_least_divergence(self):
        values = self.VALUES.copy()
        values[0, 0] = 100  # An outlier, which takes the bins to 128.
        width = 128 / 4096
        counts = np.bincount((np.abs(values).ravel() / width).astype(int)).astype(float)
        counts[0] = counts[1]

        def divergence(kept):
            p, q = counts[:kept].copy(), np.zeros(kept)
            p[-1] += counts[kept:].sum()
            for group in np.split(np.arange(kept), np.arange(1, 128) * kept // 128):
                filled = group[counts[group] > 0]
                q[filled] = counts[group].sum() / max(len(filled), 1)
            p, q = p[p > 0] / p.sum(), q[p > 0] / q.sum()
            return np.sum(p * np.log(p / q)) if q.all() else np.inf

        best = min(range(len(counts), len(counts) // 16, -8), key=divergence)
        assert best < len(counts)
        assert self.threshold(values, calib_method="entropy") == pytest.approx(best * width)

    @pytest.mark.parametrize("method", ["entropy", "mse", "percentile"])
    def test_the_order_of_samples_does_not_matter(self, method):
        growing = self.VALUES * np.geomspace(1e-3, 1e3, 2000, dtype=np.float32)[:, None]
        assert self.threshold(growing, calib_method=method) == self.threshold(
            growing[::-1], calib_method=method
        )


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def refilling(data):
    buffer = np.empty_like(data[:1])
    for buffer[0] in data:
        yield {"x": buffer}


def saved(folder, save, *arrays, **named):
    content = io.BytesIO()
    save(content, *arrays, **named)
    path = folder / f"file {len(list(folder.iterdir()))}"
    path.write_bytes(content.getvalue())
    return path


FORMS = {
    "loader": lambda data, _: [(part, np.zeros(len(part))) for part in (data[:3], data[3:])],
    "dicts with extras": lambda data, _: ({"x": row[None], "file": ["a.jpg"]} for row in data),
    "dlpack": lambda data, _: map(OnlyDlpack, data),
    "one reused buffer": lambda data, _: refilling(data),
    "stacked batches": lambda data, folder: saved(folder, np.save, data[:, None]),
    "fortran order": lambda data, folder: saved(folder, np.savez, np.asfortranarray(data)),
    "compressed": lambda data, folder: saved(folder, np.savez_compressed, names=["a"], x=data),
    "paths": lambda data, folder: [saved(folder, np.save, row) for row in data],
    "folder": lambda data, folder: [saved(folder, np.savez, x=row) for row in data] and folder,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_same_scales(form, tmp_path):
    model, data = convolutions(batch=2), samples(6)
    given = calibrate(model, FORMS[form](data, tmp_path), calib_method="mse")
    assert thresholds(given) == thresholds(calibrate(model, data, calib_method="mse"))


def test_several_inputs_of_varying_length(tmp_path):
    saved(tmp_path, np.savez, mask=np.ones((2, 3, 1)), ids=np.int32([[0, 1, 2], [1, 1, 0]]))
    saved(tmp_path, np.savez, np.int64([3, 0]), np.float32([[0], [1]]))
    assert thresholds(calibrate(EMBEDDING, tmp_path)) == pytest.approx(
        {"mask": 1, "words": 40, "kept": 3, "y": 9}
    )


@pytest.mark.parametrize(("axis", "rows"), [("frames", 100), ("n", 7)])
def test_a_first_axis_that_may_be_no_batch_is_not_cut(axis, rows):
    model = """total (float[AXIS, 1] x) => (float[AXIS, 1] y) {
        axis = Constant<value = int64 {0}>()
        y = CumSum(x, axis)
    }""".replace("AXIS", axis)
    assert thresholds(calibrate(model, [np.ones((rows, 1))] * 2))["y"] == pytest.approx(rows)


def test_inputs_with_first_axes_of_their_own():
    model = "joined (float[n, 1] a, float[m, 1] b) => (float[?, 1] y) { y = Concat<axis = 0>(a, b) }"
    batch = {"a": np.ones((5, 1)), "b": np.full((3, 1), 2.0)}
    assert thresholds(calibrate(model, batch)) == pytest.approx({"a": 1, "b": 2, "y": 2})


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_every_trip_of_a_loop_is_seen(device):
    batches = [{"trips": trips, "x": [[1.0, 0.5]]} for trips in (2, 5, 0)]
    found = thresholds(calibrate(DOUBLING, batches, device=device))
    assert [value for name, value in found.items() if name.endswith("/half")] == pytest.approx([16])


def test_a_masked_infinity_is_no_fault():
    model = """masked (float[n, 2] x) => (float[n, 1] y) {
        mask = Constant<value = float[2] {0, 1}>()
        w = Constant<value = float[2, 1] {1, 2}>()
        bias = Log(mask)
        scores = Add(x, bias)
        shares = Softmax(scores)
        y = MatMul(shares, w)
    }"""
    assert thresholds(calibrate(model, np.ones((3, 2)))) == pytest.approx({"x": 1, "shares": 1, "y": 2})


def test_python_prepares_pictures(tmp_path):
    picture = pictures()[0].resize((8, 8))
    picture.save(tmp_path / "a.png")
    how = camshaft.Preprocessing(channel_order="bgr", scale=1, mean=(1, 2, 3), std=4)
    tensor = (np.float32(picture)[None, :, :, ::-1] - np.float32([1, 2, 3])).transpose(0, 3, 1, 2) / 4
    assert_min_max_of(tensor, calibrate(convolutions(), tmp_path, preprocessing=how))


def test_an_iterator_is_read_once_though_the_data_is_needed_again(tmp_path):
    options = {"precision": "int8", "device": "cpu", "threads": 1, "calib_cache": tmp_path / "cache"}
    camshaft.build(convolutions(), calib=iter(samples(seed=1)), **options)
    engine = camshaft.build(convolutions(), calib=iter(samples()), max_error=1e-4, **options)
    assert engine.calibration_cache == calibrate(convolutions(), iter(samples()), calib_method=None)
    assert_allclose(engine.run({"x": samples()[:1]})["relu2"], activations(samples()[:1])["relu2"], atol=1e-4)


def test_memory_does_not_grow_with_the_samples(tmp_path):
    np.savez_compressed(tmp_path / "data.npz", np.ones((96, 1 << 18), np.float32))  # 96 MiB.
    script = """
import re, numpy as np
from package_support import engine_of
def peak_after(calib):
    engine_of("n (float[n, 262144] x) => (float[n, 262144] y) { y = Neg(x) }", precision="int8", calib=calib)
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
few = peak_after(np.ones((2, 1 << 18), np.float32))
print(max(peak_after("data.npz"), peak_after(np.ones(1 << 18, np.float32) for _ in range(96))) - few)
"""
    assert int(python("-c", script, folder=tmp_path)) < 16 << 10  # KiB.


def test_calibration_can_be_stopped_inside_one_file(tmp_path):
    def go_on(progress):
        return (progress.stage, progress.done, progress.total) != ("calibrating", 2, 5)

    with pytest.raises(camshaft.CancelledError):
        calibrate(convolutions(), saved(tmp_path, np.save, samples()), on_progress=go_on)


class TestRefusals:
    def test_nan_names_the_file_the_sample_and_the_input(self, tmp_path):
        data = samples()
        data[2, 0, 0, 0] = np.nan
        np.save(tmp_path / "bad.npy", data)
        assert_mentions(refusal(convolutions(batch=4), tmp_path), "bad.npy, sample 2", "NaN", 'input "x"')

    @pytest.mark.parametrize(("value", "kind"), [(-1.0, "NaN"), (0.0, "an infinity")])
    def test_what_the_model_makes_of_data_names_the_tensor(self, value, kind):
        model = """logarithm (float[n, 1] x) => (float[n, 1] y) {
            w = Constant<value = float[1, 1] {2}>()
            logs = Log(x)
            turned = Neg(logs)
            y = MatMul(turned, w)
        }"""
        assert_mentions(refusal(model, [[[2.0]], [[value]]]), "batch 1", f'yields {kind} in tensor "logs"')

    @pytest.mark.parametrize(
        ("calib", "facts"),
        [
            (None, ["not quantised", "no calibration data", "--calib"]),
            ([], ["no samples"]),
            ([np.ones((1, 8, 8, 3))], ["batch 0", "f64[1,8,8,3]", "f32[1,3,8,8]"]),
            ([np.ones((3, 8, 8), np.uint8)], ["u8[3,8,8]", "prepared as"]),
            ([{"a": samples(), "b": samples()}], ['no array for input "x"', '"a", "b"']),
            ([object()], ["batch 0", "not a tensor"]),
        ],
    )
    def test_data_that_does_not_fit(self, calib, facts):
        assert_mentions(refusal(convolutions(), calib), *facts)

    def test_inputs_with_unequal_numbers_of_samples(self):
        batch = {"ids": np.zeros((2, 3), int), "mask": np.ones((4, 3, 1))}
        assert_mentions(refusal(EMBEDDING, batch), "4 samples", "another has 2")

    def test_damaged_archives(self, tmp_path):
        path = saved(tmp_path, np.savez, samples())
        content = path.read_bytes()
        for damaged in content[:-30], content[:999] + b"1234" + content[1003:]:
            path.write_bytes(damaged)
            assert_mentions(refusal(convolutions(), path), os.fspath(path), "damaged")

    def test_what_an_iterator_raises_passes_through(self):
        with pytest.raises(ZeroDivisionError):
            calibrate(convolutions(), (samples() * (1 / k) for k in (1, 0)))
