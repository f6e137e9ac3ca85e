"""The routes of one model's server, free of any web framework."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, TypeVar

from .. import __version__
from .._errors import ArgumentError, ModelError
from .._records import Port
from ._batcher import Batcher
from ._http import Reply, Request, RequestError, brief
from ._metrics import QUEUE_SECONDS, REQUEST_SECONDS, RUN_ROWS, RUN_SECONDS, Histogram, Metrics
from ._protocol import JSON_LENGTH, VERSION, Codec, sizes_of
from ._tensors import DATATYPES

_T = TypeVar("_T")
_Handler = Callable[[Request], Awaitable[Reply]]

_PLATFORM = "camshaft"
_EXTENSIONS = ("binary_tensor_data", "classification", "model_configuration", "statistics")
_MODEL_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(/versions/(?P<version>[^/]+))?(?P<rest>/.*)?")
_BYTES_WORTH_A_THREAD = 1 << 16


class Endpoint:
    """It counts in `metrics`. `totals` gives the metrics of the whole service."""

    def __init__(
        self,
        name: str,
        batcher: Batcher,
        most_bytes: int,
        metrics: Metrics,
        totals: Callable[[], Awaitable[Metrics]],
    ) -> None:
        self._name = name
        self._batcher = batcher
        self._most_bytes = most_bytes
        self._metrics = metrics
        self._totals = totals
        self._codec = Codec(name, batcher.engine, batcher.stacking.most_rows > 0, most_bytes)
        server = {"name": _PLATFORM, "version": __version__, "extensions": _EXTENSIONS}
        self._server_routes: dict[str, tuple[str, _Handler]] = {
            "/v2": ("GET", _always(server)),
            "/v2/health/live": ("GET", _always({"live": True})),
            "/v2/health/ready": ("GET", _always({"ready": True})),
            "/v2/models": ("GET", _always({"models": [name]})),
            "/v2/repository/index": ("POST", _always([{"name": name, "version": VERSION, "state": "READY"}])),
            "/metrics": ("GET", self._prometheus),
        }
        if name != "stats":
            self._server_routes["/v2/models/stats"] = ("GET", self._statistics)
        self._model_routes: dict[str, tuple[str, _Handler]] = {
            "": ("GET", _always(self._metadata())),
            "/config": ("GET", _always(self._configuration())),
            "/ready": ("GET", _always({"name": name, "ready": True})),
            "/stats": ("GET", self._statistics),
            "/infer": ("POST", self._infer),
        }

    async def respond(self, request: Request) -> Reply:
        return await _guarded(self._route, request)

    async def _route(self, request: Request) -> Reply:
        path = request.path.removesuffix("/")
        route = self._server_routes.get(path)
        if route is None and (match := _MODEL_PATH.fullmatch(path)):
            self._require_model(match["name"], match["version"] or VERSION)
            route = self._model_routes.get(match["rest"] or "")
        if route is None:
            raise RequestError(
                f"there is nothing at {brief(request.path)}; the model is at /v2/models/{self._name}",
                HTTPStatus.NOT_FOUND,
            )
        method, handle = route
        if request.method != method:
            refusal = Reply.of_json({"error": f"{path} takes {method}, not {request.method}"})
            return Reply(refusal.body, {**refusal.headers, "allow": method}, HTTPStatus.METHOD_NOT_ALLOWED)
        return await handle(request)

    def _require_model(self, name: str, version: str) -> None:
        if (name, version) != (self._name, VERSION):
            raise RequestError(
                f"there is no version {brief(version)} of model {brief(name)}; this server has version "
                f"{VERSION!r} of {self._name!r}",
                HTTPStatus.NOT_FOUND,
            )

    async def _infer(self, request: Request) -> Reply:
        start = time.monotonic()
        reply = await _guarded(self._answer, request)
        self._metrics.count_request(int(reply.status))
        if reply.status == HTTPStatus.OK:
            self._metrics.observe(REQUEST_SECONDS, time.monotonic() - start)
        return reply

    async def _answer(self, request: Request) -> Reply:
        body = await request.read(self._most_bytes)
        length = request.number_in(JSON_LENGTH)
        json_bytes = len(body) if length is None else length
        inference = await _working_on(json_bytes, lambda: self._codec.decode(body, length))
        results = await self._batcher.infer(inference.inputs)
        size = sum(array.nbytes for array in results.values() if array is not None)
        return await _working_on(size, lambda: self._codec.encode(inference, results).compressed_for(request))

    def _metadata(self) -> dict[str, Any]:
        def describe(port: Port) -> dict[str, Any]:
            shape = [-1, *sizes_of(port)[1:]] if self._batcher.stacking.most_rows else sizes_of(port)
            return {"name": port.name, "datatype": DATATYPES[port.dtype], "shape": shape}

        return {"name": self._name, "versions": [VERSION], "platform": _PLATFORM} | {
            "inputs": [describe(port) for port in self._batcher.engine.inputs],
            "outputs": [describe(port) for port in self._batcher.engine.outputs],
        }

    def _configuration(self) -> dict[str, Any]:
        """As Triton's, in which a model that is batched leaves its first axis out."""
        most_rows = self._batcher.stacking.most_rows

        def describe(port: Port) -> dict[str, Any]:
            dims = sizes_of(port)[1:] if most_rows else sizes_of(port)
            return {"name": port.name, "data_type": f"TYPE_{DATATYPES[port.dtype]}", "dims": dims}

        configuration = {
            "name": self._name,
            "platform": _PLATFORM,
            "backend": _PLATFORM,
            "max_batch_size": most_rows,
            "input": [
                describe(port) | {"format": "FORMAT_NONE", "optional": port.is_optional}
                for port in self._batcher.engine.inputs
            ],
            "output": [describe(port) for port in self._batcher.engine.outputs],
        }
        delay = {"max_queue_delay_microseconds": round(self._batcher.delay * 1e6)}
        return configuration | ({"dynamic_batching": delay} if most_rows else {})

    async def _prometheus(self, _: Request) -> Reply:
        text = (await self._totals()).as_text(self._name)
        return Reply(text.encode(), {"content-type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _statistics(self, _: Request) -> Reply:
        totals = await self._totals()

        def durations(histogram: Histogram) -> dict[str, int]:
            return {"count": totals.count_of(histogram), "ns": round(totals.sum_of(histogram) * 1e9)}

        failures = sum(n for status, n in totals.requests_by_status().items() if status != HTTPStatus.OK)
        statistics = {
            "name": self._name,
            "version": VERSION,
            "inference_count": int(totals.sum_of(RUN_ROWS)),
            "execution_count": totals.count_of(RUN_ROWS),
            "inference_stats": {
                "success": durations(REQUEST_SECONDS),
                "fail": {"count": failures},
                "queue": durations(QUEUE_SECONDS),
                "compute_infer": durations(RUN_SECONDS),
            },
        }
        return Reply.of_json({"model_stats": [statistics]})


def _always(content: object) -> _Handler:
    async def handle(_: Request) -> Reply:
        return Reply.of_json(content)

    return handle


async def _guarded(handle: _Handler, request: Request) -> Reply:
    try:
        return await handle(request)
    except RequestError as error:
        return Reply.of_json({"error": str(error)}, error.status)
    except (ArgumentError, ModelError) as error:  # The model built, so these come of the request's data.
        return Reply.of_json({"error": str(error)}, HTTPStatus.BAD_REQUEST)
    except Exception as error:
        logging.getLogger("camshaft").exception("a request for %s failed", brief(request.path))
        return Reply.of_json({"error": f"{type(error).__name__}: {error}"}, HTTPStatus.INTERNAL_SERVER_ERROR)


async def _working_on(size: int, work: Callable[[], _T]) -> _T:
    """Long work leaves the event loop free for other requests."""
    return await asyncio.to_thread(work) if size > _BYTES_WORTH_A_THREAD else work()
