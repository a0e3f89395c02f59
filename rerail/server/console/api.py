"""What the console's views read, one request each. It ships with the page, so it is no public interface.

A run's id travels in the query: a browser would rewrite an id such as `..` in a path.
"""

from __future__ import annotations

import time
from collections import Counter
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from rerail.detectors.registry import BUILT_IN
from rerail.models.summary import RunSummary
from rerail.server import operators
from rerail.server.access import Operator
from rerail.server.backend import Backend, Services
from rerail.server.console import form
from rerail.server.console.story import is_held, tell
from rerail.server.wire import answer, read_json
from rerail.streams.store import Statistics
from rerail.streams.store.marks import Marks

MAX_PAUSED = 5000
CARDS = 20  # paused runs shown at once
CARD_STEPS = 60
CARD_TURNS = 20
RUN_TURNS = 300
VERSIONS = 50
DETECTORS = tuple(dict.fromkeys(kind.name for kind in BUILT_IN))

Hours = Annotated[int, Query(ge=1, le=31 * 24)]

router = APIRouter(prefix="/console/api")
router.post("/control/{action}")(operators.control_run)


class Verdict(msgspec.Struct, forbid_unknown_fields=True):
    run_id: str
    decision_id: str
    right: bool | None
    by: operators.Person | None = None


@router.get("/status")
def status(_: Operator, services: Services) -> Response:
    """What every view shows. Countdowns run on the server's clock, since the browser's may be wrong."""
    config = services.settings.current()
    shadow = config.settings.shadow
    others = [agent for agent in config.values.get("agents", {}) if config.for_agent(agent).shadow != shadow]
    return answer({"now": time.time(), "waiting": len(_held(services)), "shadow": shadow, "shadow_except": others})


@router.get("/fleet")
def fleet(
    _: Operator,
    services: Services,
    agent: str | None = None,
    detector: str | None = None,
    phase: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    hours: Hours = 24,
) -> Response:
    page = services.runs.fleet(agent=agent, detector=detector, phase=phase, limit=limit)
    counted = Statistics(services.database).hours(hours)
    return answer(
        {
            "page": page,
            "held": [run.run_id for run in page.runs if is_held(services.database, run)],
            "hours": counted,
            "agents": services.runs.agents(),
            "detectors": sorted({*DETECTORS, *(name for hour in counted for name in hour.findings)}),
        }
    )


@router.get("/waiting")
def waiting(_: Operator, services: Services) -> Response:
    """The runs that wait for a person, those with the least time left first."""
    held = sorted(_held(services), key=lambda run: (run.paused_until or 0, run.run_id))
    stories = [tell(services.database, run, turns=CARD_TURNS, steps=CARD_STEPS) for run in held[:CARDS]]
    return answer({"stories": stories, "held": [run.run_id for run in held]})


@router.get("/run")
def run(_: Operator, services: Services, run_id: str, after: str = "") -> Response:
    summary = services.runs.summary(run_id)
    if summary is None:
        raise HTTPException(404, "no such run")
    story = tell(services.database, summary, turns=RUN_TURNS, after=after)
    drift = services.settings.current().for_agent(summary.agent).goal_drift.threshold
    return answer({"story": story, "drift_threshold": drift})


@router.post("/mark")
async def mark(caller: Operator, request: Request, services: Services) -> Response:
    said = await read_json(request, Verdict)
    marks = Marks(services.database)
    await run_in_threadpool(marks.set, said.run_id, said.decision_id, said.right, said.by or caller.name)
    return answer({})


@router.get("/detectors")
def detectors(_: Operator, services: Services, hours: Hours = 24) -> Response:
    """Each detector's record: how often it spoke, whether that helped, and what operators made of it."""
    statistics, config = Statistics(services.database), services.settings.current()
    counted, recoveries = statistics.hours(hours), statistics.recoveries()
    marked = Counter((made.detector, made.right) for made in Marks(services.database).all())
    seen = {name for hour in counted for name in hour.findings} | {each.detector for each in recoveries}
    tables = {group["path"][-1]: group for group in form.groups(config, None) if group["path"]}
    rows = [
        {
            "name": name,
            "table": tables.get(name),
            "findings": [hour.findings.get(name, 0) for hour in counted],
            "recoveries": {each.action: each for each in recoveries if each.detector == name},
            "right": marked[name, True],
            "wrong": marked[name, False],
        }
        for name in (*DETECTORS, *sorted(seen.difference(DETECTORS)))
    ]
    return answer(rows)


@router.get("/tuning")
def tuning(_: Operator, services: Services, agent: str | None = None) -> Response:
    config = services.settings.current()
    return answer(
        {
            "version": config.version,
            "groups": form.groups(config, agent),
            "agents": sorted({*services.runs.agents(), *config.values.get("agents", {})}),
            "versions": form.versions(services.settings.history(VERSIONS + 1), VERSIONS),
        }
    )


def _held(services: Backend) -> list[RunSummary]:
    paused = services.runs.fleet(phase="paused", limit=MAX_PAUSED).runs
    return [run for run in paused if is_held(services.database, run)]
