"""A signer and an SDX that speak the real ones' HTTP."""

import hashlib
import time
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

_LONGEST_VALIDITY_S = 7 * 24 * 3600


def wrap_as_signed(frame: bytes) -> bytes:
    """IEEE 1609.2 signed data around a TIM. Hashes stand in for the certificate and signature: no radio trusts it."""
    length = bytes([len(frame)]) if len(frame) < 0x80 else _long_length(len(frame))
    digest = hashlib.sha512(frame).digest()
    header, signer, signature = b"\x00\x01\x83", b"\x80" + digest[:8], b"\x80\x80" + digest
    return b"\x03\x81\x00\x40\x03\x80" + length + frame + header + signer + signature


def _long_length(length: int) -> bytes:
    octets = (length.bit_length() + 7) // 8
    return bytes([0x80 | octets]) + length.to_bytes(octets)


class SimulatedServices:
    def __init__(self, api_key: str) -> None:
        self._api_key = api_key
        self.deposits: deque[dict[str, Any]] = deque(maxlen=1000)
        self.outages: dict[str, int] = {}
        """The status with which a path is to fail."""
        self.url = ""

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator["SimulatedServices"]:
        app = web.Application()
        app.add_routes([web.post("/sign", self._sign), web.post("/api/deposit-multi", self._deposit)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            self.url = f"http://{host}:{runner.addresses[0][1]}"
            yield self
        finally:
            await runner.cleanup()

    async def _sign(self, request: web.Request) -> web.Response:
        if status := self.outages.get(request.path):
            return web.Response(status=status)
        body = await request.json()
        signed = wrap_as_signed(b64decode(body["message"]))
        expiry_s = int(time.time()) + min(body["sigValidityOverride"] // 1000, _LONGEST_VALIDITY_S)
        return web.json_response({"messageSigned": b64encode(signed).decode(), "messageExpiry": str(expiry_s)})

    async def _deposit(self, request: web.Request) -> web.Response:
        if status := self.outages.get(request.path):
            return web.Response(status=status)
        if request.headers.get("apikey") != self._api_key:
            return web.Response(status=401)
        self.deposits.extend((await request.json())["depositRequests"])
        return web.Response()
