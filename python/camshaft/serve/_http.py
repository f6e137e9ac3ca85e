"""The bodies of requests and replies: their limits and their compression."""

import asyncio
import json
import reprlib
import zlib
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Self

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_MOST_SILENT_SECONDS = 20


def brief(value: object) -> str:
    """Something from a request, short enough for a message."""
    shortener = reprlib.Repr()
    shortener.maxstring, shortener.maxlist, shortener.maxlevel = 100, 10, 2
    return shortener.repr(value)


class RequestError(Exception):
    """The client's fault."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: AsyncIterable[bytes]

    def number_in(self, header: str) -> int | None:
        text = self.headers.get(header.lower())
        if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 20):
            raise RequestError(f"the header {header} is {brief(text)}, which is not a number of bytes")
        return None if text is None else int(text)

    async def read(self, most_bytes: int) -> bytes:
        """The body, decompressed. It is refused as soon as it is known to be too large."""
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", *_WINDOW_BITS):
            raise RequestError(
                f"the Content-Encoding {brief(encoding)} is not supported: use gzip, deflate or none",
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            )
        _require_within(self.number_in("Content-Length") or 0, most_bytes, "body")
        body = await self._receive(most_bytes)
        return body if encoding == "identity" else _decompress(body, encoding, most_bytes)

    async def _receive(self, most_bytes: int) -> bytes:
        """A body that never ends would hold one of the replica's few places for good."""
        chunks, size = [], 0
        try:
            async with asyncio.timeout(_MOST_SILENT_SECONDS) as deadline:
                async for chunk in self.body:
                    chunks.append(chunk)
                    size += len(chunk)
                    _require_within(size, most_bytes, "body")
                    deadline.reschedule(asyncio.get_running_loop().time() + _MOST_SILENT_SECONDS)
        except TimeoutError:
            raise RequestError(
                f"the body stopped after {size} bytes, and nothing more came for {_MOST_SILENT_SECONDS} s: "
                "Content-Length must be the number of bytes that are sent",
                HTTPStatus.REQUEST_TIMEOUT,
            ) from None
        return b"".join(chunks)


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    status: int = HTTPStatus.OK

    @classmethod
    def of_json(cls, content: object, status: int = HTTPStatus.OK) -> Self:
        return cls(json.dumps(content).encode(), {"content-type": "application/json"}, status)

    def compressed_for(self, request: Request) -> Self:
        for offer in request.headers.get("accept-encoding", "").lower().replace(" ", "").split(","):
            encoding, _, weight = offer.partition(";q=")
            if encoding in _WINDOW_BITS and (not weight or weight.strip("0.")):
                body = zlib.compress(self.body, zlib.Z_BEST_SPEED, _WINDOW_BITS[encoding])
                return replace(self, body=body, headers={**self.headers, "content-encoding": encoding})
        return self


def _require_within(size: int, most_bytes: int, what: str) -> None:
    if size > most_bytes:
        raise RequestError(
            f"the request's {what} is over the limit of {most_bytes} bytes: send less at once, or start the "
            "server with a larger --max-request",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )


def _decompress(body: bytes, encoding: str, most_bytes: int) -> bytes:
    stream = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        plain = stream.decompress(body, most_bytes + 1)
    except zlib.error as error:
        raise RequestError(f"the body is not in {encoding}, as its Content-Encoding says: {error}") from None
    _require_within(len(plain), most_bytes, "decompressed body")
    if not stream.eof or stream.unused_data:
        raise RequestError(f"the body is not one whole {encoding} stream")
    return plain
