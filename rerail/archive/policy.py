"""Which runs are kept whole, and what is left of the others."""

from __future__ import annotations

from fnmatch import fnmatchcase

import msgspec
import numpy as np
import xxhash

from rerail.archive.spool import Spool
from rerail.archive.summary import Reason, Summary
from rerail.models.config import Config
from rerail.models.retention import Retention
from rerail.models.step import STEP_TYPES, Step

USUAL_RUNS = 1000  # a percentile is taken over this many recent runs of a kind of agent...
MIN_RUNS = 20  # ...and not before there are this many
MAX_KINDS = 1000
SPARE = 2  # random picks come in bunches by chance; a cap that felt one would skew every estimate

LIFETIME_OF: dict[Reason, str] = {
    **dict.fromkeys(("failed", "flagged", "abandoned", "unjudged"), "failure"),
    **dict.fromkeys(("cost", "latency", "sample"), "sample"),
    "keep_all": "keep_all",
}


class Hour(msgspec.Struct):
    """Counts over a rolling hour, to the minute."""

    minutes: dict[str, dict[int, int]] = {}

    def add(self, what: str, minute: int) -> None:
        counts = self.minutes.setdefault(what, {})
        if minute not in counts:
            counts = self.minutes[what] = {other: n for other, n in counts.items() if abs(other - minute) < 120}
        counts[minute] = counts.get(minute, 0) + 1

    def count(self, what: str, minute: int) -> int:
        return sum(n for other, n in self.minutes.get(what, {}).items() if abs(other - minute) < 60)

    def take(self, what: str, minute: int, ceiling: float | None) -> bool:
        """Count one more, unless the ceiling has been reached."""
        if ceiling is not None and self.count(what, minute) >= ceiling:
            return False
        self.add(what, minute)
        return True


class Policy:
    """The rules, with what they know of earlier runs. That is kept in the spool, so all archivers share it."""

    def __init__(self, config: Config, spool: Spool) -> None:
        self._config, self._spool = config, spool
        self._hours = spool.note("hours", dict[str, Hour], {})
        self._usual: dict[str, dict[str, bytes]] = {}

    def save(self) -> None:
        self._spool.set_note("hours", self._hours)
        for kind, usual in self._usual.items():
            self._spool.set_note(f"usual {kind}", usual)
        kinds = [kind for kind in self._spool.note("kinds", list[str], []) if kind not in self._usual]
        kinds += self._usual
        for kind in kinds[:-MAX_KINDS]:
            self._spool.drop_note(f"usual {kind}")
        self._spool.set_note("kinds", kinds[-MAX_KINDS:])

    def judge(self, run: Summary, judged: bool, at: float, continued: bool) -> None:
        """Set `kept`, `whole`, `weight` and `capped`."""
        rules = self._config.for_agent(run.agent).archive
        hour, minute = self._hour(run.agent), int(at // 60)
        trouble = _trouble(run, rules, judged)
        if continued:  # its beginning is written: kept or thinned, it stays so
            run.kept = trouble or run.kept or ("keep_all" if rules.keep_all else None)
            return
        hour.add("runs", minute)
        outlier = self._outlier(run, rules.percentile)
        allowed = rules.cap * hour.count("runs", minute)
        if trouble and hour.take("failures", minute, None if rules.keep_all else rules.max_failures or None):
            run.kept = trouble
        elif rules.keep_all:
            run.kept = "keep_all"
        elif trouble:
            run.capped = trouble
        elif outlier:
            left = allowed - hour.count("picks", minute) - min(SPARE, allowed * rules.sample / (rules.cap or 1))
            if hour.take("outliers", minute, left):
                run.kept = outlier
            else:
                run.capped = outlier
        run.weight = 1.0 if run.kept else 0.0
        if not run.kept and not trouble and picked(run.run_id, rules.sample):
            if hour.take("picks", minute, allowed and allowed + SPARE):
                run.kept, run.weight, run.capped = "sample", 1 / rules.sample, None
            else:
                run.capped = "sample"
        run.whole = run.kept is not None

    def remains(self, run: Summary, event: Step, at: float) -> tuple[Step, str] | None:
        """What is stored of an event of a run that has been judged, and the name of its lifetime."""
        if run.kept:
            return event, LIFETIME_OF[run.kept]
        rules = self._config.for_agent(run.agent).archive
        if event.effect == "mutate":  # its tool_start too: the call may have acted and never returned
            if self._hour(run.agent).take("mutations", int(at // 60), rules.max_mutations or None):
                return event, "mutation"
            run.capped = run.capped or "mutation"
            return _bare(event), "summary"
        if event.type not in STEP_TYPES or event.effect == "read":
            return None
        if event.type != "tool_call" or event.effect == "decide":
            return _bare(event), "summary"
        if any(fnmatchcase(event.tool or "", pattern) for pattern in rules.read_tools):
            return None
        return _bare(event, event.args), "summary"

    def _hour(self, agent: str | None) -> Hour:
        """All agents share one allowance, but for those whose own settings give them another."""
        own, common = self._config.for_agent(agent).archive, self._config.settings.archive
        shares = all(getattr(own, name) == getattr(common, name) for name in ("cap", "max_failures", "max_mutations"))
        return self._hours.setdefault("" if shares else agent or "", Hour())

    def _outlier(self, run: Summary, percentile: float) -> Reason | None:
        """Compare the run with the recent ones of its kind, and add it to them. Tokens stand in for an unknown cost."""
        kind = run.agent or ""
        if kind not in self._usual:
            self._usual[kind] = self._spool.note(f"usual {kind}", dict[str, bytes], {})
        usual = self._usual[kind]
        measures: list[tuple[Reason, str, float]] = [
            ("latency", "latency", run.latency_ms),
            ("cost", "cost", run.cost) if run.cost else ("cost", "tokens", run.tokens),
        ]
        found = None
        for reason, measure, value in measures:
            if value:
                packed, own = usual.get(measure, b""), np.array(value, "<f4")
                recent = np.frombuffer(packed, "<f4")
                below = np.count_nonzero(recent < own)
                if len(recent) >= MIN_RUNS and 100 * below >= percentile * (len(recent) + 1):
                    found = reason
                usual[measure] = (packed + own.tobytes())[-USUAL_RUNS * own.nbytes :]
        return found


def picked(run_id: str, share: float) -> bool:
    """The same answer for the same run, on every archiver and in every replay."""
    return xxhash.xxh3_64_intdigest(run_id.encode()) < share * 2**64


def _trouble(run: Summary, rules: Retention, judged: bool) -> Reason | None:
    if run.failed:
        return "failed"
    if run.findings:
        return "flagged"
    if run.status == "abandoned" and rules.keep_abandoned:
        return "abandoned"
    return None if judged else "unjudged"


def _bare(event: Step, args: object = None) -> Step:
    """The attributes of a step, without its text or its random ids."""
    return msgspec.structs.replace(event, content=None, goal=None, args=args, result=None, event_id=None, call_id=None)
