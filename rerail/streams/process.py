"""Logging and signals for a process that runs until it is told to stop."""

from __future__ import annotations

import logging
import signal
import threading
import warnings

from rerail.masking import mask_text


class _Masked(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask_text(super().format(record))


def start_logging(level: int = logging.INFO) -> None:
    """To stderr, with credentials masked, tracebacks included."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Masked("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("rerail").setLevel(level)
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", module="mode|asyncio")  # as Faust stops
    for chatty in ("aiokafka", "faust", "mode"):  # they log every retry; rerail reports an outage once
        logging.getLogger(chatty).setLevel(logging.CRITICAL)


def stop_on_signals(stop: threading.Event | None = None) -> threading.Event:
    """An event that SIGTERM and Ctrl-C set."""
    event = stop or threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: event.set())
    return event
