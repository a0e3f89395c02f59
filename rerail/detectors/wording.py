"""The words that rerail says to agents, and how it knows them when they come back."""

from __future__ import annotations

import re

from rerail.detectors.signals.texts import shown_text
from rerail.models.state import Attempt

MARK = "[rerail]"
QUOTED_CHARS = 80

_OWN = re.compile(r"\s*" + re.escape(MARK) + r"[^\n]*")


def without_own_words(text: str) -> str:
    return _OWN.sub("", text)


def quote(attempt: Attempt) -> str:
    """A call on one line, as `search("Norvik pricing")`."""
    text = " ".join(shown_text(attempt).split())
    text = text if len(text) <= QUOTED_CHARS else text[: QUOTED_CHARS - 1] + "…"
    return f'{attempt.tool or "a tool"}("{text}")' if text else f"{attempt.tool or 'a tool'}()"


def tools(attempts: list[Attempt]) -> str:
    return ", ".join(dict.fromkeys(attempt.tool for attempt in attempts if attempt.tool)) or "your tools"
