"""The server's protocol, batcher and command line, without Ray. tests/serve has the rest."""

import asyncio
import gzip
import json
import os
import re
import socket
import sys
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import camshaft as package
from camshaft.serve import _command, _http
from camshaft.serve._batcher import Batcher
from camshaft.serve._build_arguments import build_options
from camshaft.serve._endpoint import Endpoint
from camshaft.serve._http import Request
from camshaft.serve._metrics import RUN_ROWS, Metrics
from camshaft.serve._protocol import require_servable
from camshaft.serve._stacking import Stacking
from camshaft.serve._tensors import DATATYPES
from package_support import DEVICES, cast, engine_of
from support import DIGITS, ROOT, assert_mentions, random_array

INFER = "/v2/models/m/infer"
LENGTH = "inference-header-content-length"
LIMIT = 1 << 20
PAIR = "g (float[n, k] x) => (float[n, k] minus, float[n, k] twice) { minus = Neg(x) twice = Add(x, x) }"
LOOKUP = "g (int64[n] x) => (float[n] y) <float[3] table = {10, 20, 30}> { y = Gather(table, x) }"


class Service:
    def __init__(self, engine, most_rows=8, delay=0):
        self.metrics = Metrics()
        self.batcher = Batcher(engine, Stacking.of(engine, "auto", most_rows), self.metrics, delay)
        self.endpoint = Endpoint("m", self.batcher, LIMIT, self.metrics, self.totals)

    async def totals(self):
        return self.metrics

    async def send(self, body=b"", headers=None, path=INFER, method="POST"):
        async def chunks():
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            for start in range(0, len(data), 1000):
                yield data[start : start + 1000]

        return await self.endpoint.respond(Request(method, path, headers or {}, chunks()))

    def __call__(self, *arguments, **keywords):
        return asyncio.run(self.send(*arguments, **keywords))

    def get(self, path):
        return json.loads(self(path=path, method="GET").body)

    def together(self, arrays, name="x"):
        async def send_all():
            return await asyncio.gather(*(self.send(*binary_request(array, name)) for array in arrays))

        return asyncio.run(send_all())

    def runs(self):
        return self.metrics.count_of(RUN_ROWS)


def tensor(**changes):
    return {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2.5]} | changes


def binary_request(array, name="x", **more):
    entry = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
    entry["parameters"] = {"binary_data_size": array.nbytes}
    head = json.dumps({"inputs": [entry], "parameters": {"binary_data_output": True}, **more}).encode()
    return head + array.tobytes(), {LENGTH: str(len(head))}


def outputs_in(reply):
    assert reply.status == 200, reply.body
    end = int(reply.headers.get(LENGTH, len(reply.body)))
    outputs = {}
    for entry in json.loads(reply.body[:end])["outputs"]:
        dtype = {name: dtype for dtype, name in DATATYPES.items()}.get(entry["datatype"], object)
        if "data" in entry:
            array = np.array(entry["data"], dtype)
        else:
            start, end = end, end + entry["parameters"]["binary_data_size"]
            array = np.frombuffer(reply.body[start:end], dtype)
        outputs[entry["name"]] = array.reshape(entry["shape"])
    assert end == len(reply.body)
    return outputs


def assert_refused(reply, status, *facts):
    assert reply.status == status, reply.body
    assert len(reply.body) < 1000
    assert_mentions(json.loads(reply.body)["error"], *facts)


@pytest.fixture(scope="module")
def pair():
    return engine_of(PAIR)


@pytest.mark.parametrize("dtype", DATATYPES, ids=DATATYPES.values())
def test_every_type_arrives_and_leaves_in_both_forms(dtype):
    service = Service(cast(dtype, dtype, ["n", 3]))
    x = random_array((2, 3), dtype)
    if dtype.kind in "iu":
        x[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert_array_equal(outputs_in(service(*binary_request(x)))["y"], x, strict=True)
    for data in (x.tolist(), x.ravel().tolist()):
        request = {"inputs": [tensor(datatype=DATATYPES[dtype], shape=[2, 3], data=data)]}
        assert_array_equal(outputs_in(service(request))["y"], x, strict=True)


def test_outputs_come_as_they_were_asked_for(pair):
    x = np.float32([[1, 3, 2], [6, 5, 4]])
    wanted = [{"name": "twice", "parameters": {"binary_data": False, "classification": 2}}, {"name": "minus"}]
    reply = Service(pair)(*binary_request(x, id="é", outputs=wanted))
    outputs = outputs_in(reply)
    assert list(outputs) == ["twice", "minus"]
    assert outputs["twice"].tolist() == [["6.000000:1", "4.000000:2"], ["12.000000:0", "10.000000:1"]]
    assert_array_equal(outputs["minus"], -x)
    assert json.loads(reply.body[: int(reply.headers[LENGTH])])["id"] == "é"


def test_raw_empty_and_optional_inputs(pair):
    x = np.float32([[1, 2, 3]])
    assert_array_equal(outputs_in(Service(pair)(x.tobytes(), {LENGTH: "0"}))["minus"], -x)
    assert outputs_in(Service(pair)(*binary_request(x[:0])))["minus"].shape == (0, 3)
    service = Service(engine_of("g (optional(float[1, 2]) x) => (bool y) { y = OptionalHasElement(x) }"))
    assert [outputs_in(service({"inputs": given}))["y"] for given in ([], [tensor()])] == [False, True]


@pytest.mark.parametrize(("encoding", "codec"), [("gzip", gzip), ("deflate", zlib)])
def test_compression(pair, encoding, codec):
    body = codec.compress(json.dumps({"inputs": [tensor()]}).encode())
    headers = {"content-encoding": encoding, "accept-encoding": f"br, {encoding};q=0.5"}
    reply = Service(pair)(body, headers)
    assert reply.headers["content-encoding"] == encoding
    assert json.loads(codec.decompress(reply.body))["outputs"][0]["data"] == [-1, -2.5]
    assert "content-encoding" not in Service(pair)(body, headers | {"accept-encoding": "gzip;q=0.0"}).headers
    assert_refused(Service(pair)(body[:-3], headers | {"accept-encoding": ""}), 400, "whole")
    assert_refused(Service(pair)(codec.compress(bytes(LIMIT + 1)), headers), 413, "decompressed")


@pytest.mark.parametrize(
    ("entry", "fact"),
    [
        (tensor(name="z" * 5000), "its inputs are ['x']"),
        (tensor(name=None), 'input number 1: "name" is missing'),
        (tensor(datatype="FP64"), "the model takes FP32"),
        (tensor(shape=[1, -2]), "[1, -2]"),
        (tensor(shape=[True, 2]), "[True, 2]"),
        (tensor(shape=[1] * 99), "16 sizes"),
        (tensor(shape=[0, 1 << 70], data=[]), "limit"),
        (tensor(shape=[2]), "f32[n,k]"),
        (tensor(data=[1]), "1 values"),
        (tensor(data=[[1], [2]]), "nested"),
        (tensor(data=[1, "2"]), "'2' is no FP32"),
        (tensor(data=[1, None]), "None"),
        (tensor(data=[1, True]), "True"),
        (tensor(data=[1, 1e39]), "range"),
        (tensor(data=[1, 10**400]), "range"),
        (tensor(data=None), '"data" is missing'),
        (tensor(parameters={"binary_data_size": 8}), "both"),
        (tensor(data=None, parameters={"binary_data_size": 8}), "0 bytes are left"),
        (tensor(data=None, parameters={"binary_data_size": 0}), "takes 8"),
        (tensor(parameters={"shared_memory_region": "r"}), "shared memory"),
        (7, "JSON object"),
    ],
)
def test_a_bad_input_is_named(pair, entry, fact):
    assert_refused(Service(pair)({"inputs": [entry]}), 400, fact)


@pytest.mark.parametrize(("value", "fact"), [(256, "range"), (-1, "range"), (1.5, "1.5")])
def test_integers_are_never_wrapped_or_rounded(value, fact):
    request = {"inputs": [tensor(datatype="UINT8", data=[1, value])]}
    assert_refused(Service(cast(np.uint8, np.float32, [1, 2]))(request), 400, fact)


@pytest.mark.parametrize(
    ("body", "headers", "status", "fact"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b"{}\xff\xfe", {}, 400, "Inference-Header-Content-Length"),
        (b"[" * 100_000, {}, 400, "not valid JSON"),
        ([], {}, 400, "JSON object"),
        ({"inputs": {}}, {}, 400, "an array"),
        ({"inputs": []}, {}, 400, '"x" is missing'),
        ({"inputs": [tensor()] * 2}, {}, 400, "twice"),
        ({"inputs": [tensor()], "outputs": [{"name": "z"}]}, {}, 400, "'minus', 'twice'"),
        (b"{}", {LENGTH: "3"}, 400, "only 2 bytes"),
        (b"{}", {LENGTH: "-1"}, 400, "not a number"),
        (b"12345", {LENGTH: "0"}, 400, "5 bytes"),
        (binary_request(np.float32([[1]]))[0] + b"!", binary_request(np.float32([[1]]))[1], 400, "no input"),
        (b"{}", {"content-encoding": "gzip"}, 400, "gzip"),
        (b"{}", {"content-encoding": "br"}, 415, "'br'"),
        (b"", {"content-length": str(LIMIT + 1)}, 413, "--max-request"),
        (bytes(LIMIT + 1), {}, 413, str(LIMIT)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_named(pair, body, headers, status, fact):
    assert_refused(Service(pair)(body, headers), status, fact)


def test_a_body_that_stops_gives_up_its_place(pair, monkeypatch):
    async def chunks():
        yield b'{"in'
        await asyncio.Event().wait()

    monkeypatch.setattr(_http, "_MOST_SILENT_SECONDS", 0.01)
    reply = asyncio.run(Service(pair).endpoint.respond(Request("POST", INFER, {}, chunks())))
    assert_refused(reply, 408, "after 4 bytes", "Content-Length")


def test_routes(pair):
    service = Service(pair)
    assert service.get("/v2/models/m/versions/1/")["inputs"][0]["shape"] == [-1, -1]
    config = service.get("/v2/models/m/config")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (8, [-1])
    config = Service(cast(np.int8, bool, [1, 2])).get("/v2/models/m/config")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (0, [1, 2])
    assert_refused(service(path="/v2/models/other/infer"), 404, "'other'", "'m'")
    assert_refused(service(path="/v2/models/m/versions/2/infer"), 404, "'2'")
    assert_refused(service(path="/"), 404, "/v2/models/m")
    assert_refused(service(method="GET"), 405, "POST")


def test_what_the_protocol_cannot_carry_is_refused_at_the_start():
    with pytest.raises(package.ArgumentError, match='"y" is a sequence'):
        require_servable(engine_of("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"))


def test_only_requests_of_one_shape_share_a_run(pair):
    service = Service(pair)
    shapes = [(3, 2), (1, 5), (3, 2), (3, 2), (2, 2), (20, 2), (2, 5)]
    arrays = [random_array(shape, seed=k) for k, shape in enumerate(shapes)]
    for x, reply in zip(arrays, service.together(arrays), strict=True):
        assert_array_equal(outputs_in(reply)["minus"], -x)
    # 3 + 3 + 2 rows, 1 + 2, 3, and 20.
    assert service.runs() == 4
    assert_mentions(
        service(path="/metrics", method="GET").body.decode(),
        'camshaft_requests_total{model="m",status="200"} 7\n',
        'camshaft_run_rows_bucket{model="m",le="4"} 2\n',
        'camshaft_run_rows_bucket{model="m",le="+Inf"} 4\n',
        'camshaft_run_rows_sum{model="m"} 34\n',
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_classifier_gives_each_request_its_own_answer(device):
    model = DIGITS / "model.onnx"
    engine = package.build(model, device=device, threads=2)
    [image], [scores] = engine.inputs, engine.outputs
    service = Service(engine, most_rows=16)
    arrays = [random_array((1 + k % 3, *image.shape[1:]), seed=k) / 100 for k in range(32)]
    answers = [outputs_in(reply)[scores.name] for reply in service.together(arrays, image.name)]
    expected = package.run_reference(model, {image.name: np.concatenate(arrays)})[scores.name]
    assert_allclose(np.concatenate(answers), expected, rtol=1e-4, atol=1e-4)
    assert service.runs() == 4


@pytest.mark.parametrize("device", DEVICES)
def test_a_request_that_fails_in_the_engine_fails_alone(device):
    service = Service(engine_of(LOOKUP, device=device))
    assert service.batcher.stacking.most_rows == 8
    first, bad, last = service.together([np.int64([0, 1]), np.int64([3]), np.int64([2])])
    assert_refused(bad, 400, "Gather")
    assert [outputs_in(reply)["y"].tolist() for reply in (first, last)] == [[10, 20], [30]]


def test_a_batch_waits_until_it_is_full_and_forgets_those_who_left(pair):
    service = Service(pair, most_rows=2, delay=3600)

    async def scenario():
        def send(value):
            return asyncio.create_task(service.send(*binary_request(np.float32([[value]]))))

        leaver = send(1)
        await asyncio.sleep(0.01)
        leaver.cancel()
        first = send(2)
        await asyncio.sleep(0.01)
        assert service.runs() == 0
        return await asyncio.wait_for(asyncio.gather(first, send(3)), 60)

    assert [outputs_in(reply)["minus"].item() for reply in asyncio.run(scenario())] == [-2, -3]
    assert service.runs() == 1
    assert Service(pair, delay=0.01)({"inputs": [tensor()]}).status == 200


def test_a_lost_device_fails_the_request_and_then_the_health_check(monkeypatch):
    def fail(*_, **__):
        raise package.DeviceError("the GPU fell off the bus")

    service = Service(engine_of(PAIR))
    monkeypatch.setattr(service.batcher.engine, "run", fail)
    assert_refused(service({"inputs": [tensor()]}), 500, "fell off")
    with pytest.raises(package.DeviceError):
        asyncio.run(service.batcher.check_device())


def test_a_request_beyond_the_memory_budget_leaves_the_replica_healthy():
    graph = """g (float[n, k, 1] x) => (float[n, k, k] y) {
        t = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, t) s = Softmax(p) y = MatMul(s, s)
    }"""
    service = Service(engine_of(graph, memory="64MiB"))
    large, small = service.together([np.ones((1, size, 1), np.float32) for size in (200_000, 2)])
    assert_refused(large, 500, "memory")
    assert outputs_in(small)["y"].tolist() == [[[0.5, 0.5], [0.5, 0.5]]]
    asyncio.run(service.batcher.check_device())


@pytest.fixture
def serve(camshaft, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_PYTHON", sys.executable)
    return camshaft


def test_the_command_has_the_options_of_build_and_the_manual_has_its_own(serve):
    def flags(command):
        return set(re.findall(r"--[a-z-]+", serve(command, "--help").stdout))

    common, own = flags("build") & flags("bench"), flags("serve")
    assert common - own == {"--architecture"}
    assert_mentions((ROOT / "docs/serving.md").read_text(), *(own - common))


def test_build_options_become_keywords():
    model = DIGITS / "model.onnx"
    words = "--precision int8 --shape 1..2..4x1x8x8 --no-cache --scale 1/4 --layer-precision a=b*=fp16"
    assert build_options(_command._parser().parse_args([str(model), *words.split()])) == {
        "precision": "int8",
        "shapes": {package.read_inputs(model)[0].name: "1..2..4x1x8x8"},
        "cache_directory": "",
        "preprocessing": package.Preprocessing(scale=0.25),
        "layer_precisions": {"a=b*": "fp16"},
    }


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--host", ""), ("--host", "é..x"), ("--address", "local"), ("--address", "ray://head:10001")],
)
def test_the_command_refuses_what_is_no_address(flag, value, capsys):
    with pytest.raises(SystemExit):
        _command._parser().parse_args(["m.onnx", flag, value])
    assert_mentions(capsys.readouterr().err, flag, f'"{value}" is not')


def test_the_command_says_what_is_missing(serve, monkeypatch, tmp_path):
    assert_mentions(serve.error("serve", "m.onnx", "--replicas", "0", status=2), "--replicas", '"0"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        assert_mentions(serve.error("serve", "m.onnx", "--port", number), str(number), "in use")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert_mentions(serve.error("serve", "m.onnx", "--address", address), address, "refused")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    assert_mentions(serve.error("serve", "m.onnx", "--port", number), "Ray Serve", "camshaft[serve]")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['camshaft'] = None")
    assert_mentions(serve.error("serve", "m.onnx"), "Python package", "camshaft[serve]")
    monkeypatch.setenv("CAMSHAFT_PYTHON", str(tmp_path / "absent"))
    assert_mentions(serve.error("serve", "m.onnx"), "absent", "CAMSHAFT_PYTHON")
