"""What the client and the adapters add to an agent, against Apache Kafka on loopback.

python -m benchmarks.client FOLDER
"""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import rerail
from benchmarks.runs import Json, load_runs
from rerail.masking import mask_text
from rerail.streams.topics import create_topics
from tests.client import models
from tests.services import Kafka, free_port

TURNS = 20


def import_time() -> None:
    code = "from time import *; a, b = time(), process_time(); import rerail; print(time() - a, process_time() - b)"
    with tempfile.TemporaryDirectory() as cache:  # with compiled bytecode, as after an install
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        times = [subprocess.check_output([sys.executable, "-c", code], env=env).split() for _ in range(15)]
    wall, cpu = (statistics.median(map(float, column)) * 1e3 for column in zip(*times, strict=True))
    print(f"import rerail: {wall:.0f} ms ({cpu:.0f} ms of CPU)")


def masking(runs: list[Json]) -> None:
    texts = [step["result"] for run in runs for step in run["steps"] if isinstance(step.get("result"), str)]
    began = process_time()
    for text in texts:
        mask_text(text)
    print(f"masking: {(process_time() - began) * 1e9 / sum(map(len, texts)):.1f} us per 1,000 characters")


def steps(label: str, client: rerail.Client, runs: list[Json]) -> None:
    """One step is `hints()` and one wrapped call whose tool takes no time."""
    times, cpu = [], process_time()
    for recorded in runs:
        with client.run(recorded["goal"], agent=recorded["agent"]) as run:
            for step in recorded["steps"]:
                if step["type"] == "tool_call":
                    tool = run.tool(lambda args, step=step: step.get("result"), name=step["tool"])
                    began = perf_counter()
                    run.hints()
                    tool(step.get("args"))
                    times.append(perf_counter() - began)
        client.flush(30)
    cuts = statistics.quantiles(times, n=100)
    print(
        f"{label}: median {cuts[49] * 1e6:.0f} us a step, p99 {cuts[98] * 1e6:.0f} us; "
        f"{(process_time() - cpu) / len(times) * 1e6:.0f} us of CPU on all threads ({len(times):,} steps)"
    )


def large_results(client: rerail.Client, runs: list[Json]) -> None:
    text = "\n".join(step["result"] for run in runs for step in run["steps"] if isinstance(step.get("result"), str))
    rows = [{"id": number, "name": f"item {number}", "price": number / 4} for number in range(1000)]
    with client.run() as run:
        echo = run.tool(lambda name: results[name])
        results = {"100 KB of text": text[:100_000], "1 MB of text": text[:1_000_000], "1,000 JSON rows": rows}
        for name in results:
            print(f"a result of {name}: {min(_timed(echo, name) for _ in range(5)) * 1e3:.1f} ms of CPU")


def adapters(client: rerail.Client) -> None:
    import agents
    import pydantic_ai
    from langchain.agents import create_agent

    from rerail.client import langchain, openai_agents
    from rerail.client import pydantic_ai as capability

    def search(query: str) -> str:
        """Search."""
        return f"A page about {query}. " * 20

    def mind(seen: list[Any]) -> Any:
        return "Done." if len(seen) > 2 * TURNS else [("search", {"query": f"topic {len(seen)}"})]

    def with_langchain(on: bool) -> Callable[[], Any]:
        agent = create_agent(models.langchain(mind), [search], middleware=[langchain.Rerail(client=client)] * on)
        return lambda: agent.invoke({"messages": ["goal"]})

    def with_pydantic_ai(on: bool) -> Callable[[], Any]:
        extra = [capability.Rerail(client=client)] * on
        agent = pydantic_ai.Agent(models.pydantic_ai(mind), tools=[search], capabilities=extra)
        return lambda: asyncio.run(agent.run("goal"))

    def with_openai_agents(on: bool) -> Callable[[], Any]:
        agent = agents.Agent("a", model=models.openai_agents(mind, 1000), tools=[agents.function_tool(search)])
        runner = openai_agents.Rerail(client=client) if on else agents.Runner
        return lambda: asyncio.run(runner.run(agent, "goal", max_turns=2 * TURNS))

    for make in with_langchain, with_pydantic_ai, with_openai_agents:
        sides = make(False), make(True)
        rounds = [[_timed(side) / TURNS for side in sides] for _ in range(16)][1:]
        bare, guarded = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(
            f"{make.__name__.removeprefix('with_')}: {bare * 1e3:.2f} ms of CPU a turn bare, "
            f"{guarded * 1e3:.2f} ms guarded ({guarded / bare:.2f}x, with a model and a tool that take no time)"
        )


def _timed(function: Callable[..., Any], *args: Any) -> float:
    began = process_time()
    function(*args)
    return process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="recorded runs")
    runs = load_runs(parser.parse_args().folder)[:2000]
    logging.getLogger("rerail").setLevel(logging.ERROR)
    import_time()
    masking(runs)
    with rerail.Client(f"127.0.0.1:{free_port()}") as client:
        steps("Kafka down", client, runs)
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder)) as kafka:
        connection = rerail.Connection(kafka=kafka.address)
        create_topics(connection)
        with rerail.Client(connection) as client:
            steps("Kafka up", client, runs)
            large_results(client, runs)
            adapters(client)


if __name__ == "__main__":
    main()
