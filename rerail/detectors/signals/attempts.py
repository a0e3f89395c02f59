"""Reduce a call or an error to an `Attempt`, and relate it to the attempts before it."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from rerail.detectors.signals import novelty, outcome, words
from rerail.detectors.signals.words import cosine, unpack
from rerail.masking import mask, mask_text
from rerail.models.settings import Settings
from rerail.models.state import Attempt, RunState
from rerail.models.step import MAX_DEPTH, Step

WINDOW = 48  # attempts kept, so the longest cycle that can be seen going round twice has 24 calls
NEAR = 12  # attempts kept with their words
COMPARED = 8
GIST_CHARS = 160
SHOWN_BYTES = 240
TOOL_BYTES = 80
MASK_MARGIN = 400  # characters masked past the end of an excerpt, so that a credential is known before it is cut
ALIKE = 0.5  # word cosine from which two calls are worth comparing
ACK_WORDS = 12

_canonical = msgspec.json.Encoder(order="sorted").encode
_encode = msgspec.json.Encoder().encode


class Kinship(msgspec.Struct, gc=False):
    """How an attempt relates to the same actor's earlier ones, which are listed latest first, one per turn."""

    attempt: Attempt
    earlier: list[Attempt]
    same: list[Attempt]  # the same call, to the same end, with no change since
    alike: list[tuple[float, Attempt]]  # near calls with their word cosine
    echoes: list[Attempt]  # near calls with the same or nearly the same result
    before: Attempt | None = None  # the same call, whatever came of it
    fresh_words: float = 0.0  # in the arguments
    fresh_share: float = 0.0
    itemised: bool = False  # the previous call with another id, number or path in it
    rethought: float | None = None  # how like the previous call's reasoning this one's is


def name_key(name: str | int | None) -> int:
    return 0 if name is None else xxh32_intdigest(str(name).encode(errors="replace")) or 1


def call_key(tool: str | None, args: Any) -> int:
    return 0 if args is None else xxh3_64_intdigest(_canonical((tool, args))) or 1


def shown_text(attempt: Attempt) -> str:
    return _text_in(attempt.shown) if attempt.whole else attempt.shown


@lru_cache(4096)
def _text_in(args: str) -> str:
    return words.values_of(_parsed(msgspec.json.decode(args)))


def _parsed(args: Any) -> Any:
    """Arguments as a model wrote them, a JSON object in a string, are read as that object."""
    if isinstance(args, str) and args[:1] == "{" and args.count("{") + args.count("[") < MAX_DEPTH:
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(args)
    return args


def excerpt(text: str, size: int) -> str:
    return words.cut(mask_text(text[: 2 * size + MASK_MARGIN]), size)


def observe(settings: Settings, state: RunState, step: Step, growth: int | None) -> Kinship:
    """Add the step to the run's attempts. `growth` is how far the context grew, if that is known."""
    args, result = step.args, step.result
    if step.type == "error":
        args, result = step.content if args is None else args, step.content if result is None else result
    attempt = Attempt(state.spent.steps - 1, state.step, name_key(step.actor), name_key(step.turn), _tool(step.tool))
    parts = _parsed(args)
    said = "" if args is None else words.values_of(parts)
    asked = _note_call(attempt, step.tool, args, said)
    answer = result if isinstance(result, str) else "" if result is None else _encode(result).decode()
    answered, tokens = 0, 0
    attempt.failed = bool(step.is_error) or step.type == "error"
    if result is None:
        attempt.new_tokens = growth
    else:
        answered, tokens = _note_result(state, attempt, answer, said)

    kin = Kinship(attempt, [], [], [], [])
    _history(state, kin, answer)
    _compare(kin, asked, answered)
    if kin.alike and not kin.before:
        kin.itemised = _next_item(said, kin)
    if result is not None:
        if attempt.new_share is None:
            attempt.new_share = 0.0 if kin.echoes or attempt.repeat else 1.0
        elif attempt.repeat:
            attempt.new_share = 0.0
        attempt.new_tokens = round(tokens * attempt.new_share)
        state.read_tokens += tokens
        state.read_new += attempt.new_tokens
    if step.content:
        thought = words.mask_of(step.content[:300])
    else:
        thought = unpack(state.remarks[-1].words) if state.remarks else 0
    if thought and state.last_thought:
        kin.rethought = cosine(thought, unpack(state.last_thought))
    state.last_thought = words.pack(thought)

    attempt.excused |= _waits(settings, state, step, kin, said, answer) or settings.tools.exempts(step.tool)
    if kin.itemised and attempt.failed and not step.is_error and step.type != "error":
        attempt.excused = True  # looking for one thing after another, and not finding them
    attempt.changed = _changes(settings, step, kin, answer, answered, isinstance(parts, dict))
    attempt.stalled = _stalls(settings, kin)
    _remember(state, attempt)
    return kin


def _tool(name: str | None) -> str:
    return words.cut(name, TOOL_BYTES) if name and not (len(name) <= TOOL_BYTES and name.isascii()) else name or ""


def _note_call(attempt: Attempt, tool: str | None, args: Any, said: str) -> int:
    if args is None:
        return 0
    attempt.key = call_key(tool, args)
    asked = words.mask_of(words.ends(said, 1000))
    attempt.words = words.pack(asked)
    masked = mask(args)
    shown = _encode(masked) if len(said) <= SHOWN_BYTES else b""
    attempt.whole = 0 < len(shown) <= SHOWN_BYTES
    if attempt.whole:
        attempt.shown = shown.decode()
    else:
        attempt.shown = words.cut(said if masked is args else words.values_of(_parsed(masked)), SHOWN_BYTES)
    return asked


def _note_result(state: RunState, attempt: Attempt, answer: str, said: str) -> tuple[int, int]:
    raw = answer.encode(errors="replace")
    attempt.exact = xxh32_intdigest(raw) or 1
    gist = words.split(answer[:GIST_CHARS] if len(answer) > 2 * GIST_CHARS else answer)
    attempt.failed = attempt.failed or outcome.sounds_negative(answer, gist)
    if len(answer) > 2 * GIST_CHARS:
        gist[-1:] = words.split(answer[-GIST_CHARS:])[1:]  # without the two words that were cut through
    answered = words.join(gist)
    attempt.gist = words.pack(answered)
    for other in state.attempts[-3:]:
        if other.exact == attempt.exact and other.actor == attempt.actor and other.index >= state.horizon:
            attempt.new_share = 0.0
            return answered, len(raw) // 4
    if attempt.failed and len(said) > 40 and said[:20] in answer and said != answer:  # it quotes the call: no news
        novelty.absorb(state, said.encode(errors="replace"), attempt.actor)
    tokens, attempt.new_share = novelty.absorb(state, raw, attempt.actor)
    return answered, tokens


def _history(state: RunState, kin: Kinship, answer: str) -> None:
    """Find the actor's earlier attempts, and those that made the very same call."""
    attempt, earlier = kin.attempt, kin.earlier
    key, actor, turn, horizon = attempt.key or None, attempt.actor, attempt.turn, state.horizon
    unchanged = True
    for other in reversed(state.attempts):
        if other.index < horizon:
            break
        if other.key == key and other.actor == actor and not (other.turn and other.turn == attempt.turn):
            if _same_end(attempt, other, answer):
                attempt.repeat = True
                if unchanged and not (kin.same and other.turn and other.turn == kin.same[-1].turn):
                    kin.same.append(other)
            elif kin.before is None and attempt.exact and other.stable and not attempt.failed:
                attempt.excused = True  # the answer moved on
            kin.before = kin.before or other
        elif other.changed:
            unchanged = False
        if other.actor == actor and not (turn and other.turn == turn):
            turn = other.turn
            earlier.append(other)


def _compare(kin: Kinship, asked: int, answered: int) -> None:
    """Weigh the call's words, and its result's, against those of the latest attempts."""
    attempt, known = kin.attempt, 0
    for other in kin.earlier[:COMPARED]:
        theirs = unpack(other.words)
        known |= theirs
        if other.key == attempt.key != 0:
            likeness = 1.0
        else:
            likeness = cosine(asked, theirs) if other.tool == attempt.tool else 0.8 * cosine(asked, theirs)
        if likeness >= ALIKE:
            kin.alike.append((likeness, other))
        if likeness > attempt.likeness:
            attempt.likeness = likeness
        if not attempt.exact:
            continue
        if other.exact == attempt.exact or (
            other.failed == attempt.failed
            and (attempt.failed or (likeness >= ALIKE and (attempt.new_share or 0) < 0.7))
            and cosine(answered & ~asked, unpack(other.gist) & ~theirs) >= 0.9
        ):
            kin.echoes.append(other)
    if asked:
        size = words.count(asked)
        kin.fresh_words = size - words.shared(asked, known)
        kin.fresh_share = kin.fresh_words / size


def _same_end(attempt: Attempt, other: Attempt, answer: str) -> bool:
    if not attempt.exact or not other.exact:
        return False
    if other.exact == attempt.exact:
        attempt.stable = attempt.stable or other.stable
        return True
    if not attempt.stable:
        plainly_new = len(answer) > 1000 and (attempt.new_share or 0) > 0.7
        attempt.stable = attempt.exact if plainly_new else outcome.stable_key(words.ends(answer, 16_000))
    return attempt.stable == other.stable


def _next_item(said: str, kin: Kinship) -> bool:
    previous = next((other for other in kin.earlier[:4] if other.tool == kin.attempt.tool), None)
    if previous is None or len(said) > SHOWN_BYTES:
        return False
    before, now = shown_text(previous).split(), said.split()
    swapped = [new for old, new in zip(before, now, strict=False) if old != new]
    return len(before) == len(now) and 0 < len(swapped) <= 3 and any(_names_item(word) for word in swapped)


def _names_item(word: str) -> bool:
    return word.isascii() and (word.isupper() or not word.isalpha()) and word[0] != "-"


def _waits(settings: Settings, state: RunState, step: Step, kin: Kinship, said: str, answer: str) -> bool:
    """Whether the call is a wait, or a look at something after one."""
    rested = state.rested
    declared = outcome.declared_wait(f"{step.tool} {said[:200]}".lower()) if len(said) < 400 else 0.0
    state.rested = declared >= 2 and not kin.attempt.failed
    if state.rested or (settings.tools.polling and settings.tools.polls(step.tool)):
        return True
    if not (kin.attempt.repeat or kin.echoes or not kin.attempt.exact):
        return False
    if rested or state.gap >= settings.wait_s * (4 if len(answer) > 2000 else 1):
        return True
    return state.gap >= settings.wait_s / 6 and outcome.sounds_pending(answer)


def _changes(settings: Settings, step: Step, kin: Kinship, answer: str, answered: int, named: bool) -> bool:
    """Whether the call altered something: so it says, or so a new call that is merely acknowledged suggests."""
    attempt = kin.attempt
    if attempt.repeat or step.effect in ("read", "decide") or step.is_error or step.type == "error":
        return False
    if step.effect == "mutate" or settings.tools.mutates(step.tool):
        return True
    if attempt.failed or not attempt.key:
        return False
    if kin.before and attempt.exact:
        return kin.before.failed
    short = len(answer) <= 600
    if kin.itemised and short:
        return True
    echoed = len(answer) > 200 and bool(kin.echoes)
    if kin.fresh_words >= 8 and ((short and not echoed) or (attempt.new_share or 0) >= 0.3):
        return True
    if not attempt.exact:
        return kin.fresh_words >= 0.5
    if any(map(str.isalpha, answer[:80])):
        return words.count(answered) <= ACK_WORDS and short and (named or not kin.alike)
    return not answer.strip() and (kin.fresh_share >= 0.5 or attempt.likeness < ALIKE)


def _stalls(settings: Settings, kin: Kinship) -> bool:
    attempt = kin.attempt
    if attempt.changed or attempt.excused or attempt.new_tokens is None:
        return False
    if attempt.new_tokens >= settings.context_stall.min_new_tokens:
        return False
    return attempt.new_share is None or attempt.new_share < 0.5 or attempt.failed


def _remember(state: RunState, attempt: Attempt) -> None:
    attempts = state.attempts
    attempts.append(attempt)
    if len(attempts) > NEAR:
        old = attempts[-NEAR - 1]
        old.words = old.gist = b""
        if len(attempts) > WINDOW // 2:
            old = attempts[-WINDOW // 2 - 1]
            old.shown = old.tool = ""
            old.whole = False
            del attempts[:-WINDOW]
