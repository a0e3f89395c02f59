"""The manual's links lead somewhere, and the snippets that no other test runs from their page are true."""

import re
import tomllib
from pathlib import Path

import pytest

from rerail.models.config import Config
from rerail.models.step import decode_step

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize(("page", "example"), [("README.md", "hand_written_loop"), ("docs/detectors.md", "tool_quota")])
def test_a_snippet_is_its_example(page, example):
    (snippet,) = blocks(page, "python")
    assert (ROOT / "examples" / f"{example}.py").read_text("utf-8").endswith(snippet)


def test_the_sample_event_and_plugin_settings_are_accepted():
    assert decode_step(blocks("docs/events.md", "json")[0].encode()).tool == "search"
    assert (
        Config(tomllib.loads(blocks("docs/detectors.md", "toml")[-1])).settings.plugins["tool_quota"].action == "hint"
    )
