"""The archive: what it keeps of recorded runs, how much smaller that is, and how fast it writes and answers.

python -m benchmarks.archive FOLDER [--only whole,size,queries,kafka] [--steps 10000000]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.runs import events, load_runs
from benchmarks.worker_rig import count_steps, interleaved, rig, work_off
from rerail.archive.change import changing
from rerail.archive.folder import Folder
from rerail.archive.offline import Recorder
from rerail.archive.parquet import read_groups
from rerail.archive.policy import picked
from rerail.archive.query import connect, read_archive
from rerail.detectors.embedding import load_embedder
from rerail.detectors.monitor import Monitor
from rerail.masking import mask_step
from rerail.models.config import Config
from rerail.models.step import decode_step, encode_step
from tests.services import Rerail, wait_for

# What an operator of these agents would put in the settings. A shell both reads and writes: each way is measured.
WRITING = [
    *("take", "put", "clean", "heat", "cool", "open", "close", "use", "submit", "write_fix*", "str_replace_editor"),
    *("book_*", "cancel_*", "exchange_*", "modify_*", "return_*", "send_*", "update_*", "transfer_*", "refuel_*"),
    *("toggle_*", "enable_*", "disable_*", "set_*", "reset_*", "resume_*", "suspend_*", "reboot_*", "reseat_*"),
    *("grant_*", "make_*", "connect_*", "disconnect_*"),
]
SHELLS = ["bash", "execute", "execute_bash"]
SHELL_WRITES = re.compile(
    r"(?<![\d&])>(?!&|\s*/dev/null)|\b(sed\s+-i|rm|mv|cp|mkdir|touch|tee|chmod|ln|patch|install|git\s+(add|apply|"
    r"checkout|commit|reset|restore|stash))\b|\.write\("
)


def judged(runs, embedder):
    """Each event with the decisions that it causes."""
    monitor = Monitor(Config(), embedder)
    steps = (decode_step(json.dumps(event).encode()) for run in runs for event in events(run))
    return [(step, monitor.feed(step)) for step in steps]


def archive(folder, stream, settings):
    with Recorder(folder, Config(settings)) as recorder:
        for step, decisions in stream:
            recorder.add(step, decisions)
        recorder.finish()
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def ask(folder, text):
    with connect(folder) as db:
        return db.execute(text).fetchall()


def whole(scratch, runs, stream):
    folder, began = scratch / "whole", time.process_time()
    archive(folder, stream, {})
    seconds = time.process_time() - began
    sent, back = defaultdict(list), defaultdict(list)
    for step, _ in stream:
        sent[step.run_id].append(mask_step(step))
    for step in read_archive(folder):
        back[step.run_id].append(step)
    flagged = {made.run_id for _, decisions in stream for made in decisions}
    ((summaries, distinct),) = ask(folder, "SELECT count(*), count(DISTINCT run_id) FROM runs")
    same = sum(back[run_id] == sent[run_id] for run_id in flagged)
    print(f"{len(runs):,} runs: {summaries:,} summaries of {distinct:,} runs", end="; ")
    print(f"{same:,} of {len(flagged):,} flagged runs read back equal to what was sent, once masked")
    print(
        f"offline, without the detectors: {sum(len(run['steps']) for run in runs) / seconds:,.0f} steps per CPU-second"
    )


def size(scratch, title, runs, stream):
    """Every successful run once, and failed runs drawn at random to make 3%."""
    good = [run["run_id"] for run in runs if run["success"]]
    bad = random.Random(0).sample([run["run_id"] for run in runs if run["success"] is False], round(len(good) * 3 / 97))
    chosen = {*good, *bad}
    stream = [(step, decisions) for step, decisions in stream if step.run_id in chosen]
    raw = sum(len(encode_step(step)) for step, _ in stream)
    print(f"\n{title}: {len(chosen):,} runs, {len(bad)} of them failed; {raw / 1e6:.1f} MB as JSON")
    print(f"{'':<54}{'MB':>6}{'smaller':>9}{'failed runs':>13}{'mutations':>18}")
    keep_all = {"archive": {"keep_all": True}}
    everything = archive(Path(tempfile.mkdtemp(dir=scratch)), stream, keep_all)

    def marked(writes):
        def effect(step):
            tool = step.tool or ""
            return "mutate" if any(fnmatchcase(tool, p) for p in WRITING) or (tool in SHELLS and writes(step)) else None

        return [(msgspec.structs.replace(step, effect=effect(step)), decisions) for step, decisions in stream]

    def show(name, source, settings, keep=lambda _: True):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        size = archive(folder, [pair for pair in source if keep(pair[0].run_id)], settings)
        ((failed,),) = ask(folder, "SELECT count(*) FROM runs WHERE whole AND failed")
        ((kept,),) = ask(folder, "SELECT count(*) FROM steps WHERE effect = 'mutate' AND class <> 'summary'")
        mutations = f"{kept:,} of {sum(step.effect == 'mutate' for step, _ in source):,}"
        print(f"{name:<54}{size / 1e6:>6.2f}{everything / size:>8.1f}x{f'{failed} of {len(bad)}':>13}{mutations:>18}")

    tools = marked(lambda _: False)
    reading = {"archive": {"read_tools": ["*"]}}
    show("keeping everything", tools, keep_all)
    show("1% head sampling", tools, keep_all, lambda run_id: picked(run_id, 0.01))
    show("writing tools marked; others of unknown effect", tools, {})
    show("the same, and all other tools marked as reading", tools, reading)
    if any(step.tool in SHELLS for step, _ in stream):
        commands = marked(lambda step: SHELL_WRITES.search(json.dumps(step.args)))
        show("the same, and shell commands that write marked", commands, reading)
        show("the same, and every shell call marked as writing", marked(lambda _: True), reading)


def queries(scratch, stream, steps):
    """The recorded runs, all kept whole, are copied under new ids. They get token counts, and lose the texts, which no
    documented query reads."""
    bare = {"content": None, "args": None, "result": None}
    seed = [
        (msgspec.structs.replace(step, input_tokens=200 + len(str(step.result)) // 4, **bare), decisions)
        for step, decisions in stream
    ]
    archive(scratch / "seed", seed, {"archive": {"keep_all": True}})
    source, folder = Folder(scratch / "seed"), Folder.create(scratch / "large")
    tables = defaultdict(list)
    for file in source.manifest().files:
        tables[file.table] += read_groups(source.path_of(file), file.table)
    ((each,),) = ask(source.path, "SELECT count(*) FROM steps")
    copies = range(-(-steps // each))
    for first in copies[::4]:  # with their texts, four copies would fill a file
        with changing(folder) as change:
            for table, groups in tables.items():
                writer = change.new_file(table)
                for copy in copies[first : first + 4]:
                    for rows in groups:
                        ids = pc.binary_join_element_wise(rows["run_id"], pa.scalar(str(copy)), "-")
                        writer.add_table(rows.set_column(0, "run_id", ids))
            change.commit()
    ((runs, steps),) = ask(folder.path, "SELECT count(*), (SELECT count(*) FROM steps) FROM runs")
    print(f"\n`rerail sql` over {steps:,} steps of {runs:,} runs; seconds with start-up, the median of 3")
    page = (Path(__file__).parents[1] / "docs/archive.md").read_text()
    for title, text in [("SELECT 1", "SELECT 1"), *re.findall(r"### (.*)\n\n```sql\n([^`]*)```", page)]:
        times = []
        for _ in range(3):
            began = time.perf_counter()
            subprocess.check_output([sys.executable, "-m", "rerail", "sql", "--json", "--archive", folder.path, text])
            times.append(time.perf_counter() - began)
        print(f"{title:<54}{sorted(times)[1]:>6.2f}")


def kafka(runs):
    """Both clear the same backlog, one after the other. Start-up is not counted."""
    traffic = list(interleaved(runs, 1000))
    with rig() as servers:
        connection, folder = servers.connection(), servers.folder / "archive"
        options = "--archive", folder, "--session-timeout", 600
        archiver = Rerail(connection, servers.folder / "archiver.log", "archiver", *options, says="reading partitions")
        with servers.worker(connection) as worker, archiver:
            archiver.freeze()
            before, idle = archiver.cpu_seconds, archiver.peak_memory
            (worked,) = work_off(connection, traffic, worker)
            archiver.wake()
            done = lambda: sum(f.rows for f in Folder(folder).manifest().files if f.table == "runs")  # noqa: E731
            wait_for(lambda: done() >= len(runs), 600, every=0.2)
            archived, peak = archiver.cpu_seconds - before, archiver.peak_memory
    steps = count_steps(traffic)
    print(
        f"\nOn Apache Kafka, steps per CPU-second: worker {steps / worked:,.0f}, archiver {steps / archived:,.0f}",
        end="",
    )
    print(f" ({worked / archived:.1f} times); its memory went from {idle / 1e6:.0f} to at most {peak / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="recorded runs")
    parser.add_argument("--only", default="whole,size,queries,kafka")
    parser.add_argument("--steps", type=int, default=10_000_000, help="for the queries")
    options = parser.parse_args()
    runs, parts = load_runs(options.folder), set(options.only.split(","))
    stream = judged(runs, load_embedder()) if parts - {"kafka"} else []
    with tempfile.TemporaryDirectory() as scratch:
        if "whole" in parts:
            whole(Path(scratch), runs, stream)
        if "size" in parts:
            shell_free = [run for run in runs if not any(step.get("tool") in SHELLS for step in run["steps"])]
            size(Path(scratch), "All sources", runs, stream)
            size(Path(scratch), "Runs without a shell", shell_free, stream)
        if "queries" in parts:
            queries(Path(scratch), stream, options.steps)
    if "kafka" in parts:
        kafka(runs)


if __name__ == "__main__":
    main()
