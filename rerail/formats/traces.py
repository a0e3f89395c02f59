"""Spans to step events.

Spans arrive as they end, in batches that may be late, repeated or out of order, and one call may show in several of
them. A `Trail` holds the little that must be remembered between batches to count each call once. Where it is in
doubt the mapper counts too few calls, because a call counted twice looks like a loop.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from rerail.formats import conventions
from rerail.formats.messages import Message, ToolUse
from rerail.formats.otlp import Span
from rerail.formats.values import Json, name

REMEMBERED = 64


class Sighting(msgspec.Struct, array_like=True):
    """A model call, a tool's span, or a tool call that a model's prompt told of."""

    kind: Literal["model", "tool", "told"]
    span_id: str
    parent_id: str
    start: int
    end: int
    event_id: str = ""
    tool: str | None = None
    call_id: str | None = None
    tokens: str = ""
    asked: list[str] = []  # the ids of the calls that a model asked for


class Trail(msgspec.Struct):
    """A run's latest sightings. It holds names, ids and counts, never content."""

    sightings: list[Sighting] = []
    lead: str | None = None  # the first agent named; any other is a sub-agent
    unspent: Json = {}  # the usage of a model call that said nothing, kept for the tool call that it asked for
    ended: bool = False
    forgetful: bool = False  # earlier batches could not be looked up


def by_run(spans: Iterable[Span]) -> dict[str, list[Span]]:
    """The spans that may matter, which are model calls, tool calls and roots, by run id."""
    runs = defaultdict(list)
    for span in spans:
        if span.trace_id and span.id and (not span.parent_id or conventions.kind_of(span)):
            runs[conventions.named_run(span) or span.trace_id].append(span)
    return runs


def trace_events(run_id: str, spans: list[Span], trail: Trail) -> Iterator[Json]:
    """The events in one batch of a run's spans. Updates `trail`."""
    batch = _Batch(trail)
    spans = sorted({span.id: span for span in spans}.values(), key=lambda span: (span.end, span.start))
    for span in spans:
        kind = conventions.kind_of(span)
        if kind and not any(seen.span_id == span.id for seen in trail.sightings):
            trail.lead = trail.lead or conventions.agent_name(span)
            (batch.add_model if kind == "model" else batch.add_tool)(span)
    for span in spans:
        # A root that ended before the work under it, as with a background job, does not end the run.
        ends = not span.parent_id and run_id == span.trace_id
        if ends and trail.sightings and all(seen.end <= span.end for seen in trail.sightings):
            trail.ended = True
            batch.emit(
                span, "end", {"type": "run_end", "status": "failed" if conventions.failed(span) else "completed"}
            )
    return (event | {"run_id": run_id} for event in batch.events.values())


class _Batch:
    def __init__(self, trail: Trail) -> None:
        self.trail = trail
        self.events: dict[str, Json] = {}

    def emit(self, span: Span, event_id: str, fields: Json) -> None:
        if event_id in self.events:
            self.fill(event_id, fields)
            return
        named = conventions.agent_name(span)
        self.events[event_id] = {
            "event_id": event_id,
            "agent": self.trail.lead or conventions.service_name(span),
            "actor": named if named != self.trail.lead and fields["type"] != "run_end" else None,
            "ts": span.end / 1e9 or None,
        } | fields

    def fill(self, event_id: str, fields: Json) -> None:
        """Add what a second view of an event knows, if the event has not left yet."""
        event = self.events.get(event_id, {})
        event |= {key: value for key, value in fields.items() if event.get(key) is None}

    def remember(self, sighting: Sighting) -> None:
        self.trail.sightings.append(sighting)
        del self.trail.sightings[:-REMEMBERED]

    def add_model(self, span: Span) -> None:
        usage, answer = conventions.usage(span), conventions.answer(span)
        new = Sighting("model", span.id, span.parent_id, span.start, span.end, span.id)
        new.tokens = f"{usage['input_tokens']}/{usage.get('output_tokens')}" if usage.get("input_tokens") else ""
        new.asked = [call.id for call in answer.calls[:REMEMBERED] if call.id]
        twin = next((seen for seen in self.trail.sightings if _same_model_call(seen, new)), None)
        self.add_prompt(span, conventions.prompt(span), repeated=twin is not None)
        wants_tools = bool(answer.calls) or conventions.stopped_for_tools(span)
        content = "\n".join(filter(None, [answer.reasoning, answer.text])) if wants_tools else answer.text
        if twin:
            new.event_id = twin.event_id
            self.fill(twin.event_id, {"content": content or None, **usage})
        elif conventions.failed(span):
            self.emit(span, span.id, {"type": "error", "content": conventions.failure(span), **usage})
        elif not wants_tools:
            self.emit(span, span.id, {"type": "message", "role": "assistant", "content": content, **usage})
        elif content:
            self.emit(span, span.id, {"type": "thought", "content": content, "turn": span.id, **usage})
        else:
            self.trail.unspent = usage
        self.remember(new)

    def add_prompt(self, span: Span, messages: list[Message], repeated: bool) -> None:
        """Take what is new since the model last spoke: the user's words, and the results of tools."""
        spoke = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=-1)
        words = [message.text for message in messages[spoke + 1 :] if message.role == "user" and message.text]
        opening = not self.trail.sightings and not self.trail.forgetful
        if opening:
            self.emit(span, "start", {"type": "run_start", "ts": span.start / 1e9 or None})
        if words and (opening or repeated):
            self.fill("start", {"goal": "\n".join(words)})
        self.add_told(span, messages, spoke)
        if words and not opening and not repeated:
            self.emit(span, f"{span.id}:user", {"type": "message", "role": "user", "content": "\n".join(words)})

    def add_told(self, span: Span, messages: list[Message], spoke: int) -> None:
        """Read the last turn's calls from the prompt, for agents whose tools have no spans."""
        turn = spoke
        while turn > 0 and messages[turn - 1].calls:
            turn -= 1
        uses = Counter(call.id for message in messages[: max(turn, 0)] for call in message.calls)
        tools = [seen for seen in self.trail.sightings if seen.kind == "tool"]
        for call in (call for message in messages[max(turn, 0) :] for call in message.calls if call.answered):
            uses[call.id] += 1
            if tools or self.trail.forgetful:
                if same := [seen for seen in tools if call.id and seen.call_id == call.id]:
                    self.fill(same[-1].event_id, call.fields())
                continue
            event_id = _call_event(call.id) if call.id and uses[call.id] == 1 else _call_event(call.id, uses[call.id])
            if not any(seen.event_id == event_id for seen in self.trail.sightings):
                self.add_call(span, event_id, call, {"ts": span.start / 1e9 or None})
                self.remember(Sighting("told", span.id, "", span.start, span.start, event_id, call.tool, call.id))

    def add_tool(self, span: Span) -> None:
        use = conventions.tool_use(span)
        new = Sighting("tool", span.id, span.parent_id, span.start, span.end, span.id, use.tool, use.id)
        earlier = self.trail.sightings
        if twin := next((seen for seen in reversed(earlier) if _same_tool_call(seen, new, earlier)), None):
            new.event_id = twin.event_id
            self.fill(twin.event_id, use.fields())
        else:
            # Named after the call, the event counts once even if another server is handling the call's other span.
            if use.id and _call_event(use.id) not in self.events and all(seen.call_id != use.id for seen in earlier):
                new.event_id = _call_event(use.id)
            took = (span.end - span.start) / 1e6 if 0 < span.start <= span.end else None
            self.add_call(span, new.event_id, use, {"duration_ms": took})
        self.remember(new)

    def add_call(self, span: Span, event_id: str, use: ToolUse, timing: Json) -> None:
        asking = [seen for seen in self.trail.sightings if use.id in seen.asked]
        # Models that use one id for every call give no way to tell their turns apart, if a span is late.
        turn = asking[0].event_id if len(asking) == 1 and event_id == _call_event(use.id) else None
        self.emit(span, event_id, use.fields() | timing | self.trail.unspent | {"turn": turn})
        self.trail.unspent = {}


def _call_event(call_id: str | None, use: int | None = None) -> str:
    return name(f"call{use or ''}:{call_id}") or ""


def _nested(one: Sighting, other: Sighting) -> bool:
    return one.parent_id == other.span_id or other.parent_id == one.span_id


def _within(one: Sighting, other: Sighting) -> bool:
    """One lasted throughout the other, and they are not siblings."""
    return one.parent_id != other.parent_id and (one.start - other.start) * (one.end - other.end) <= 0


def _same_model_call(seen: Sighting, new: Sighting) -> bool:
    """A framework and the model's SDK may each record the call."""
    alike = bool(new.tokens) and seen.tokens == new.tokens
    return seen.kind == "model" and (_nested(seen, new) or (alike and _within(seen, new)))


def _same_tool_call(seen: Sighting, new: Sighting, sightings: list[Sighting]) -> bool:
    if seen.kind == "model":
        return False
    both_have_ids = bool(seen.call_id and new.call_id)
    alike = seen.call_id == new.call_id if both_have_ids else seen.tool == new.tool
    if seen.kind == "told":
        return alike and new.start <= seen.end
    if not both_have_ids:
        return alike and (_nested(seen, new) or (seen.call_id != new.call_id and _within(seen, new)))
    # The same id after another model call is a new call: some models number their calls from 0 in every turn.
    after, before = sorted((seen.start, new.start))
    return alike and not any(other.kind == "model" and after < other.start <= before for other in sightings)
