"""Work done once for each content."""

from typing import TypeVar

V = TypeVar("V")

_ENTRY_OVERHEAD_BYTES = 400


class ContentCache(dict[bytes, V]):
    """Bounded in bytes, as senders choose the size of an entry. When full it starts afresh."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0

    def keep(self, content: bytes, result: V, result_bytes: int) -> V:
        size = len(content) + result_bytes + _ENTRY_OVERHEAD_BYTES
        if self._bytes + size > self._max_bytes:
            self.clear()
            self._bytes = 0
        self._bytes += size
        self[content] = result
        return result
