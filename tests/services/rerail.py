"""rerail's own commands as separate processes."""

import dataclasses
import os
import sys

from tests.services.process import Process


def environment(connection, **more):
    """This process's variables, with the `RERAIL_*` ones that lead to `connection`."""
    ours = {f"RERAIL_{name.upper()}": value for name, value in dataclasses.asdict(connection).items() if value}
    return {**os.environ, **ours, **more}


class Rerail(Process):
    """`rerail ARGUMENTS...` on a connection; ready once `says` is in its log."""

    def __init__(self, connection, log_file, *arguments, says="", env=None):
        command = [sys.executable, "-m", "rerail", *arguments]
        super().__init__(command, log_file, environment(connection, PYTHONUNBUFFERED="1", **(env or {})))
        self.says = says

    def ready(self):
        return self.says in self.log


class Worker(Rerail):
    """`rerail worker`; ready once it has been given its partitions."""

    def __init__(self, connection, log_file, *arguments, env=None):
        super().__init__(connection, log_file, "worker", *arguments, says="reading partitions", env=env)
