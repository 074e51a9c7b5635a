"""For each RSU and file: what was received, what was published, and what was rejected and why."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from ode.flow.records import Record

MAX_SENDERS = 10_000
"""For each partition. Further senders share one account."""
OTHER_SENDERS = "(other senders)"
UNKNOWN_SENDER = "(unknown sender)"
KEPT_MS = 7 * 24 * 3_600_000
"""How long the account of a sender that has gone quiet is kept."""
_MAX_SOURCES = 64
_MAX_SENDER_LENGTH = 255


class Account(msgspec.Struct):
    received: int = 0
    published: dict[str, int] = {}
    """By kind of message."""
    rejected: dict[str, int] = {}
    """By reason."""
    last_received_ms: int = 0
    counted: dict[str, int] = {}
    """The highest message number counted, for each topic and source. Numbers rise, so a lower one is a repeat."""

    def publish(self, kind: str) -> None:
        self.published[kind] = self.published.get(kind, 0) + 1

    def reject(self, reason: str) -> None:
        self.rejected[reason] = self.rejected.get(reason, 0) + 1


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self.changed: set[str] = set()

    def receive(self, record: Record) -> Account | None:
        """Count a record in. Returns the account to note its outcome in, or None if it was counted before."""
        sender = record.trace.sender or UNKNOWN_SENDER
        account = self.accounts.get(sender)
        if account is None:
            sender = sender if len(self.accounts) < MAX_SENDERS else OTHER_SENDERS
            account = self.accounts.setdefault(sender, Account())

        source, _, number_text = record.trace.id.rpartition(":")
        stream, number = f"{record.topic} {source}", int(number_text)
        if number <= account.counted.get(stream, -1):
            return None
        # Moved to the end, so that the stream forgotten first is the one heard longest ago.
        account.counted.pop(stream, None)
        account.counted[stream] = number
        if len(account.counted) > _MAX_SOURCES:
            del account.counted[next(iter(account.counted))]

        account.received += 1
        account.last_received_ms = record.trace.stamp_us // 1000
        self.changed.add(sender)
        return account


def statement(accounts: Iterable[tuple[str, Account]]) -> dict[str, Any]:
    """The totals, and each sender's share. A sender may come more than once, from several partitions."""
    total: list[Account] = []
    by_sender: dict[str, list[Account]] = {}
    for sender, account in accounts:
        total.append(account)
        by_sender.setdefault(sender, []).append(account)
    return {**_sum(total), "senders": {sender: _sum(by_sender[sender]) for sender in sorted(by_sender)}}


def _sum(accounts: list[Account]) -> dict[str, Any]:
    published: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for account in accounts:
        published.update(account.published)
        rejected.update(account.rejected)
    return {
        "received": sum(account.received for account in accounts),
        "published": published.total(),
        "rejected": rejected.total(),
        "messages": dict(published),
        "reasons": dict(rejected),
        "lastReceivedAt": max((account.last_received_ms for account in accounts), default=0),
    }


class _Metadata(msgspec.Struct, rename="camel"):
    origin_ip: str | None = None
    log_file_name: str | None = None


class _OdeRecord(msgspec.Struct):
    metadata: _Metadata


_decode_ode_record = msgspec.json.Decoder(_OdeRecord).decode


def sender_named_in(value: bytes | None) -> str:
    """Whose account an outside producer's record belongs in."""
    try:
        metadata = _decode_ode_record(value or b"").metadata
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return ""
    return (metadata.origin_ip or metadata.log_file_name or "")[:_MAX_SENDER_LENGTH]
