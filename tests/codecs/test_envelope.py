import pytest

from ode.codecs import envelope
from ode.codecs.envelope import find_frame, leading_frame
from ode.codecs.errors import CutOffFrameError, DecodeError, NoFrameError, UnwantedFrameError
from ode.codecs.j2735 import decode_frame
from tests.support.shared import shared_lines
from tests.support.wire import bsm, large_map, signed, unsecured, wsmp

BSM = bsm()


@pytest.fixture
def decoded(monkeypatch):
    """The frames that finding has tried to decode."""
    tried = []
    monkeypatch.setattr(envelope, "decode_frame", lambda frame: tried.append(frame) or decode_frame(frame))
    return tried


def test_every_envelope_vector_gives_its_frame():
    vectors = shared_lines("j2735/vectors/envelopes.jsonl")
    assert len(vectors) == 125
    for vector in vectors:
        found = find_frame(bytes.fromhex(vector["datagram"]))
        assert (found.frame.hex().upper(), found.signed) == (vector["frame"], vector["signed"]), vector["source"]
        assert found.offset == (vector.get("frame_offset") or 0)
        assert not vector["well_formed"] or list(found.layers) == vector["layers"]


def test_upstreams_datagrams_give_their_frames():
    samples = shared_lines("ode-json/datagrams.jsonl")
    assert len(samples) == 24
    for sample in samples:
        if sample["type"] is None:
            with pytest.raises(NoFrameError):
                find_frame(bytes.fromhex(sample["hex"]))
        else:
            found = find_frame(bytes.fromhex(sample["hex"]))
            assert (found.offset, found.frame.hex().upper()) == (sample["frameOffset"], sample["frameHex"])
            assert decode_frame(found.frame) == sample["data"]


@pytest.mark.parametrize("frame", [BSM, large_map()], ids=["bsm", "map"])
def test_a_well_formed_envelope_is_cut_without_decoding(frame, decoded):
    extended_wsmp = b"\x0b\x01\x0f\x01\xac\x01\xe0\x00\x00\x17\x01\x04\x01\x94" + wsmp(frame)[3:]
    for datagram in (frame, unsecured(frame), signed(frame), wsmp(frame), wsmp(signed(frame)), extended_wsmp):
        assert find_frame(datagram).frame == frame
    assert decoded == []


@pytest.mark.parametrize(
    "header",
    [
        b"\x00",
        b"\x00\x14\x02\xaa\xbb",
        b"\x00\x13" + bytes([len(BSM) + 2]) + b"\xaa\xbb",
        b"\x00\x20" + bytes([len(BSM)]),
        b"\x00\x1f\x81\x00",
        b"\x00\xf0\x01\x00",
        b"\x00\x2b\x01\x00",
        b"\x03\x82\x01",
    ],
    ids=["zero", "short", "exact", "psid", "too-long", "test-message", "null-message", "encrypted"],
)
def test_a_vendor_header_that_reads_as_something_else_is_skipped(header):
    found = find_frame(header + BSM)
    assert (found.frame, found.offset, found.layers) == (BSM, len(header), ("unknown",))


def test_the_signed_header_is_found_behind_any_other():
    assert find_frame(wsmp(signed(BSM))).signed_offset == 4
    assert find_frame(b"vendor" + signed(BSM)).signed_offset == 6
    assert find_frame(b"\x00\x20" + bytes([len(signed(BSM))]) + signed(BSM)).signed_offset == 3
    assert find_frame(b"vendor" + unsecured(BSM)).signed_offset is None


def test_immediate_forward_offsets_count_in_the_payload():
    found = find_frame(b"Version=0.7\r\nType=BSM\r\nPayload=" + unsecured(BSM).hex().encode() + b"\r\n")
    assert found.data[found.offset :] == found.frame == BSM


def test_a_damaged_frame_is_returned_so_that_decoding_can_name_the_field():
    damaged = BSM[:10] + b"\xff" * 5 + BSM[15:]
    with pytest.raises(DecodeError, match=r"coreData\.lat"):
        decode_frame(find_frame(damaged + b"trailer").frame)


def test_a_frame_of_another_type_is_told_from_no_frame():
    with pytest.raises(UnwantedFrameError, match="BasicSafetyMessage"):
        find_frame(BSM, {18, 19})
    assert find_frame(BSM, {20}).message_id == 20


@pytest.mark.parametrize(
    ("datagram", "error", "message"),
    [
        (b"", NoFrameError, "ends after 0 byte"),
        (b"hello, world", NoFrameError, "12 bytes that start 68656C6C"),
        (BSM[:30], CutOffFrameError, "needs 40 bytes and has 30"),
        (b"\x03\x82" + bytes(60), NoFrameError, "encrypted"),
        (b"Version=0.7\nPayload=xyz\n", NoFrameError, "no Payload line of hex"),
    ],
)
def test_no_frame_comes_with_its_cause(datagram, error, message):
    with pytest.raises(error, match=message):
        find_frame(datagram)


@pytest.mark.parametrize("bait", [b"\x00\x12\x10", b"\x00\x12\xbf\x00", b"\x00\x14\xc1"])
def test_a_hostile_datagram_has_a_bounded_cost(bait, decoded):
    with pytest.raises(NoFrameError):
        find_frame(b"\xff" + bait * (65_000 // len(bait)))
    assert len(decoded) <= 64
    assert sum(map(len, decoded)) <= 16_384


def test_the_leading_frame_is_cut_by_its_length_alone():
    assert leading_frame(BSM + b"signature") == BSM
    assert [leading_frame(data) for data in (b"", BSM[:-1], unsecured(BSM), b"\x00\x63\x01\x00")] == [None] * 4
