"""An RSU's store-and-repeat table behind a real SNMPv3 agent, in both MIBs.

It shares no table with `ode.tim.rows`, so that a wrong column there is refused here.
"""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from pysnmp.carrier.asyncio.dgram import udp
from pysnmp.entity import config
from pysnmp.entity.engine import SnmpEngine
from pysnmp.entity.rfc3413 import cmdrsp
from pysnmp.entity.rfc3413.context import SnmpContext
from pysnmp.proto.rfc1902 import Integer32, OctetString
from pysnmp.proto.rfc1905 import noSuchInstance
from pysnmp.smi import error
from pysnmp.smi.instrum import AbstractMibInstrumController


class _Layout(NamedTuple):
    payload: int
    status: int
    octet_strings: frozenset[int]


_LAYOUTS = {
    (1, 0, 15628, 4, 1, 4, 1): _Layout(9, 11, frozenset({2, 7, 8, 9})),
    (1, 3, 6, 1, 4, 1, 1206, 4, 2, 18, 3, 2, 1): _Layout(7, 9, frozenset({2, 5, 6, 7, 11})),
}
_TABLE_SIZE = (1, 3, 6, 1, 4, 1, 1206, 4, 2, 18, 3, 1, 0)
_ACTIVE, _CREATE_AND_GO, _DESTROY = 1, 4, 6


class SimulatedRsu(AbstractMibInstrumController):  # type: ignore[misc]
    def __init__(self, username: str, password: str, size: int = 100) -> None:
        self._username = username.encode()
        self._password = password
        self._size = size
        self.rows: dict[tuple[_Layout, int], dict[int, Any]] = {}
        self.port = 0

    def payloads(self) -> dict[int, bytes]:
        """What it is broadcasting, by row."""
        return {index: bytes(row[layout.payload]) for (layout, index), row in self.rows.items()}

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator["SimulatedRsu"]:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
            listener.bind((host, port))
            self.port = listener.getsockname()[1]
            engine = SnmpEngine(OctetString(b"\x80\x00\x00\x00\x05" + os.urandom(8)))
            config.add_transport(engine, udp.DOMAIN_NAME, udp.UdpTransport().open_server_mode(sock=listener.dup()))
        key = self._password.encode()
        config.add_v3_user(engine, self._username, config.USM_AUTH_HMAC96_SHA, key, config.USM_PRIV_CFB128_AES, key)
        context = SnmpContext(engine)
        context.unregister_context_name(b"")
        context.register_context_name(b"", self)
        cmdrsp.GetCommandResponder(engine, context)
        cmdrsp.SetCommandResponder(engine, context)
        try:
            yield self
        finally:
            engine.close_dispatcher()

    def read_variables(self, *bindings: Any, **context: Any) -> list[tuple[Any, Any]]:
        return [(oid, self._read(tuple(oid))) for oid, _ in bindings]

    def _read(self, oid: tuple[int, ...]) -> Any:
        if oid == _TABLE_SIZE:
            return Integer32(self._size)
        if layout := _LAYOUTS.get(oid[:-2]):
            return self.rows.get((layout, oid[-1]), {}).get(oid[-2], noSuchInstance)
        return noSuchInstance

    def write_variables(self, *bindings: Any, **context: Any) -> Any:
        """Change one row, wholly or not at all."""
        first = tuple(bindings[0][0])
        where = {"name": first, "idx": 0}
        layout, index = _LAYOUTS.get(first[:-2]), first[-1]
        if layout is None or not 1 <= index <= self._size:
            raise error.NoCreationError(**where)
        cells = {oid[-2]: value for oid, value in bindings}
        if any(isinstance(value, OctetString) != (column in layout.octet_strings) for column, value in cells.items()):
            raise error.WrongTypeError(**where)

        slot, action = (layout, index), int(cells.pop(layout.status, _ACTIVE))
        if action == _CREATE_AND_GO and slot not in self.rows and layout.payload in cells:
            self.rows[slot] = cells | {layout.status: Integer32(_ACTIVE)}
        elif action == _ACTIVE and slot in self.rows:
            self.rows[slot].update(cells)
        elif action == _DESTROY and slot in self.rows:
            del self.rows[slot]
        else:
            raise error.InconsistentValueError(**where)
        return bindings
