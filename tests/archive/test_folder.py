"""The folder as a whole: compaction, expiry, readers, crashes and other people's files."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest

from rerail.archive.folder import MANIFEST, DiskFailure, Folder
from rerail.archive.query import connect, read_archive
from rerail.archive.upkeep import DAY_S, compact, expire, sweep
from rerail.errors import BadState, RerailError
from rerail.models.config import Config
from tests.archive.runs import call, column, finding, query, record, run, size, stored_text
from tests.services import Process, wait_for


def after(folder, days, agents=None, **lifetimes):
    config = Config({"archive": {"lifetime_days": lifetimes}, "agents": agents or {}})
    return sum(expire(Folder(folder), config, time.time() + days * DAY_S))


def left(folder):
    return dict(query(folder, "SELECT run_id, count(*) FROM steps GROUP BY run_id"))


@pytest.fixture
def mixed(tmp_path):
    settings = {"archive": {"sample": 0}, "agents": {"lucky": {"archive": {"sample": 1, "cap": 1}}}}
    runs = run("thin"), [*run("bad"), finding("bad")], run("pick", agent="lucky"), run("idle", call("idle"))
    record(tmp_path, *runs, settings=settings)
    assert left(tmp_path) == {"thin": 4, "bad": 5, "pick": 5, "idle": 1}
    return tmp_path


def test_nothing_expires_unless_a_lifetime_is_set_and_over(mixed):
    before = Folder(mixed).manifest()
    assert after(mixed, 30_000) == after(mixed, 6.9, sample=7) == 0
    assert Folder(mixed).manifest() == before


def test_each_class_has_its_lifetime(mixed):
    lifetimes = {"sample": 1, "summary": 2, "failure": 3, "mutation": 4}
    after(mixed, 1.5, **lifetimes)
    assert left(mixed) == {"thin": 4, "bad": 5, "pick": 1, "idle": 1}
    assert column(mixed, "SELECT run_id FROM runs WHERE whole") == ["bad"]
    assert {event.run_id for event in read_archive(mixed)} == {"bad"}
    after(mixed, 2.5, **lifetimes)
    assert left(mixed) == {"thin": 1, "bad": 5, "pick": 1}
    assert column(mixed, "SELECT run_id FROM runs ORDER BY 1") == ["bad", "pick", "thin"]
    assert column(mixed, "SELECT run_id FROM decisions") == ["bad"]
    after(mixed, 3.5, **lifetimes)
    assert column(mixed, "SELECT tool FROM events") == ["buy"] * 3
    assert "Let me look" not in stored_text(mixed)
    after(mixed, 4.5, **lifetimes)
    assert size(mixed) == 0
    assert query(mixed, "FROM runs") == []


def test_a_short_life_for_mutations_does_not_break_up_a_whole_run(mixed):
    after(mixed, 2, mutation=1)
    assert left(mixed) == {"thin": 3, "bad": 5, "pick": 5, "idle": 1}


def test_an_agent_has_lifetimes_of_its_own(mixed):
    after(mixed, 2, {"lucky": {"archive": {"lifetime_days": {"sample": 0}}}}, sample=1, failure=1, mutation=1)
    assert left(mixed) == {"thin": 3, "pick": 5, "idle": 1}


def test_other_files_are_never_touched(mixed, tmp_path_factory):
    ours = next((mixed / "runs").iterdir())
    other = tmp_path_factory.mktemp("other")
    record(other, run("x"))
    strangers = [mixed / "notes.txt", mixed / "runs/mine.parquet", ours.with_name(f"{ours.stem} copy.parquet")]
    strangers.append(mixed / "runs" / next((other / "runs").iterdir()).name)
    for path in strangers:
        path.write_text("mine")
    assert column(mixed, "SELECT count(*) FROM runs") == [4]
    after(mixed, 9, sample=1, summary=1, failure=1, mutation=1)
    assert not ours.exists()
    assert [path.read_text() for path in strangers] == ["mine"] * 4


def test_small_files_are_merged_under_a_reader(tmp_path):
    for number in range(7):
        record(tmp_path, run(f"r{number}", status="failed"))
    before = list(read_archive(tmp_path))
    with connect(tmp_path) as db:
        while compact(Folder(tmp_path), time.time() + DAY_S):
            pass
        assert len(Folder(tmp_path).manifest().files) == 2
        assert db.execute("SELECT count(result) FROM steps").fetchall() == [(28,)]
    sweep(Folder(tmp_path))
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
    assert list(read_archive(tmp_path)) == before


def test_a_copy_opens_anywhere(mixed, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copies") / "it's [a] copy* run_id=7"
    shutil.copytree(mixed, copy, ignore=shutil.ignore_patterns(".rerail"))
    assert left(copy) == left(mixed)
    record(copy, run("more"))
    assert column(copy, "SELECT count(*) FROM runs") == [5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "files": "another layout"}, "later release"),
        ({"files": [{"table": "runs", "name": "../x", "rows": 1, "bytes": 1, "oldest": 0, "newest": 0}]}, "cannot be"),
        (None, "restore that file"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_stops_the_writer(mixed, change, message):
    path, before = mixed / MANIFEST, size(mixed)
    path.write_text(json.dumps(json.loads(path.read_text()) | change)) if change else path.unlink()
    with pytest.raises(BadState, match=message):
        record(mixed, run("more"))
    assert size(mixed) == before


def test_an_archive_of_version_1_opens_and_grows(tmp_path):
    """The folder `v1` must never be made again: it stands for what users have on their disks."""
    folder = shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1")
    record(folder, run("thin"), run("new"))
    while compact(Folder(folder), time.time() + DAY_S):
        pass
    assert left(folder) == {"thin": 4, "bad": 5, "new": 4}
    assert query(folder, "SELECT run_id, action FROM decisions") == [("bad", "hint")]
    assert [event.result for event in read_archive(folder)] == [event.result for event in run("bad")]


def test_a_damaged_file_is_named(mixed):
    damaged = next((mixed / "runs").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])
    for use in (lambda: record(mixed, run("more")), lambda: left(mixed)):
        with pytest.raises(RerailError, match=damaged.name):
            use()


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DiskFailure, match="file/below"):
        record(tmp_path / "file/below")


WRITER = """
import itertools, sys, time
sys.path.insert(0, sys.argv[2])
from rerail.archive.folder import Folder
from rerail.archive.upkeep import compact, expire
from rerail.models.config import Config
from tests.archive.runs import record, run
print("started", flush=True)
for number in itertools.count():
    record(sys.argv[1], run(f"failed {number}", status="failed"), run(f"thin {number}"))
    compact(Folder(sys.argv[1]), time.time() + 1e6)
    list(expire(Folder(sys.argv[1]), Config({"archive": {"lifetime_days": {"mutation": 1}}}), time.time() + 1e6))
"""


def test_writers_that_are_killed_at_any_point_leave_readers_a_sound_archive(tmp_path, pytestconfig):
    folder = tmp_path / "archive"
    Folder.create(folder)

    def failed_runs():
        counted = "SELECT run_id, count(*) AS n, count(DISTINCT seq) AS once FROM events GROUP BY run_id"
        rows = query(folder, f"SELECT run_id, n, once FROM runs FULL JOIN ({counted}) USING (run_id) ORDER BY whole")
        assert len(rows) == len({row[0] for row in rows})
        assert all(n == once and n in ((7,) if "failed" in run_id else (3, 4)) for run_id, n, once in rows)
        numbers = sorted(int(run_id.split()[1]) for run_id, *_ in rows if "failed" in run_id)
        assert numbers == list(range(len(numbers)))
        return len(numbers)

    command = [sys.executable, "-c", WRITER, folder, pytestconfig.rootpath]
    for _ in range(5):
        goal = failed_runs() + 4
        with Process(command, tmp_path / "1.log") as one, Process(command, tmp_path / "2.log") as two:
            wait_for(lambda goal=goal: failed_runs() >= goal or not (one.alive and two.alive))
            assert one.alive and two.alive, one.log + two.log
    sweep(Folder(folder))
    assert failed_runs() >= 20
    assert len(list(folder.rglob("*.parquet"))) == len(Folder(folder).manifest().files)
