"""Runs the application on a socket, in a thread of its own."""

from __future__ import annotations

import socket
import sys
import threading
from contextlib import suppress
from typing import Self

import uvicorn

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable
from rerail.server.app import create_app
from rerail.server.backend import Backend
from rerail.server.options import HOST, PORT, Options

OPEN_FILES = 16_384  # a long poll holds two sockets
GRACE_S = 6  # lets a request that is waiting for Kafka finish


class Server:
    """Listens from the moment it is made. As a context manager, it serves in a background thread."""

    def __init__(self, connection: Connection, host: str = HOST, port: int = PORT, options: Options | None = None):
        options = options or Options.from_env(host)
        self._socket = _listen(options.host, port)
        address, self.port = self._socket.getsockname()[:2]
        self.url = f"http://[{address}]:{self.port}" if ":" in address else f"http://{address}:{self.port}"
        config = uvicorn.Config(
            create_app(Backend(connection, lambda: self._uvicorn.should_exit), options),
            lifespan="on",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # past the 60 s for which load balancers keep an idle connection
            timeout_graceful_shutdown=GRACE_S,
        )
        self._uvicorn: uvicorn.Server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, args=([self._socket],), name="server", daemon=True)

    def __enter__(self) -> Self:
        _allow_open_files()
        self._thread.start()
        while not self._uvicorn.started:
            self._thread.join(0.005)
            if not self._thread.is_alive():
                raise Unavailable("the server failed to start")
        return self

    def __exit__(self, *_: object) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        made = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadSettings(f"cannot listen on {host} port {port}: {error.strerror}; see --host and --port") from None
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made


def _allow_open_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES if hard < 0 else min(hard, OPEN_FILES), hard))
