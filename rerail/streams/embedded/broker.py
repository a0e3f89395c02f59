"""librdkafka's own broker: the real protocol on loopback, with 4 partitions a topic and the last 5 MB of each."""

from __future__ import annotations

import select
import socket
from collections.abc import Iterable

from confluent_kafka import Producer

from rerail.streams.embedded.listener import Listener


class Broker:
    def __init__(self, topics: Iterable[str]) -> None:
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        for topic in topics:
            (node,) = self._owner.list_topics(topic, timeout=30).brokers.values()  # asking for a topic creates it
        self._node = (node.host, node.port)
        self._front: Listener | None = None
        self.address = f"{node.host}:{node.port}"

    def answer_at(self, port: int) -> None:
        """The broker cannot choose its port. So forward this one, if it is free, for clients to bootstrap from."""
        try:
            self._front = Listener(self._forward, port)
        except OSError:
            return
        self.address = self._front.address

    def close(self) -> None:
        if self._front:
            self._front.close()
        del self._owner

    def _forward(self, client: socket.socket) -> None:
        with socket.create_connection(self._node) as broker:
            while True:
                for source in select.select([client, broker], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (broker if source is client else client).sendall(data)
