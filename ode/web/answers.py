"""What the pages and the JSON API share: routing, errors, and answers that many browsers can share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import faust
import msgspec
from aiohttp import web

T = TypeVar("T")
Handler = Callable[[web.Request], Awaitable[web.Response]]

FRESH_S = 1.5


def route(app: faust.App, path: str, handler: Handler, method: str = "get") -> None:
    async def answer(view: faust.web.View, request: web.Request, **_: Any) -> web.Response:
        return await handler(request)

    app.page(path)(type("View", (faust.web.View,), {method: answer}))


def as_json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def refusal(status: Callable[..., web.HTTPError], why: str) -> web.HTTPError:
    return status(text=msgspec.json.encode({"error": why}).decode(), content_type="application/json")


def parameters(request: web.Request, shape: type[T]) -> T:
    """The path's and the query's values. Raises a 400."""
    try:
        return msgspec.convert({**request.query, **request.match_info}, shape, strict=False)
    except msgspec.ValidationError as error:
        raise refusal(web.HTTPBadRequest, str(error).replace("`$.", "`")) from None


class Shared(Generic[T]):
    """A value that is dear to work out, and so is worked out once however many ask for it within a moment."""

    def __init__(self, make: Callable[[], Awaitable[T]]) -> None:
        self._make = make
        self._lock = asyncio.Lock()
        self._made: tuple[float, T] | None = None

    async def get(self) -> T:
        async with self._lock:
            if self._made is None or time.monotonic() - self._made[0] > FRESH_S:
                value = await self._make()
                self._made = time.monotonic(), value
            return self._made[1]
