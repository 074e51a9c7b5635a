"""Keeps a fault that lasts from filling the log."""

import logging

_QUIET_S = 30
_MAX_KINDS = 1000


class _FirstOfItsKind(logging.Filter):
    """Lets each line of code log once in a while, and then says how often it was held back."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[str, int, str], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not logging.WARNING <= record.levelno < logging.CRITICAL:
            return True
        if len(self._seen) > _MAX_KINDS:
            self._seen.clear()
        kind = (record.pathname, record.lineno, str(record.msg))
        logged_s, held = self._seen.get(kind, (0, 0))
        if record.created - logged_s < _QUIET_S:
            self._seen[kind] = (logged_s, held + 1)
            return False
        self._seen[kind] = (record.created, 0)
        if held:
            record.msg = f"{record.msg} (and {held} more like it)"
        return True


def limit_repeats(logger: logging.Logger) -> None:
    for handler in logger.handlers:
        handler.addFilter(_FirstOfItsKind())
    # aiokafka logs each failed connection and routine rebalance as an error. We report those that matter in one line.
    # Faust's timers complain whenever a backlog keeps the loop busy.
    for name in ("aiokafka", "mode.timers"):
        logging.getLogger(name).setLevel(logging.CRITICAL if logger.level >= logging.WARNING else logger.level)


def log_to_standard_error() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    limit_repeats(logging.getLogger())
