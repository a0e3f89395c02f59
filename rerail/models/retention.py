"""The `[archive]` table of the settings tree."""

from typing import Annotated

import msgspec
from msgspec import Meta

Share = Annotated[float, Meta(ge=0, le=1)]
Ceiling = Annotated[int, Meta(ge=0, le=2**40)]
Days = Annotated[float, Meta(ge=0, le=36_500)]
Seconds = Annotated[float, Meta(ge=0, le=30 * 86400)]


class Lifetimes(msgspec.Struct, frozen=True):
    """Days from the moment of archiving. 0 is for ever."""

    summary: Annotated[Days, Meta(description="summaries, decisions and what is left of thinned steps")] = 0.0
    mutation: Annotated[Days, Meta(description="`mutate` steps")] = 0.0
    failure: Annotated[Days, Meta(description="failed, flagged, abandoned and unjudged runs")] = 0.0
    sample: Annotated[Days, Meta(description="outliers and random picks")] = 0.0
    keep_all: Annotated[Days, Meta(description="runs kept only because of `keep_all`")] = 0.0


class Retention(msgspec.Struct, frozen=True):
    """Which runs the archive keeps whole, and for how long."""

    keep_all: Annotated[bool, Meta(description="keep every run whole")] = False
    keep_abandoned: Annotated[bool, Meta(description="keep runs that were abandoned or never ended")] = True
    percentile: Annotated[
        float, Meta(ge=50, le=100, description="keep runs above this percentile of cost or latency; 100 is none")
    ] = 95.0
    sample: Annotated[Share, Meta(description="share of the other runs to keep, chosen by a hash of the id")] = 0.01
    cap: Annotated[Share, Meta(description="share of an hour's runs that outliers and random picks may be")] = 0.05
    max_failures: Annotated[Ceiling, Meta(description="failed or flagged runs kept in an hour; 0 is no limit")] = 0
    max_mutations: Annotated[Ceiling, Meta(description="mutations of other runs kept in an hour; 0 is no limit")] = 0
    read_tools: Annotated[
        tuple[str, ...], Meta(description='tool names or glob patterns, as if their calls had `effect: "read"`')
    ] = ()
    settle_s: Annotated[Seconds, Meta(description="seconds to wait for stragglers after a `run_end`")] = 10.0
    wait_for_worker_s: Annotated[
        Seconds, Meta(description="seconds after which a run that no worker has judged is kept whole")
    ] = 3600.0
    lifetime_days: Lifetimes = Lifetimes()
