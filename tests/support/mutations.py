"""JSON records with something wrong in them, as an outside producer might send."""

import json

from hypothesis import strategies as st

_REMOVE = object()
_DEEP = "[" * 600 + "]" * 600
_ODD_VALUES = st.sampled_from(
    [
        *(
            _REMOVE,
            None,
            True,
            1.5,
            1e308,
            0,
            -1,
            255,
            28_800,
            65_535,
            527_040,
            900_000_000,
            900_000_001,
            2**63,
            10**40,
        ),
        *(
            "",
            "F",
            "zz",
            "\ud800",
            "é" * 300,
            "0001-01-01T00:00:00+23:00",
            "9999-12-31T23:59:59Z",
            "2024-06-12",
            "DEEP",
        ),
        *([], [[]], [None], ["x"], [{}], {}, {"value": 1}, {"regional": []}),
    ]
)


def _places(value, place=()):
    members = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for step, member in members:
        yield (*place, step)
        yield from _places(member, (*place, step))


@st.composite
def mutated(draw, messages):
    """The bytes of one of `messages`, with one member removed or replaced, or one byte changed."""
    message = json.loads(json.dumps(draw(st.sampled_from(messages))))
    if draw(st.integers(0, 7)) == 7:
        data = bytearray(json.dumps(message).encode())
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
        return bytes(data)
    *steps, last = draw(st.sampled_from(list(_places(message))))
    parent = message
    for step in steps:
        parent = parent[step]
    parent[last] = draw(_ODD_VALUES)
    if parent[last] is _REMOVE:
        del parent[last]
    return json.dumps(message).replace('"DEEP"', _DEEP).encode()
