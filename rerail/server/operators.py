"""What operators call: runs, their control, and the settings."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta
from starlette.concurrency import run_in_threadpool

from rerail.models.config import Config
from rerail.models.decision import Decision
from rerail.models.settings import YEAR_S
from rerail.models.summary import RunSummary
from rerail.server.access import Operator
from rerail.server.backend import Services
from rerail.server.openapi import described
from rerail.server.wire import answer, read_json
from rerail.streams.store import Fleet, Revision

router = APIRouter(prefix="/v1", tags=["operators"])

Person = Annotated[str, Meta(max_length=100, description="who acts, for the record")]


class Act(msgspec.Struct, forbid_unknown_fields=True):
    note: Annotated[str, Meta(max_length=1000, description="shown to the agent")] | None = None
    by: Person | None = None
    ttl_s: Annotated[float, Meta(gt=0, le=YEAR_S, description="how long a pause waits")] | None = None


class Sent(msgspec.Struct):
    event_id: str


class Rollback(msgspec.Struct, forbid_unknown_fields=True):
    version: Annotated[int, Meta(description="by default, the one before the current one")] | None = None
    by: Person | None = None


class SettingsInForce(msgspec.Struct):
    version: int
    values: Annotated[dict[str, Any], Meta(description="only what has been set")]
    effective: Annotated[dict[str, Any], Meta(description="every setting")]


@router.get("/runs", openapi_extra=described(gives=Fleet))
def list_runs(
    _: Operator,
    services: Services,
    agent: str | None = None,
    detector: str | None = None,
    phase: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> Response:
    """Open runs, the most stuck first."""
    return answer(services.runs.fleet(agent=agent, detector=detector, phase=phase, limit=limit))


@router.get("/runs/{run_id:path}/decisions", openapi_extra=described(gives=list[Decision]))
def read_decisions(_: Operator, services: Services, run_id: str) -> Response:
    """The run's decisions with its alerts, oldest first."""
    return answer(services.runs.decisions(run_id))


@router.get("/runs/{run_id:path}", openapi_extra=described(gives=RunSummary))
def read_run(_: Operator, services: Services, run_id: str) -> Response:
    if summary := services.runs.summary(run_id):
        return answer(summary)
    raise HTTPException(404, "no such run")


@router.post("/runs/{run_id:path}/{action}", openapi_extra=described(Act, Sent, required=False))
async def control_run(
    caller: Operator, request: Request, services: Services, run_id: str, action: Literal["pause", "resume", "abort"]
) -> Response:
    """Answers once Kafka has the act. Its decision follows a moment later."""
    act = await read_json(request, Act)
    await run_in_threadpool(services.publisher.check)  # refuse at once, not after a wait, while Kafka is down
    send = services.controls.send
    event_id = await run_in_threadpool(send, run_id, action, by=act.by or caller.name, note=act.note, ttl_s=act.ttl_s)
    return answer(Sent(event_id))


@router.get("/settings", openapi_extra=described(gives=SettingsInForce))
def read_settings(_: Operator, services: Services) -> Response:
    return _in_force(services.settings.current())


@router.patch("/settings", openapi_extra=described(dict[str, Any], SettingsInForce))
async def change_settings(
    caller: Operator,
    request: Request,
    services: Services,
    by: Annotated[str | None, Query(max_length=100)] = None,
    note: Annotated[str, Query(max_length=1000)] = "",
) -> Response:
    """Lay the body over the settings in force. `null` restores a default."""
    changes = await read_json(request, dict[str, Any])
    return _in_force(await run_in_threadpool(services.settings.change, changes, by or caller.name, note))


@router.get("/settings/history", openapi_extra=described(gives=list[Revision]))
def read_history(_: Operator, services: Services, limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> Response:
    """Versions of the settings, newest first."""
    return answer(services.settings.history(limit))


@router.post("/settings/rollback", openapi_extra=described(Rollback, SettingsInForce, required=False))
async def roll_back(caller: Operator, request: Request, services: Services) -> Response:
    """Make a new version with the values of an earlier one."""
    wanted = await read_json(request, Rollback)
    return _in_force(await run_in_threadpool(services.settings.rollback, wanted.version, wanted.by or caller.name))


def _in_force(config: Config) -> Response:
    return answer(SettingsInForce(config.version, config.values, config.effective()))
