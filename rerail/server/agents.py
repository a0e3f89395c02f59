"""What agents call: steps in, interventions out."""

from __future__ import annotations

from time import monotonic
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response

from rerail.errors import BadEvent, Unavailable
from rerail.formats.values import parse_json, to_step
from rerail.models.decision import Decision
from rerail.models.step import Step
from rerail.server import metrics
from rerail.server.access import Agent
from rerail.server.backend import Services
from rerail.server.openapi import described
from rerail.server.publisher import Record, record
from rerail.server.wire import answer, read_body
from rerail.streams.store.feed import START

MAX_EVENTS = 10_000
MAX_WAIT_S = 60
MAX_POLLS = 3000  # below the feed's connections to Redis, which hooks need too
SLICE_S = 2.0  # how soon a poll notices that its caller has gone, or that the server is stopping
FOR_AGENTS = frozenset({"hint", "block", "unblock", "pause", "resume", "abort", "ok"})
NO_CONTROL = "`control` events are not accepted here; operators call /v1/runs/{run_id}/pause, resume or abort"

router = APIRouter(prefix="/v1", tags=["agents"])


class Rejection(msgspec.Struct):
    index: int
    error: str


class Receipt(msgspec.Struct, omit_defaults=True):
    accepted: int
    rejected: list[Rejection]
    error: str | None = None  # when no event was accepted


class Intervention(Decision, kw_only=True):
    """A decision, with the `after` value that asks for the ones that follow it."""

    cursor: str


@router.post("/steps", openapi_extra=described(Step | list[Step], Receipt))
async def report_steps(_: Agent, request: Request, services: Services) -> Response:
    """Take one event or a list. Answers once Kafka has them; a bad event costs a list nothing else."""
    records, rejected = await read_body(request, _sort_out)
    metrics.EVENTS.labels("steps", "rejected").inc(len(rejected))
    if rejected and not records:
        return answer(Receipt(0, rejected, rejected[0].error), 403 if rejected[0].error == NO_CONTROL else 400)
    await services.publisher.publish(records, "steps")
    return answer(Receipt(len(records), rejected))


@router.get("/runs/{run_id:path}/interventions", openapi_extra=described(gives=list[Intervention]))
async def read_interventions(
    _: Agent,
    request: Request,
    services: Services,
    run_id: str,
    after: Annotated[str, Query(description="the `cursor` of the last intervention seen")] = START,
    wait: Annotated[float, Query(ge=0, description=f"seconds to wait for one; at most {MAX_WAIT_S} are used")] = 0,
) -> Response:
    """What the run's agent should do, oldest first. Alerts are for people, and are left out."""
    if wait and services.polls >= MAX_POLLS:
        raise Unavailable(f"this server already holds {MAX_POLLS:,} long polls")
    deadline, cursor = monotonic() + min(wait, MAX_WAIT_S), after or START
    found: list[Intervention] = []
    services.polls += 1
    try:
        with metrics.WAITING.track_inprogress():
            while not found:
                page = await services.feed.read(run_id, cursor, min(deadline - monotonic(), SLICE_S))
                for cursor, decision in page:
                    if decision.action in FOR_AGENTS:
                        found.append(Intervention(**msgspec.structs.asdict(decision), cursor=cursor))
                if not page and (monotonic() >= deadline or services.closing() or await request.is_disconnected()):
                    break
    finally:
        services.polls -= 1
    return answer(found, headers={"Rerail-Cursor": cursor})


def _sort_out(raw: bytes) -> tuple[list[Record], list[Rejection]]:
    events = parse_json(raw)
    events = events if isinstance(events, list) else [events]
    if len(events) > MAX_EVENTS:
        raise HTTPException(413, f"a list may have {MAX_EVENTS:,} events at most")
    records, rejected = [], []
    for index, event in enumerate(events):
        try:
            if isinstance(event, dict) and event.get("type") == "control":
                raise BadEvent(NO_CONTROL)
            records.append(record(to_step(event)))
        except BadEvent as error:
            rejected.append(Rejection(index, str(error)))
    return records, rejected
