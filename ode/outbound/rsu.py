"""Write, list and delete the rows of an RSU's store-and-repeat table.

pysnmp takes tens of milliseconds of CPU to import, to build an engine and to derive a key. It gets a thread and a loop
of its own, so that the messages being decoded on the worker's loop do not wait for that.
"""

import asyncio
import logging
import threading
from collections.abc import Coroutine, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from ode.outbound.errors import DeliveryError, RowError
from ode.outbound.peer import Peer
from ode.settings.tim import TimSettings
from ode.tim import rows
from ode.tim.credentials import Login
from ode.tim.destinations import Rsu, Snmp

T = TypeVar("T")

logger = logging.getLogger(__name__)

_DEFAULT_TIMEOUT_MS = 5000
_OIDS_PER_GET = 50
_MOST_ROWS = 1000


class RsuTable:
    """Its methods raise `DeliveryError`."""

    def __init__(self, settings: TimSettings, rsu: Rsu, login: Login) -> None:
        timeout_ms = rsu.rsu_timeout or _DEFAULT_TIMEOUT_MS
        self._peer = Peer(rsu.rsu_target, settings.ode_rsu_snmp_port, login, timeout_ms, rsu.rsu_retries)
        self._mib = rows.MIBS[rsu.snmp_protocol or settings.default_snmp_protocol]
        self._usual_size = settings.ode_rsu_srmslots

    async def write(self, index: int, snmp: Snmp, payload: bytes, *, signed: bool, create: bool) -> str | None:
        """Return once the row reads back with this payload. The result is a warning, if another column does not."""
        row = rows.build_row(self._mib, snmp, payload, signed=signed, create=create)
        try:
            await self._set({self._mib.oid(column, index): value for column, value in row.items()})
        except RowError:
            # A SET that is repeated, after a lost reply or a restart, is refused because of its own earlier success.
            if await self._differences(index, row):
                raise
            return None
        if row.get("status") == rows.DESTROY:
            return "the request's snmp.status of 6 deleted the row"
        different = await self._differences(index, row)
        if "payload" in different:
            raise DeliveryError("the RSU accepted the row, but does not hold the TIM when it is read back")
        return f"the row reads back with a different {', '.join(different)}" if different else None

    async def delete(self, index: int) -> None:
        await self._set({self._mib.oid("status", index): rows.DESTROY})

    async def rows_in_use(self) -> list[int]:
        (size,) = await self._get([self._mib.size_oid]) if self._mib.size_oid else [None]
        last = min(size, _MOST_ROWS) if isinstance(size, int) and size > 0 else self._usual_size
        # The MIBs count from 1, but a request with no rsuIndex writes row 0 on an RSU that allows it.
        indexes = range(last + 1)
        used = []
        for start in indexes[::_OIDS_PER_GET]:
            batch = indexes[start : start + _OIDS_PER_GET]
            states = await self._get([self._mib.oid("status", index) for index in batch])
            used += [index for index, state in zip(batch, states, strict=True) if state == rows.ACTIVE]
        return used

    async def _differences(self, index: int, row: rows.Row) -> list[str]:
        values = await self._get([self._mib.oid(column, index) for column in row])
        return rows.differences(row, dict(zip(row, values, strict=True)))

    async def _get(self, oids: Sequence[str]) -> list[rows.Value | None]:
        async def call() -> list[rows.Value | None]:
            from ode.outbound import snmp

            return await snmp.get(self._peer, oids)

        return await _on_snmp_thread(call())

    async def _set(self, values: Mapping[str, rows.Value]) -> None:
        async def call() -> None:
            from ode.outbound import snmp

            await snmp.put(self._peer, values)

        await _on_snmp_thread(call())


async def _on_snmp_thread(call: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, _snmp_loop()))


@cache
def _snmp_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    # pysnmp raises on a datagram that is late or garbled. The call that waited for it times out.
    loop.set_exception_handler(lambda _, event: logger.info("Dropped an SNMP reply: %s", type(event.get("exception"))))
    threading.Thread(target=loop.run_forever, name="snmp", daemon=True).start()
    return loop
