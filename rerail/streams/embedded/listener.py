"""A TCP server on loopback that can be closed with its connections."""

from __future__ import annotations

import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

HOST = "127.0.0.1"


class Listener(socketserver.ThreadingTCPServer):
    """Calls `serve` in a thread for each connection."""

    daemon_threads = True
    allow_reuse_address = sys.platform == "linux"  # elsewhere it would let us take a port that is in use
    request_queue_size = 128

    def __init__(self, serve: Callable[[socket.socket], None], port: int = 0) -> None:
        self._serve = serve
        self._open: set[socket.socket] = set()
        super().__init__((HOST, port), socketserver.BaseRequestHandler)
        self.address = f"{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        try:
            with suppress(OSError):
                request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._serve(request)
        finally:
            self._open.discard(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for peer in list(self._open):
            with suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
