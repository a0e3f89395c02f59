"""Made-up runs, and short ways to put them into an archive and look at it."""

from rerail.archive.offline import Recorder
from rerail.archive.query import connect
from rerail.models.config import Config
from rerail.models.decision import Decision
from rerail.models.step import Step

NO_SAMPLE = {"archive": {"sample": 0}}


def call(run_id, tool="search", **more):
    return Step(run_id, "tool_call", **{"tool": tool, "args": {"q": "widgets"}, "result": "three widgets", **more})


def run(run_id, *steps, status="completed", agent="shopper", ts=None):
    """A run with one call of each effect, unless steps are given."""
    steps = steps or [
        Step(run_id, "thought", content="Let me look.", input_tokens=100, output_tokens=10),
        call(run_id, "search", effect="read"),
        call(run_id, "choose", effect="decide"),
        call(run_id, "guess"),
        call(run_id, "buy", effect="mutate"),
    ]
    ends = [Step(run_id, "run_end", status=status, ts=ts)] if status else []
    return [Step(run_id, "run_start", agent=agent, goal="Buy a widget", ts=ts), *steps, *ends]


def finding(run_id, action="hint", step=1, **more):
    fields = {"id": f"{run_id}-{action}-{step}", "detector": "query_loop", "onset": 0, **more}
    return Decision(v=1, run_id=run_id, action=action, step=step, **fields)


def record(folder, *runs, settings=NO_SAMPLE):
    """Archive lists of steps and decisions."""
    with Recorder(folder, Config(settings)) as recorder:
        for events in runs:
            for event in events:
                recorder.add(event) if isinstance(event, Step) else recorder.add(None, [event])
        return recorder.finish()


def query(folder, text):
    with connect(folder) as db:
        return db.execute(text).fetchall()


def column(folder, text):
    return [value for (value,) in query(folder, text)]


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.parquet"))


def stored_text(folder):
    """Every text in the Parquet files, whether or not a row uses it."""
    import pyarrow.parquet as pq

    found = []
    for path in folder.rglob("*.parquet"):
        texts = {"content", "args", "result", "extra", "message", "evidence"} & set(pq.read_schema(path).names)
        table = pq.read_table(path, read_dictionary=texts)
        found += [table.to_pylist(), [chunk.dictionary.to_pylist() for name in texts for chunk in table[name].chunks]]
    return str(found)
