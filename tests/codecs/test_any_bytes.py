"""No bytes make a parser raise anything but our own error. Good samples are damaged, as noise alone gets nowhere."""

import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ode.codecs.errors import EncodeError
from ode.codecs.j2735 import decode_frame, encode_frame
from tests.support import wire
from tests.support.codec_properties import CHECKS

BSM, MAP = wire.bsm(), wire.large_map()
LOG = wire.log_record(wire.signed(BSM)) * 3
thorough = settings(max_examples=200)


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


SAMPLES = {
    "codec": [BSM, MAP],
    "envelope": [BSM, wire.wsmp(wire.signed(BSM)), b"vendor" + BSM, b"Version=0.7\nPayload=" + BSM.hex().encode()],
    "log": [b"\0" + data for data in (LOG, gzip.compress(LOG, mtime=0), zipped(LOG))],
    "file": [
        wire.pcap(1, [wire.ethernet(0x86DD, part) for part in wire.fragments(wire.ipv6, wire.udp(BSM), 24)]),
        wire.pcapng([(127, wire.radiotap(wire.wireless(0x0800, wire.ipv4(wire.udp(BSM)))))]),
        json.dumps({"time": "2025-06-25T09:35:58Z", "originIp": "10.0.0.5", "hex": BSM.hex()}, indent=1).encode(),
        f"BSM = {BSM.hex(' ')}\n".encode(),
    ],
}


@st.composite
def damaged(draw, samples):
    data = bytearray(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(0, 4))):
        at, patch = draw(st.integers(0, len(data))), draw(st.binary(max_size=4))
        data[at : at + draw(st.sampled_from([len(patch), len(patch), 0, 10_000]))] = patch
    return bytes(data)


@pytest.mark.parametrize("parser", CHECKS)
@thorough
@given(st.data())
def test_damaged_bytes_raise_only_our_errors(parser, data):
    CHECKS[parser](data.draw(damaged(SAMPLES[parser]) | st.binary()))


def containers(value):
    if isinstance(value, dict):
        yield value
        for member in value.values():
            yield from containers(member)


@thorough
@given(st.data(), st.none() | st.booleans() | st.integers() | st.floats() | st.text("0Aé.") | st.just([]) | st.just({}))
def test_any_json_in_any_member_is_refused_or_survives(data, replacement):
    jer = wire.bsm_jer()
    container = data.draw(st.sampled_from(list(containers(jer))))
    container[data.draw(st.sampled_from(list(container)))] = replacement
    try:
        frame = encode_frame(jer)
    except EncodeError:
        return
    assert not isinstance(replacement, bool)
    assert decode_frame(frame) == jer
