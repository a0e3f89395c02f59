"""Reading the archive: SQL views, and kept runs as the events they were."""

from __future__ import annotations

import contextlib
import glob
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb

from rerail.archive.folder import Folder
from rerail.archive.tables import COLUMNS, EVENT_FIELDS, event_of
from rerail.errors import RerailError
from rerail.models.step import STEP_TYPES, Step
from rerail.text import printable

_VIEWS = f"""
CREATE MACRO stored.utc(seconds) AS make_timestamp(CAST(seconds * 1e6 AS BIGINT));
CREATE MACRO stored.total(a, b) AS coalesce(a + b, a, b);
CREATE VIEW runs AS
    SELECT * EXCLUDE (revision, marks)
        REPLACE (stored.utc(started) AS started, stored.utc(ended) AS ended, stored.utc(archived) AS archived),
        stored.total(input_tokens, output_tokens) AS tokens, round((ended - started) * 1000, 3) AS elapsed_ms
    FROM stored.runs AS run ANTI JOIN (SELECT run_id AS id, revision AS latest FROM stored.runs WHERE revision > 0)
        ON run_id = id AND revision < latest;
CREATE VIEW events AS
    SELECT run_id, agent, seq, step, type, stored.utc(ts) AS ts, actor, tool, effect, args, result, is_error, role,
        content, input_tokens, output_tokens, stored.total(input_tokens, output_tokens) AS tokens,
        cost, duration_ms, parent_step, extra, class
    FROM stored.events;
CREATE VIEW steps AS FROM events WHERE type IN {tuple(sorted(STEP_TYPES))};
CREATE VIEW decisions AS SELECT * EXCLUDE (archived) REPLACE (stored.utc(ts) AS ts) FROM stored.decisions;
"""


class BadQuery(RerailError):
    """DuckDB refused a statement."""


@contextlib.contextmanager
def connect(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """DuckDB with the views `runs`, `steps`, `events` and `decisions` over the archive as it is at this moment."""
    archive = Folder(folder)
    with archive.reading() as manifest, tempfile.TemporaryDirectory(prefix="rerail-sql-") as scratch:
        config: dict[str, Any] = {"temp_directory": scratch, "autoinstall_known_extensions": False}
        with duckdb.connect(config=config) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; CREATE SCHEMA stored")
            try:
                for table, columns in COLUMNS.items():
                    paths = [_literal(archive.path_of(file)) for file in manifest.files if file.table == table]
                    if paths:
                        source = f"read_parquet([{', '.join(paths)}], hive_partitioning = false)"
                        db.execute(f"CREATE VIEW stored.{table} AS FROM {source}")
                    else:
                        db.execute(f"CREATE TABLE stored.{table} ({', '.join(map(' '.join, columns.items()))})")
                db.execute(_VIEWS)
                yield db
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
                    raise KeyboardInterrupt from None
                raise
            except duckdb.Error as error:
                # It quotes the value that it could not convert, which may be an agent's text.
                raise BadQuery("\n".join(map(printable, str(error).split("\n")))) from None


def rows_of(result: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    while rows := result.fetchmany(256):
        yield from rows


def read_archive(folder: Path, where: str = "true") -> Iterator[Step]:
    """Every event of the runs that are kept whole, run by run. `where` is a SQL condition on the view `runs`."""
    for _, events in read_runs(folder, where):
        yield from events


def read_runs(folder: Path, where: str = "true") -> Iterator[tuple[dict[str, Any], Iterator[Step]]]:
    """Each run that is kept whole: what its summary says of the outcome, and its events."""
    facts = ("run_id", "agent", "status", "kept", "weight", "detectors", "onset")
    with connect(folder) as db:
        db.execute("SET memory_limit = '2GB'")
        # The count leaves out a run of which a part has expired.
        result = db.execute(f"""
            WITH chosen AS (
                SELECT * FROM (FROM runs WHERE whole AND ({where}\n))
                JOIN (SELECT run_id, count(*) AS events FROM stored.events GROUP BY run_id) USING (run_id, events))
            SELECT {", ".join(f"run.{name}" for name in facts)},
                {", ".join(f"event.{name}" for name in EVENT_FIELDS)}, event.extra
            FROM chosen AS run JOIN stored.events AS event USING (run_id)
            ORDER BY run.ended, run.archived, run.run_id, event.seq""")
        for run, rows in groupby(rows_of(result), lambda row: row[: len(facts)]):
            yield dict(zip(facts, run, strict=True)), (event_of(row[len(facts) :]) for row in rows)


def _literal(path: Path) -> str:
    return "'" + glob.escape(str(path)).replace("'", "''") + "'"
