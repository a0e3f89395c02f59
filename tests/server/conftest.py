from contextlib import ExitStack

import httpx
import pytest

from rerail.server.options import Options
from rerail.server.running import Server
from rerail.streams.embedded import Stack


@pytest.fixture(scope="module")
def shared_stack(embedder):
    """A worker on the embedded broker, shared by a module's tests. They keep apart by run id."""
    with Stack(embedder=embedder) as running:
        yield running


@pytest.fixture
def serve():
    """`serve(connection, **options)` starts a server and returns an HTTP client for it."""
    with ExitStack() as exits:

        def start(connection, **options):
            server = exits.enter_context(Server(connection, port=0, options=Options(**options)))
            limits = httpx.Limits(max_connections=None)
            return exits.enter_context(httpx.Client(base_url=server.url, timeout=90, limits=limits, trust_env=False))

        yield start


@pytest.fixture
def http(serve, shared_stack):
    """A client of a server without tokens, with a worker behind it."""
    return serve(shared_stack.connection)
