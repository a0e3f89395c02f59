import uuid

import pytest

from rerail.connection import Connection
from rerail.streams.embedded.memory import Memory
from tests.streams.driver import Driver


@pytest.fixture(params=["redis-server", "embedded"])
def stored(request):
    """A connection with a Redis of either kind, and no Kafka."""
    prefix = f"t{uuid.uuid4().hex[:8]}"
    if request.param == "redis-server":
        yield Connection(redis=request.getfixturevalue("redis_server").url, prefix=prefix)
    else:
        memory = Memory()
        yield Connection(redis=memory.url, prefix=prefix)
        memory.close()


@pytest.fixture
def driver(stored, embedder):
    return Driver(stored, embedder)
