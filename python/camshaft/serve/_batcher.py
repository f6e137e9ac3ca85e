"""Gathers the requests that arrive while the engine is busy into its next run."""

import asyncio
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .._engine import Engine
from .._errors import ArgumentError, DeviceError, ModelError
from ._metrics import QUEUE_SECONDS, RUN_ROWS, RUN_SECONDS, Metrics
from ._stacking import Stacking, Tensors


@dataclass(eq=False)
class _Waiting:
    inputs: Tensors
    rows: int
    kind: Hashable
    arrival: float
    answer: asyncio.Future[Tensors]


class Batcher:
    """For one event loop. A batch that is not full waits for more until its oldest request is `delay` old."""

    def __init__(self, engine: Engine, stacking: Stacking, metrics: Metrics, delay: float = 0) -> None:
        self.engine = engine
        self.stacking = stacking
        self.delay = delay
        self._metrics = metrics
        self._queue: list[_Waiting] = []
        self._arrived = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "camshaft")  # The CPU's team of threads belongs to its caller.
        self._device_has_failed = False

    async def infer(self, inputs: Tensors) -> Tensors:
        """Raises what the engine would for this request alone."""
        rows = self.stacking.rows_in(inputs)
        kind = self.stacking.kind_of(inputs) if rows else object()
        answer: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(inputs, rows, kind, time.monotonic(), answer))
        self._arrived.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await answer

    async def check_device(self) -> None:
        """Raises `DeviceError` if a failure has left the device unusable, as a GPU's faults do."""
        if self._device_has_failed:
            zeros = {port.name: np.zeros(port.usual_shape, port.dtype) for port in self.engine.inputs}
            # In turn with the requests: a second context might not fit beside theirs.
            with suppress(ArgumentError, ModelError):  # The model may refuse zeros.
                await asyncio.get_running_loop().run_in_executor(self._thread, self.engine.run, zeros)
            self._device_has_failed = False

    async def _work(self) -> None:
        while batch := self._next_batch():
            oldest = batch[0]
            patience = oldest.arrival + self.delay - time.monotonic()
            if patience > 0 and 0 < self._rows_like(oldest) < self.stacking.most_rows:
                self._arrived.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._arrived.wait(), patience)
                continue
            for request in batch:
                self._metrics.observe(QUEUE_SECONDS, time.monotonic() - request.arrival)
            await self._run(batch)

    def _rows_like(self, request: _Waiting) -> int:
        return sum(other.rows for other in self._queue if other.kind == request.kind)

    def _next_batch(self) -> list[_Waiting]:
        """The oldest request, and those of its kind that fit beside it."""
        self._queue = [request for request in self._queue if not request.answer.done()]  # Or was cancelled.
        batch = self._queue[:1]
        room = self.stacking.most_rows - sum(request.rows for request in batch)
        for request in self._queue[1:]:
            if request.kind == batch[0].kind and request.rows <= room:
                batch.append(request)
                room -= request.rows
        return batch

    async def _run(self, batch: list[_Waiting]) -> None:
        start = time.monotonic()
        try:
            answers = await asyncio.get_running_loop().run_in_executor(
                self._thread, self.stacking.run, self.engine, [request.inputs for request in batch]
            )
        except Exception as error:
            self._device_has_failed |= isinstance(error, DeviceError)
            if len(batch) > 1:  # Nothing says whose fault it was, until each has run alone.
                for request in batch:
                    await self._run([request])
            elif not batch[0].answer.done():
                batch[0].answer.set_exception(error)
            return
        self._metrics.observe(RUN_SECONDS, time.monotonic() - start)
        self._metrics.observe(RUN_ROWS, sum(max(request.rows, 1) for request in batch))
        for request, outputs in zip(batch, answers, strict=True):
            if not request.answer.done():
                request.answer.set_result(outputs)
