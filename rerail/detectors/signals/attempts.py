"""Reduce a call or an error to an `Attempt`, and add it to the run's window."""

from __future__ import annotations

from typing import Any

import msgspec
from xxhash import xxh32_intdigest

from rerail.detectors.signals import novelty, outcome, purpose, words
from rerail.detectors.signals.kinship import Kinship, relate
from rerail.detectors.signals.own_words import MARK, without_own_words
from rerail.detectors.signals.texts import call_key, name_key, text_of
from rerail.masking import mask
from rerail.models.settings import Settings
from rerail.models.state import Attempt, RunState
from rerail.models.step import Step

WINDOW = 48  # attempts kept, so the longest cycle that can be seen going round twice has 24 calls
WITH_WORDS = 10
WITH_TEXT = 12
GIST_CHARS = 160
SHOWN_BYTES = 240
TOOL_BYTES = 80

_encode = msgspec.json.Encoder().encode


def observe(settings: Settings, state: RunState, step: Step, growth: int | None) -> Kinship:
    """`growth` is how far the context grew, if that is known."""
    args, result, tool = step.args, step.result, step.tool or ""
    if step.type == "error":
        args, result = step.content if args is None else args, step.content if result is None else result
    if len(tool) > TOOL_BYTES // 4:
        tool = tool.encode(errors="replace")[:TOOL_BYTES].decode(errors="ignore")
    attempt = Attempt(state.spent.steps - 1, state.step, name_key(step.actor), name_key(step.turn), tool)
    attempt.failed = bool(step.is_error) or step.type == "error"

    said = answer = ""
    asked = answered = tokens = 0
    if args is not None:
        said = text_of(args)
        asked = _note_call(attempt, step.tool, args, said)
    if result is not None:
        answer = result if isinstance(result, str) else _encode(result).decode()
        if MARK in answer:
            answer = without_own_words(answer)
        answered, tokens = _note_result(state, attempt, answer, said)
    kin = relate(state, attempt, said, asked, answer, answered)

    if result is None:
        attempt.new_tokens = growth
    else:
        if attempt.repeat or attempt.new_share is None:
            attempt.new_share = 0.0 if attempt.repeat or kin.echoes else 1.0
        attempt.new_tokens = round(tokens * attempt.new_share)
        state.read_tokens += tokens
        state.read_new += attempt.new_tokens
    _note_reasoning(state, kin, step.content)
    purpose.classify(settings, state, step, kin, said, answer)
    if settings.tools.exempt and settings.tools.exempts(step.tool):
        attempt.excused, attempt.stalled = True, False
        attempt.changed = step.effect == "mutate" or settings.tools.mutates(step.tool)
        if not attempt.changed and (attempt.new_tokens or 0) < settings.context_stall.min_new_tokens:
            kin.ignored = True
            return kin
    _remember(state.attempts, attempt)
    return kin


def _note_call(attempt: Attempt, tool: str | None, args: Any, said: str) -> int:
    attempt.key = call_key(tool, args)
    asked = words.mask_of(words.ends(said, 1000))
    attempt.words = words.pack(asked)
    masked = mask(args)
    shown = _encode(masked) if len(said) <= SHOWN_BYTES else b""
    attempt.whole = 0 < len(shown) <= SHOWN_BYTES
    if attempt.whole:
        attempt.shown = shown.decode()
    else:
        attempt.shown = words.cut(said if masked is args else text_of(masked), SHOWN_BYTES)
    return asked


def _note_result(state: RunState, attempt: Attempt, answer: str, said: str) -> tuple[int, int]:
    raw = answer.encode(errors="replace")
    attempt.exact = xxh32_intdigest(raw) or 1
    gist = words.split(answer[:GIST_CHARS] if len(answer) > 2 * GIST_CHARS else answer)
    attempt.failed = attempt.failed or outcome.sounds_negative(answer, gist)
    if len(answer) > 2 * GIST_CHARS:
        gist[-1:] = words.split(answer[-GIST_CHARS:])[1:]  # without the two words that were cut through
    if attempt.failed:
        gist = [word for word in gist if len(word) < 5 or not word.isdigit()]  # ports, times and ids
    answered = words.join(gist)
    attempt.gist = words.pack(answered)
    for other in state.attempts[-3:]:
        if other.exact == attempt.exact and other.actor == attempt.actor and other.index >= state.horizon:
            attempt.new_share = 0.0
            return answered, len(raw) // 4
    if attempt.failed and len(said) > 40 and said != answer:  # an error that quotes the call is no news
        novelty.absorb(state, said.encode(errors="replace"), attempt.actor)
    tokens, attempt.new_share = novelty.absorb(state, raw, attempt.actor)
    return answered, tokens


def _note_reasoning(state: RunState, kin: Kinship, content: str | None) -> None:
    """The reasoning behind a call comes with it, or in the thought before it."""
    thought = words.mask_of(content[:300]) if content else words.unpack(state.remarks[-1].words) if state.remarks else 0
    if thought and state.last_thought:
        kin.rethought = words.cosine(thought, words.unpack(state.last_thought))
    state.last_thought = words.pack(thought)


def _remember(attempts: list[Attempt], attempt: Attempt) -> None:
    attempts.append(attempt)
    if len(attempts) > WITH_WORDS:
        old = attempts[-WITH_WORDS - 1]
        old.words = old.gist = b""
        if len(attempts) > WITH_TEXT:
            old = attempts[-WITH_TEXT - 1]
            old.tool, old.shown, old.whole = "", "", False
            del attempts[:-WINDOW]
