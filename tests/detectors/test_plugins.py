import sys
from pathlib import Path

import pytest

from rerail.errors import BadSettings
from tests.detectors.steps import Judge, reading


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with one entry point on the path, as pip would."""

    def install(target):
        info = tmp_path / "quota-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: quota\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[rerail.detectors]\ntool_quota = {target}\n")
        monkeypatch.setattr(sys, "path", [str(tmp_path), str(Path(__file__).parents[2] / "examples"), *sys.path])

    return install


def test_the_example_loads_by_entry_point_and_takes_its_settings(install, embedder):
    install("tool_quota:ToolQuota")
    judge = Judge(embedder, {"plugins": {"tool_quota": {"action": "hint", "options": {"tool": "read", "limit": 3}}}})
    (hint,) = judge(*map(reading, range(8)))
    assert (hint.detector, hint.action, hint.evidence) == ("tool_quota", "hint", {"steps": [3], "calls": 4})


@pytest.mark.parametrize("target", ["tool_quota:Missing", "pathlib:Path"])
def test_one_that_cannot_load_is_named(install, embedder, target):
    install(target)
    with pytest.raises(BadSettings, match=target):
        Judge(embedder)
