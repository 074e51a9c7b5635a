"""The SNMP client against real agents: the simulator's for row logic, and Net-SNMP's as an independent check."""

import asyncio
import os
import shlex
import shutil
import subprocess

import pytest

from ode.local.ports import free_port
from ode.outbound.errors import DeliveryError, NoAnswerError, RowError
from ode.outbound.rsu import RsuTable
from ode.simulator.roadside_rsu import SimulatedRsu
from ode.tim.credentials import Login
from ode.tim.destinations import Rsu, Snmp
from ode.tim.fields import validate
from tests.support.tim import PASSWORD, USERNAME, dead_rsu, request, rsu, settings, until

SNMP = validate(Snmp, request()["request"]["snmp"])
LARGEST = (bytes(range(256)) * 9)[:2302]
PROTOCOLS = ("NTCIP1218", "FOURDOT1")


def table(port, username=USERNAME, password=PASSWORD, **members):
    return RsuTable(settings(rsu_port=port), validate(Rsu, rsu(**members)), Login(username, password))


def write(rows, index, payload=b"tim", create=True, snmp=SNMP):
    return rows.write(index, snmp, payload, signed=False, create=create)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_fault_12_rows_are_created_updated_listed_by_number_and_deleted(agent, protocol):
    rows = table(agent.port, snmpProtocol=protocol)
    assert await write(rows, 7, LARGEST) is None
    await write(rows, 100)
    await write(rows, 100, b"newer", create=False)
    assert agent.payloads() == {7: LARGEST, 100: b"newer"}
    assert await rows.rows_in_use() == [7, 100]
    await rows.delete(7)
    assert await rows.rows_in_use() == [100]
    with pytest.raises(RowError, match="Error code 12"):
        await rows.delete(7)


async def test_an_rsu_that_gives_its_size_is_queried_to_the_end():
    async with SimulatedRsu(USERNAME, PASSWORD, size=120).listening("127.0.0.1", free_port()) as large:
        await write(table(large.port), 120)
        assert await table(large.port).rows_in_use() == [120]


async def test_creating_the_same_row_again_succeeds_but_a_different_one_is_refused(agent):
    rows = table(agent.port)
    await write(rows, 7)
    await write(rows, 7)
    for change in ({"payload": b"other"}, {"snmp": SNMP.model_copy(update={"interval": 5})}):
        with pytest.raises(RowError, match="already in use"):
            await write(rows, 7, **change)
    assert agent.payloads() == {7: b"tim"}


async def test_the_row_is_read_back(agent, monkeypatch):
    store = agent.write_variables

    def dropping(column):
        def write_variables(*bindings, **context):
            store(*(binding for binding in bindings if binding[0][-2] != column))
            return bindings

        monkeypatch.setattr(agent, "write_variables", write_variables)

    dropping(4)
    assert await write(table(agent.port), 7) == "the row reads back with a different interval"
    dropping(7)
    with pytest.raises(DeliveryError, match="does not hold the TIM"):
        await write(table(agent.port), 7, b"newer", create=False)


async def test_a_wrong_login_fails_and_does_not_disturb_the_right_one(agent):
    wrong_password, right, wrong_user = await asyncio.gather(
        write(table(agent.port, password="not the password"), 1),
        write(table(agent.port), 2),
        write(table(agent.port, username="nobody"), 3),
        return_exceptions=True,
    )
    assert (type(wrong_password), str(wrong_password)) == (DeliveryError, "the RSU refused the password")
    assert (type(wrong_user), str(wrong_user)) == (DeliveryError, "the RSU does not know the user name")
    assert (right, agent.payloads()) == (None, {2: b"tim"})


async def test_a_login_may_be_long_and_need_not_be_ascii():
    login = ("é" * 16, "contraseña-€" * 21)
    async with SimulatedRsu(*login).listening("127.0.0.1", free_port()) as agent:
        await write(table(agent.port, *login), 1)
        assert agent.payloads() == {1: b"tim"}


async def test_a_silent_rsu_gets_as_many_tries_as_the_request_asks():
    with dead_rsu("127.0.0.1", 0) as silent:
        with pytest.raises(NoAnswerError):
            await table(silent.getsockname()[1], rsuTimeout=100, rsuRetries=2).delete(1)
        silent.setblocking(False)
        assert all(silent.recv(9999) for _ in range(3))
        with pytest.raises(BlockingIOError):
            silent.recv(9999)


async def test_an_rsu_that_was_swapped_for_another_is_discovered_again():
    async with SimulatedRsu(USERNAME, PASSWORD).listening("127.0.0.1", free_port()) as first:
        await write(table(first.port), 1)
    await asyncio.sleep(0)
    async with SimulatedRsu(USERNAME, PASSWORD).listening("127.0.0.1", first.port) as second:
        await write(table(second.port, rsuTimeout=500, rsuRetries=10), 2)
        assert second.payloads() == {2: b"tim"}


ENTRIES = {
    "NTCIP1218": ("1.3.6.1.4.1.1206.4.2.18.3.2.1", "oiioooiiio"),
    "FOURDOT1": ("1.0.15628.4.1.4.1", "oiiiioooii"),
}


@pytest.fixture
async def snmpd(tmp_path):
    """Row 7 of both tables, with the MIBs' types, and row 9 in use. It has no row logic."""
    port, log = free_port(), tmp_path / "log"
    lines = [
        f"agentaddress udp:127.0.0.1:{port}",
        'createUser net-snmp SHA "net-snmp-password" AES "net-snmp-password"',
        "rwuser net-snmp priv",
        "override .1.3.6.1.4.1.1206.4.2.18.3.2.1.9.9 integer 1",
        "override .1.0.15628.4.1.4.1.11.9 integer 1",
    ]
    for entry, kinds in ENTRIES.values():
        for column, kind in enumerate(kinds, 2):
            lines.append(f"override -rw .{entry}.{column}.7 " + ("integer 0" if kind == "i" else 'octet_str ""'))
    (tmp_path / "agent.conf").write_text("\n".join(lines) + "\n")
    program = shutil.which("snmpd", path=os.environ["PATH"] + ":/usr/sbin") or pytest.fail("snmpd is not installed")
    arguments = ["-f", "-Lf", log, "-C", "-c", tmp_path / "agent.conf", "-I", "override,vacm_conf,usmConf"]
    variables = {"MIBS": "", "SNMP_PERSISTENT_DIR": str(tmp_path / "state")}
    process = await asyncio.create_subprocess_exec(program, *arguments, env=variables)
    try:
        await until(lambda: log.exists() and "NET-SNMP version" in log.read_text())
        yield port, variables
    finally:
        process.terminate()
        await process.wait()


@pytest.mark.system
async def test_hundreds_of_calls_at_once_do_not_time_each_other_out(snmpd):
    rows = table(snmpd[0], "net-snmp", "net-snmp-password", rsuTimeout=5000)
    assert await asyncio.gather(*(rows.delete(7) for _ in range(600))) == [None] * 600


@pytest.mark.system
@pytest.mark.parametrize(("protocol", "payload_column"), [("NTCIP1218", 7), ("FOURDOT1", 9)])
async def test_net_snmp_takes_and_returns_the_row(snmpd, protocol, payload_column):
    port, variables = snmpd
    rows = table(port, "net-snmp", "net-snmp-password", snmpProtocol=protocol)
    assert await write(rows, 7, LARGEST) is None

    login = shlex.split("-v3 -l authPriv -u net-snmp -a SHA -A net-snmp-password -x AES -X net-snmp-password")
    command = [
        shutil.which("snmpget"),
        *login,
        "-Oqvx",
        f"127.0.0.1:{port}",
        f"{ENTRIES[protocol][0]}.{payload_column}.7",
    ]
    printed = await asyncio.to_thread(subprocess.check_output, command, env=variables, text=True)
    assert bytes.fromhex(printed.replace('"', "")) == LARGEST
    assert await rows.rows_in_use() == [9]
    with pytest.raises(RowError, match="notWritable"):
        await write(rows, 8)
    with pytest.raises(DeliveryError, match="refused the password"):
        await write(table(port, "net-snmp", "not the password", snmpProtocol=protocol), 7)
