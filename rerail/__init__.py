"""Loop and drift detection for AI agents.

with rerail.run("Compare the two vendors", agent="researcher") as run:
    search = run.tool(search)
    while not done:
        messages += [{"role": "user", "content": hint} for hint in run.hints()]
        ...
"""

from rerail.client.client import Client, LocalClient, run
from rerail.client.run import Actor, Call, Run
from rerail.connection import Connection
from rerail.errors import RerailError, RunAborted
from rerail.models.decision import Decision

__all__ = [
    "Actor",
    "Call",
    "Client",
    "Connection",
    "Decision",
    "LocalClient",
    "RerailError",
    "Run",
    "RunAborted",
    "run",
]
