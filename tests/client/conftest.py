import copy

import pytest

import rerail
from rerail.client.local import LocalTransport


@pytest.fixture
def sent(monkeypatch):
    """Every event that in-process clients hand to the detectors."""
    events, publish = [], LocalTransport._publish

    def record(transport, step):
        events.append(copy.copy(step))
        publish(transport, step)

    monkeypatch.setattr(LocalTransport, "_publish", record)
    return events


@pytest.fixture
def decisions():
    return []


@pytest.fixture
def local(decisions, monkeypatch):
    """An in-process client whose pauses wait. It is also the default client."""
    client = rerail.LocalClient({"ladder": {"pause_ttl_s": 120}}, on_decision=decisions.append)
    monkeypatch.setattr("rerail.client.client._default", client)
    return client
