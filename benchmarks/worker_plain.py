"""The plain build, to measure against: a Faust Table, and sentence-transformers on every call.

Run by worker_speed.py as `python -m benchmarks.worker_plain BATCH`. It is given every fair advantage: one thread, so
that no CPU is spent spinning, vectors kept as bytes, and nothing to do but the one cosine rule.
"""

import base64
import json
import sys

import faust
import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from rerail.connection import Connection

connection, batch_size = Connection.from_env(), int(sys.argv[1])
torch.set_num_threads(1)
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
model.encode(["warm up"])

app = faust.App(
    f"{connection.prefix}.worker",
    broker=f"kafka://{connection.kafka}",
    store="memory://",
    web_enabled=False,
    topic_partitions=12,
    broker_commit_interval=1,
    broker_session_timeout=600,
    broker_request_timeout=700,
    broker_heartbeat_interval=3,
)
steps = app.topic(connection.steps_topic, key_type=bytes)
decisions = app.topic(connection.interventions_topic)
runs = app.Table("runs", default=dict, use_partitioner=True)


@app.agent(steps)
async def detect(stream):
    batches = stream.take(batch_size, within=0.1) if batch_size > 1 else ([step] async for step in stream)
    async for batch in batches:
        calls = [step for step in batch if step["type"] == "tool_call"]
        texts = [f"{call.get('tool')} {json.dumps(call.get('args'))}" for call in calls]
        vectors = (
            model.encode(texts, batch_size=16, normalize_embeddings=True, show_progress_bar=False) if calls else []
        )
        for call, vector in zip(calls, vectors, strict=True):
            run = runs[call["run_id"]]
            similar = run and np.frombuffer(base64.b64decode(run["last"]), np.float32) @ vector > 0.85
            streak = run["streak"] + 1 if similar else 1
            runs[call["run_id"]] = {"last": base64.b64encode(vector.tobytes()).decode(), "streak": streak}
            if streak == 3:
                await decisions.send(key=call["run_id"], value={"run_id": call["run_id"], "action": "hint"})


@app.task
async def announce():
    await app.tables.recovery.completed.wait()
    print("reading partitions", flush=True)


if __name__ == "__main__":
    app.finalize()
    faust.Worker(app, loglevel="WARNING", redirect_stdouts=False, quiet=True).execute_from_commandline()
