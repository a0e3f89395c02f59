"""Calls and tools as messages name them."""

from __future__ import annotations

from rerail.detectors.signals.texts import shown_text
from rerail.models.state import Attempt

QUOTED_CHARS = 80
ADVICE = "Use what you already have, or try a different approach."


def quote(attempt: Attempt) -> str:
    """A call on one line, as `search("Norvik pricing")`."""
    text = " ".join(shown_text(attempt).split())
    text = text if len(text) <= QUOTED_CHARS else text[: QUOTED_CHARS - 1] + "…"
    return f'{attempt.tool or "a tool"}("{text}")' if text else f"{attempt.tool or 'a tool'}()"


def tools(attempts: list[Attempt]) -> str:
    return ", ".join(dict.fromkeys(attempt.tool for attempt in attempts if attempt.tool)) or "your tools"
