"""What runs in Ray's workers."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import ray
import starlette.requests
import starlette.responses

from .._options import Options
from ._batcher import Batcher
from ._confinement import confine_replica
from ._endpoint import Endpoint
from ._http import Request, RequestError
from ._metrics import Metrics
from ._settings import Settings
from ._stacking import Stacking

_SECONDS_BETWEEN_REPORTS = 0.5


class Ledger:
    """The metrics of all the replicas, which outlast any one of them."""

    def __init__(self) -> None:
        self._totals = Metrics()

    def add(self, taken: Mapping[tuple[str, int], float]) -> Metrics:
        self._totals.add(taken)
        return self._totals


class Replica:
    """`packed` is a reference to a `PackedEngine`, and `ledger` a handle to a `Ledger`."""

    def __init__(
        self, packed: Any, options: Options, stacking: Stacking, settings: Settings, ledger: Any
    ) -> None:
        confine_replica()
        self._ledger = ledger
        self._metrics = Metrics()
        self._batcher = Batcher(
            ray.get(packed).load(**options), stacking, self._metrics, settings.max_delay / 1000
        )
        self._endpoint = Endpoint(
            settings.name, self._batcher, settings.max_request, self._metrics, self._report
        )
        self._route = settings.route.rstrip("/")
        self._reporter: asyncio.Task[None] | None = None

    async def __call__(self, request: starlette.requests.Request) -> starlette.responses.Response:
        self._reporter = self._reporter or asyncio.create_task(self._keep_reporting())
        path = request.scope["path"].removeprefix(self._route)
        reply = await self._endpoint.respond(
            Request(request.method, path, request.headers, _body_of(request))
        )
        return starlette.responses.Response(reply.body, int(reply.status), reply.headers)

    async def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        await self._batcher.check_device()

    async def _report(self) -> Metrics:
        return await self._ledger.add.remote(self._metrics.take())

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            with suppress(ray.exceptions.RayError):  # The ledger is restarting.
                await self._report()


async def _body_of(request: starlette.requests.Request) -> AsyncIterator[bytes]:
    try:
        async for chunk in request.stream():
            yield chunk
    except starlette.requests.ClientDisconnect:
        raise RequestError("the client left before it had sent the whole body") from None
