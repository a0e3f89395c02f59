"""Recognises a parsed JSON value by its content and maps it to step events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rerail.formats.agent_run import agent_run_events, is_agent_run
from rerail.formats.atif import atif_events, is_atif
from rerail.formats.chat import chat_events, find_messages
from rerail.formats.messages import is_message
from rerail.formats.otlp import Span, is_otlp, spans_from_json
from rerail.formats.traces import Trail, by_run, trace_events
from rerail.formats.values import Json, name, tables
from rerail.formats.whole_run import is_whole_run, whole_run_events
from rerail.models.step import MAX_NAME

Found = tuple[str, Any]  # a place in the file, and what should be an event


class Documents:
    """Takes a file's values in order. Spans and lone messages are held until `finish`: their runs cross lines."""

    def __init__(self, source: str) -> None:
        self.recognised = False
        self._source = source
        self._spans: dict[str, list[Span]] = {}
        self._messages: list[Json] = []
        self._run_ids: set[str] = set()

    def add(self, value: Any, place: str, outermost: bool = True) -> Iterator[Found]:
        if isinstance(value, list) and any(map(is_message, value)):
            yield from self._run(chat_events(tables(value)), place)
        elif isinstance(value, list) and outermost:
            for number, item in enumerate(value, 1):
                yield from self.add(item, f"{place}: item {number}", outermost=False)
        elif not isinstance(value, dict) or ("run_id" in value and "type" in value):
            yield place, value
        elif is_otlp(value):
            self.recognised = True
            for run_id, spans in by_run(spans_from_json(value)).items():
                self._spans.setdefault(run_id, []).extend(spans)
        elif is_atif(value):
            for trajectory in (value, *tables(value.get("subagent_trajectories"))):
                own = name(trajectory.get("trajectory_id") or trajectory.get("session_id"))
                yield from self._run(atif_events(trajectory), place, own)
        elif is_agent_run(value):
            yield from self._run(agent_run_events(value), place, name(value.get("id")))
        elif is_whole_run(value):
            yield from self._run(whole_run_events(value), place, name(value["run_id"]))
        elif messages := find_messages(value):
            yield from self._run(chat_events(messages), place, name(value.get("run_id")))
        elif is_message(value):
            self.recognised = True
            self._messages.append(value)
        elif outermost and any(map(is_agent_run, tables(value.get("runs")))):
            yield from self.add(value["runs"], place)
        else:
            yield place, value

    def finish(self) -> Iterator[Found]:
        if self._messages:
            yield from self._run(chat_events(self._messages), self._source)
        for run_id, spans in self._spans.items():
            yield from ((f"{self._source}: trace {run_id}", event) for event in trace_events(run_id, spans, Trail()))

    def _run(self, events: Iterable[Json], place: str, run_id: str | None = None) -> Iterator[Found]:
        """A run without an id of its own, or with one that is taken, is named after the file."""
        self.recognised = True
        if run_id is None or run_id in self._run_ids:
            run_id = (f"{self._source}#{len(self._run_ids) + 1}" if self._run_ids else self._source)[-MAX_NAME:]
        self._run_ids.add(run_id)
        return ((place, event | {"run_id": run_id}) for event in events)
