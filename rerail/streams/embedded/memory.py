"""fakeredis behind a port and a password.

Its own TCP server asks for no password, though it runs Lua for whoever connects, and it breaks on large replies.
"""

from __future__ import annotations

import secrets
import socket
from typing import Any

import fakeredis
import hiredis
import redis

from rerail.streams.embedded.listener import Listener


class Memory:
    def __init__(self) -> None:
        self._server = fakeredis.FakeServer()
        self._password = secrets.token_hex(12)
        self._listener = Listener(self._serve)
        self.url = f"redis://:{self._password}@{self._listener.address}/0"

    def close(self) -> None:
        self._listener.close()

    def _serve(self, client: socket.socket) -> None:
        greeting = _encode(["AUTH", self._password])
        if not secrets.compare_digest(client.recv(4096), greeting):
            client.sendall(b"-NOAUTH use the address that `rerail dev` printed\r\n")
            return
        client.sendall(b"+OK\r\n")
        commands = hiredis.Reader()
        fake: Any = fakeredis.FakeRedis(server=self._server, protocol=2)
        link = fake.connection_pool.get_connection()
        try:
            while data := client.recv(1 << 20):
                commands.feed(data)
                replies = []
                while command := commands.gets():
                    link.send_command(*command)
                    try:
                        replies.append(_encode(link.read_response()))
                    except redis.ResponseError as error:
                        replies.append(_encode(error))
                client.sendall(b"".join(replies))
        finally:
            link.disconnect()


def _encode(reply: Any) -> bytes:
    match reply:
        case None:
            return b"$-1\r\n"
        case int():
            return b":%d\r\n" % reply
        case list() | tuple():
            return b"*%d\r\n" % len(reply) + b"".join(map(_encode, reply))
        case Exception():
            return f"-ERR {' '.join(str(reply).split())}\r\n".encode()
    text = reply if isinstance(reply, bytes) else str(reply).encode()
    return b"$%d\r\n%s\r\n" % (len(text), text)
