"""The API of the Tools page."""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from subprocess import PIPE
from typing import Annotated

import faust
import msgspec
from aiohttp import web

from ode.runtime.node import Node
from ode.tim.status import DeliveryLog
from ode.web.answers import as_json, parameters, refusal, route

MAX_DECODE_BYTES = 4_000_000
DECODE_TIMEOUT_S = 30
"""The wait for its turn included."""
MAX_DELIVERIES = 50


class _File(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=255, pattern=r"^[^\x00]*$")] = "input"


def register(app: faust.App, node: Node) -> None:
    async def deliveries(request: web.Request) -> web.Response:
        return as_json(node.view(DeliveryLog).recent(MAX_DELIVERIES))

    route(app, "/api/tims", deliveries)
    route(app, "/api/decode", partial(_decode, asyncio.Lock()), "post")


async def _decode(turn: asyncio.Lock, request: web.Request) -> web.Response:
    name = parameters(request, _File).name
    try:
        async with asyncio.timeout(DECODE_TIMEOUT_S):
            data = await request.clone(client_max_size=MAX_DECODE_BYTES + 1).read()
            async with turn:
                return web.Response(body=await _run_decoder(data, name), content_type="application/json")
    except web.HTTPRequestEntityTooLarge:
        too_large = partial(web.HTTPRequestEntityTooLarge, MAX_DECODE_BYTES, request.content_length or 0)
        raise refusal(too_large, f"The input is over {MAX_DECODE_BYTES:,} bytes: use `ode decode`.") from None
    except TimeoutError:
        raise refusal(web.HTTPRequestTimeout, f"Decoding took over {DECODE_TIMEOUT_S} s: use `ode decode`.") from None


async def _run_decoder(data: bytes, name: str) -> bytes:
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "ode.web.decoder", name, stdin=PIPE, stdout=PIPE
    )
    try:
        output, _ = await process.communicate(data)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise refusal(web.HTTPInternalServerError, "The decoder failed: the worker's log says why.")
    return output
