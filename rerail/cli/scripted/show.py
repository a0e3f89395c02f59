"""The course of the demo, on a stack that is already up."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic

from rich.console import Console
from rich.live import Live

from rerail.cli.scripted import view
from rerail.cli.scripted.agents import AGENTS, DEPLOYER, usual_support
from rerail.cli.scripted.play import Progress, play
from rerail.client.client import Client
from rerail.connection import Connection
from rerail.errors import RunAborted, Unavailable
from rerail.models.decision import Decision
from rerail.models.settings import Settings
from rerail.streams.store import Database
from rerail.streams.store.baselines import Baselines

PACE_S = 0.25
OPERATOR_S = 1.5  # the time that the scripted operator takes to answer a pause
PATIENCE_S = 60.0
NOTE = "Production is frozen until Monday. File a change request."


class Show:
    def __init__(
        self, connection: Connection, console: Console, stop: threading.Event, echo: Callable[[Decision], None] | None
    ) -> None:
        self._connection = connection
        self._console = console
        self._stop = stop
        self._echo = echo
        self._pace_s = PACE_S if console.is_terminal and not echo else 0.0
        self._playing: dict[str, Progress] = {}
        self._operator_answers = True
        self.client = Client(connection, wait_s=PATIENCE_S, on_decision=self._received)

    def teach(self) -> None:
        """Finish enough ordinary runs for rerail to know how long `support` usually takes."""
        enough = Settings().step_spike.min_runs
        with Client(self._connection) as client:
            for agent in map(usual_support, range(5001, 5001 + enough)):
                with client.run(agent.goal, agent=agent.name) as run:
                    play(Progress(agent), run, self._stop)
        database, deadline = Database(self._connection), monotonic() + PATIENCE_S
        while not self._stop.wait(0.02):
            baselines = Baselines(database)
            baselines.refresh()
            if (usual := baselines.get("support")) and usual.runs >= enough:
                break
            if monotonic() > deadline:
                raise Unavailable("the embedded worker does not answer")
        database.close()

    def compare(self) -> None:
        """Play every agent with rerail and without."""
        guarded, unguarded = [Progress(agent) for agent in AGENTS], [Progress(agent) for agent in AGENTS]
        self._play({progress.agent.name: progress for progress in guarded})
        for progress in unguarded:
            play(progress, None, self._stop)
        if not self._stop.is_set():
            self._console.print(view.totals(guarded, unguarded))

    def leave_one_paused(self) -> None:
        """Play the stubborn agent again, for the user to answer."""
        self._operator_answers = False
        self._play({"deployer-2": Progress(DEPLOYER)})

    def _play(self, cast: dict[str, Progress]) -> None:
        self._playing = cast
        shown: Sequence[Progress] = list(cast.values())
        runs = [self.client.run(p.agent.goal, agent=p.agent.name, run_id=run_id) for run_id, p in cast.items()]

        def act(number: int) -> None:
            with suppress(RunAborted), runs[number] as run:
                play(shown[number], run, self._stop, self._pace_s)

        live = Live(console=self._console, get_renderable=lambda: view.board(shown), redirect_stdout=False)
        live.transient = True
        with ThreadPoolExecutor(len(runs)) as pool, live:
            acting = [pool.submit(act, number) for number in range(len(runs))]
            while wait(acting, 0.1).not_done:
                if self._stop.is_set():
                    for run in runs:
                        run.end("abandoned")
        self._console.print(view.board(shown))
        for finished in acting:
            finished.result()

    def _received(self, decision: Decision) -> None:
        progress = self._playing[decision.run_id]
        repeat = decision.action == "block" and any(earlier.action == "block" for earlier in progress.decisions)
        progress.decisions.append(decision)
        if self._echo:
            self._echo(decision)
        elif decision.action not in ("alert", "unblock") and not repeat:
            self._console.print(view.decision_line(decision))
        if decision.action == "pause" and self._operator_answers:
            answer = (decision.run_id, "resume", NOTE, "scripted operator")
            timer = threading.Timer(OPERATOR_S if self._pace_s else 0.1, self.client.control, answer)
            timer.daemon = True
            timer.start()
