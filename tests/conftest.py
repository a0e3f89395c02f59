"""Fixtures for the real services. One that is not installed skips its tests, or fails them in CI."""

import os
import shutil
import subprocess
import uuid

import pytest

from rerail.connection import Connection
from tests.services import Kafka, Missing, Redis, Worker


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def require():
    """Checks that a command, such as `curl --version`, can be run here."""

    def check(*command):
        if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
            missing(f"needs a working `{' '.join(command)}`")

    return check


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Makes a `Kafka` or `Redis`, not yet started, for a test that needs one of its own."""

    def make(kind, *arguments, **options):
        try:
            return kind(tmp_path_factory.mktemp(kind.__name__.lower()), *arguments, **options)
        except Missing as error:
            missing(f"needs {kind.__name__}: {error}")

    return make


@pytest.fixture(scope="session")
def kafka(service):
    with service(Kafka) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(service):
    with service(Redis) as server:
        yield server


@pytest.fixture
def connection(kafka, redis_server):
    """Topics and Redis keys of the test's own. The topics exist, with 4 partitions."""
    from rerail.streams.topics import create_topics

    connection = Connection(kafka=kafka.address, redis=redis_server.url, prefix=f"t{uuid.uuid4().hex[:8]}")
    create_topics(connection, partitions=4)
    return connection


@pytest.fixture
def worker(connection, tmp_path):
    with Worker(connection, tmp_path / "worker.log") as process:
        yield process
        print(process.log)  # shown if the test failed


@pytest.fixture(scope="session")
def embedder():
    from rerail.detectors.embedding import load_embedder

    return load_embedder()


@pytest.fixture
def stack(embedder):
    from rerail.streams.embedded import Stack

    with Stack(embedder=embedder) as running:
        yield running
