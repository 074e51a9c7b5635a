"""What the Tools page shows for pasted hex or a dropped file. It runs as a process of its own for each request,
so that no input can hold up the agents: `python -m ode.web.decoder NAME < FILE`."""

import io
import sys
from itertools import islice
from typing import Any

import orjson

from ode.codecs.captured import Captured, Damage
from ode.codecs.envelope import find_frame
from ode.codecs.errors import CodecError, DecodeError
from ode.codecs.files import read_messages
from ode.codecs.j2735 import MESSAGE_NAMES, decode_frame

MAX_ITEMS = 100


def decode_file(data: bytes, name: str) -> dict[str, Any]:
    items = list(islice(read_messages(io.BytesIO(data), name), MAX_ITEMS + 1))
    return {
        "items": [{"where": item.where} | _decode(item) for item in items[:MAX_ITEMS]],
        "more": len(items) > MAX_ITEMS,
    }


def _decode(item: Captured | Damage) -> dict[str, Any]:
    if isinstance(item, Damage):
        return {"error": item.problem}
    if item.log and item.log.layout == "driverAlert":
        return {"type": "DriverAlert", "message": item.data.decode(errors="replace")}
    try:
        envelope = find_frame(item.data)
    except CodecError as error:
        return {"error": str(error), "hex": item.data.hex().upper()}
    frame = {
        "type": MESSAGE_NAMES.get(envelope.message_id),
        "layers": envelope.layers,
        "hex": envelope.frame.hex().upper(),
    }
    try:
        return frame | {"message": decode_frame(envelope.frame)}
    except DecodeError as error:
        return frame | {"error": str(error), "path": error.path, "bit": error.bit}


if __name__ == "__main__":
    sys.stdout.buffer.write(orjson.dumps(decode_file(sys.stdin.buffer.read(), sys.argv[1])))
