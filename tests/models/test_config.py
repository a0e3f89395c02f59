import re
import tomllib
from pathlib import Path

import pytest

from rerail.errors import BadSettings
from rerail.models.config import Config, parse_change

MANUAL = Path(__file__).parents[2] / "docs" / "settings.md"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"query_lop": {}}, "did you mean query_loop?"),
        ({"run_lenght": 4}, "did you mean query_loop.run_length?"),
        ({"agents": {"coder": {"ladder": {"pause_afer": 1}}}}, "did you mean agents.coder.ladder.pause_after?"),
        ({"ladder": {"on_timeout": "abrot"}}, "did you mean abort?"),
        ({"sensitivity": 2}, "sensitivity: Expected `float` <= 1"),
        ({"sensitivity": float("nan")}, "sensitivity"),
        ({"query_loop": {"run_length": "many"}}, "query_loop.run_length: Expected `int`"),
        ({"query_loop": 3}, "query_loop is a table"),
        ({"skipped_step": {"rules": [{"require": "a", "befor": "b"}]}}, "did you mean skipped_step.rules.before?"),
        ({"shadow": True, "Shadow": False}, "set twice"),
    ],
)
def test_a_mistake_is_refused_with_the_nearest_valid_name(values, message):
    with pytest.raises(BadSettings, match=re.escape(message)):
        Config(values)


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "rerail.toml"
    path.write_bytes('\ufeff\r\n[Query_Loop]\r\nAction = "Hint"\r\n[Agents.Coder]\r\nSHADOW = true\r\n'.encode())
    assert Config.from_file(path).values == {"query_loop": {"action": "hint"}, "agents": {"Coder": {"shadow": True}}}


def test_a_broken_file_is_named_with_its_line(tmp_path):
    (tmp_path / "rerail.toml").write_text("\nshadow = yes\n")
    with pytest.raises(BadSettings, match=r"rerail\.toml.*line 2"):
        Config.from_file(tmp_path / "rerail.toml")


def test_changes_make_the_next_version_and_overrides_inherit():
    config = Config({"sensitivity": 0.4}).with_values(parse_change('agents."a.b".query_loop.run_length', "5"))
    own = config.for_agent("a.b")
    assert (config.version, own.query_loop.run_length, own.sensitivity) == (1, 5, 0.4)
    assert config.for_agent("other").query_loop.run_length == 3
    assert config.with_values(parse_change("Sensitivity", "default")).settings.sensitivity == 0.5


def flat(table, path=""):
    for name, value in table.items():
        yield from flat(value, f"{path}{name}.") if isinstance(value, dict) else [(path + name, value)]


def test_the_manual_gives_every_setting_its_default():
    text = MANUAL.read_text("utf-8")
    listed = dict(re.findall(r"^\| `([a-z_.]+)` \| `(.+?)` \|", text, re.MULTILINE))
    expected = dict(flat(Config().effective()))
    assert {name: tomllib.loads(f"v = {value}")["v"] for name, value in listed.items()} == expected
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        assert "project" in tomllib.loads(example) or Config(tomllib.loads(example)).values
