"""The short, masked form in which a step is shown to an operator."""

from __future__ import annotations

from typing import Any

import msgspec

from rerail.masking import mask, mask_text
from rerail.models.step import Step
from rerail.models.summary import Reading
from rerail.streams.store.records import Entry, pack

KEPT_STEPS = 5000
PREVIEW = 160
_MARGIN = 200  # read past the cut, so that a credential which straddles it is still recognised
_FAR = 20_000

_json = msgspec.json.Encoder().encode


def entry(step: Step, reading: Reading, at: float) -> bytes:
    return pack(
        Entry(
            reading,
            step.type,
            at,
            step.actor,
            step.tool,
            step.parent_step,
            step.turn,
            None if step.args is None else preview(step.args),
            None if step.result is None else preview(step.result),
            None if step.content is None else preview(step.content),
            step.is_error,
            step.blocked_by,
            step.input_tokens,
            step.role,
            step.to,
        )
    )


def preview(value: Any, length: int = PREVIEW) -> str:
    """The start of a JSON value, masked.

    >>> preview({"user": "ada", "password": "hunter2"})
    '{"user":"ada","password":"[masked]"}'
    """
    if type(value) is str:
        head = value[: length + _MARGIN]
        text = mask_text(head)
        if len(text) < len(head) < len(value):  # masking has pulled the margin into view
            text = mask_text(value[:_FAR])
    else:
        text = _json(mask(value))[: 4 * length + 4].decode(errors="ignore")
    return text if len(text) <= length else text[:length] + "…"
