import pytest

from tests.detectors.steps import Judge


@pytest.fixture
def judge(embedder, caplog):
    yield Judge(embedder)
    assert not caplog.get_records("call"), "the core catches a detector that raises, and logs it"
