"""Text in a step that says nothing about the agent: rerail's own hints coming back, and stand-ins for content."""

from __future__ import annotations

import re

import msgspec

from rerail.detectors.signals import words
from rerail.models.step import Step

MARK = "[rerail]"
WRAPPING_CHARS = 60  # around a hint, such as a tag or "System note:"

_TO_LINE_END = re.compile(r"\s{0,4}\[rerail\][^\n]*")
_TO_STRING_END = re.compile(r'(?:\\n| ){0,4}\[rerail\](?:\\[^n]|[^"\\\n])*+')
_STAND_IN = re.compile(r"(?i)[\[<_(*]{1,3}(?:redacted|masked|omitted|hidden|filtered|not captured)[\]>_)*]{1,3}")
_COURTESY = frozenset(words.split("thank thanks welcome pleasure goodbye bye farewell gracias merci danke obrigado 谢"))


def without_own_words(text: str) -> str:
    in_json = text[:2] in ('{"', '["', "[{", "{\n")
    return (_TO_STRING_END if in_json else _TO_LINE_END).sub("", text)


def is_courtesy(text: str) -> bool:
    return len(text) < 120 and not any(map(str.isdigit, text)) and not _COURTESY.isdisjoint(words.split(text))


def cleaned(step: Step) -> Step | None:
    """The step as the detectors should see it; `None` if it only passes on a hint."""
    if step.content and MARK in step.content:
        rest = without_own_words(step.content)
        if len(rest) < WRAPPING_CHARS and step.type in ("message", "thought"):
            return None
        step = msgspec.structs.replace(step, content=rest)
    if type(step.result) is str and step.result.startswith(MARK) and not without_own_words(step.result):
        step = msgspec.structs.replace(step, result=None, blocked_by=step.blocked_by or MARK)
    if step.role == "user" and step.actor and is_courtesy(step.content or ""):  # an agent in a user's seat
        step = msgspec.structs.replace(step, role=None)
    if _stands_in(step.args) or _stands_in(step.result) or _stands_in(step.content):
        unknown = {name: None for name in ("args", "result", "content") if _stands_in(getattr(step, name))}
        step = msgspec.structs.replace(step, **unknown)
    return step


def _stands_in(value: object) -> bool:
    return type(value) is str and len(value) < 20 and _STAND_IN.fullmatch(value) is not None
