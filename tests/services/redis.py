"""redis-server with an append-only file."""

import shutil
from pathlib import Path

from tests.services.process import Process, free_port, require


class Redis(Process):
    """Keeps its address and data across restarts."""

    def __init__(self, folder, *arguments):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder, "--appendonly", "yes", "--save", ""]
        super().__init__([require("redis-server"), *options, *arguments], self.folder / "redis.log")

    def ready(self):
        return "Ready to accept connections" in self.log

    def restart_empty(self):
        self.kill()
        shutil.rmtree(self.folder)
        return self.start()
