"""A Kafka record becomes a step with its log time, or a dead letter with its reason."""

from __future__ import annotations

import msgspec

from rerail.errors import BadEvent
from rerail.masking import mask_text
from rerail.models.step import Step, decode_step
from rerail.streams.handler import Record
from rerail.streams.store.journal import preview

KEPT_CHARACTERS = 4000
_OLDEST_S = 30 * 86400


def read_step(record: Record) -> Step:
    step = decode_step(record.value or b"")
    if record.key != step.run_id.encode():  # or a run's events would be spread over partitions, and lose their order
        raise BadEvent(f"the Kafka key is {'missing' if record.key is None else 'wrong'}: it must be the `run_id`")
    return step


def log_time(record: Record, now: float) -> float:
    """The broker's stamp. Where the topic keeps the producer's instead, that one, unless it is wild."""
    stamp = (record.timestamp or 0) / 1000
    return stamp if record.timestamp_type == 1 or now - _OLDEST_S < stamp <= now else now


def dead_letter(record: Record, reason: str) -> bytes:
    text = (record.value or b"").decode(errors="replace")
    try:
        event = preview(msgspec.json.decode(text), KEPT_CHARACTERS)  # as a value, since keys tell what is secret
    except (msgspec.DecodeError, RecursionError):
        event = preview(text.replace("\0", ""), KEPT_CHARACTERS)  # NULs, as in UTF-16, would hide credentials
    return msgspec.json.encode(
        {
            "v": 1,
            "reason": mask_text(reason),
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "key": None if record.key is None else preview(record.key.decode(errors="replace")),
            "bytes": len(record.value or b""),
            "event": event,
        }
    )
