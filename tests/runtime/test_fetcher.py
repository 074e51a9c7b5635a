from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from ode.flow.counts import COUNTS
from ode.runtime.fetcher import Cursor, _unpack


def batch(offset, *header_names):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 10_000)
    for number, name in enumerate(header_names):
        builder.append(number, 1, None, b"value", [(name, b"")])
    data = builder.build().replace(b"??", b"\xff\xfe")
    data[:8] = offset.to_bytes(8)
    data[17:21] = calc_crc32c(bytes(data[21:])).to_bytes(4)
    return bytes(data)


def test_a_header_name_that_is_not_text_costs_only_the_rest_of_its_batch_and_is_counted():
    cursor, before = Cursor("topic", 0, 0), COUNTS["unreadable_records"]
    records = _unpack(batch(0, "ok", "??") + batch(2, "ok"), cursor)
    assert ([record.offset for record in records], cursor.position) == ([0, 2], 3)
    assert COUNTS["unreadable_records"] - before == 1


def test_reading_resumes_inside_a_batch_and_steps_over_our_own():
    cursor = Cursor("topic", 0, 1, handled={3: 5})
    records = _unpack(batch(0, "a", "b", "c") + batch(3, "d", "e") + batch(5, "f"), cursor)
    assert [record.offset for record in records] == [1, 2, 5]
