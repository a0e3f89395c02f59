import json
import tomllib
import uuid

import pytest
from click.testing import CliRunner

from rerail.cli.app import main
from rerail.models.config import Config
from rerail.streams.embedded.memory import Memory
from tests.services import free_port


@pytest.fixture
def config():
    memory = Memory()
    variables = {"RERAIL_REDIS": memory.url, "RERAIL_PREFIX": uuid.uuid4().hex}

    def run(*words, code=0):
        result = CliRunner().invoke(main, ["config", *map(str, words)], env=variables)
        assert result.exit_code == code, result.output
        return result.output

    yield run
    memory.close()


def changed(config):
    return json.loads(config("show", "--changed", "--json"))["settings"]


@pytest.mark.parametrize(
    "words",
    [
        ["query_loop.run_length", "4", "query_loop.similarity", "0.9", "shadow", "true"],
        ["query_loop.run_length=4", "query_loop.similarity=0.9", "shadow=true"],
        ["query_loop.run_length", "=", "4", "query_loop.Similarity", "0.9", "shadow", "True"],
    ],
)
def test_set_takes_pairs_as_people_type_them(config, words):
    assert "query_loop.run_length: default -> 4" in config("set", *words)
    settings = Config(changed(config)).settings
    assert (settings.query_loop.run_length, settings.query_loop.similarity, settings.shadow) == (4, 0.9, True)


def test_a_setting_is_changed_again_in_any_letter_case_or_put_back(config):
    config("set", "query_loop.run_length", "4", "sensitivity", "0.3")
    config("set", "QUERY_LOOP.Run_Length", "5", "Sensitivity", "default")
    assert changed(config) == {"query_loop": {"run_length": 5}}
    assert "version 2 is unchanged" in config("set", "query_loop.run_length", "5")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["query_loop.run_lenght", "4"], 1, "did you mean query_loop.run_length"),
        (["query_loop.run_lenght", "default"], 1, "did you mean query_loop.run_length"),
        (["query_loop.action", "hnit"], 1, "did you mean hint"),
        (["sensitivity", "-1"], 1, "sensitivity"),
        (["shadow"], 2, "needs a value"),
        (["shadow", "true", "--nots", "x"], 2, "No such option"),
        ([], 2, "NAME VALUE"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(config, words, code, said):
    assert said in config("set", *words, code=code)
    assert "never been changed" in config("history")


def test_what_show_prints_can_be_set_as_a_file(config, tmp_path):
    config("set", "agents.coder.tools.exempt", '["ls", "wait_*"]')
    shown = config("show")
    assert tomllib.loads(shown)["query_loop"]["run_length"] == Config().settings.query_loop.run_length
    (tmp_path / "all.toml").write_text(shown)
    config("set", "shadow", "true")
    config("set", "--file", tmp_path / "all.toml")
    assert tomllib.loads(config("show")) == tomllib.loads(shown)


def test_history_says_who_changed_what_and_rollback_undoes_it(config):
    config("set", "shadow", "true", "--by", "ada", "--note", "a trial\x1b[2J")
    config("set", "sensitivity", "0.8", "--by", "bo")
    assert "sensitivity: 0.8 -> default" in config("rollback", "--by", "cy")
    assert changed(config) == {"shadow": True}

    assert [json.loads(line)["by"] for line in config("history", "--json").splitlines()] == ["cy", "bo", "ada"]
    assert config("history", "--limit", 2).endswith("bo\n  sensitivity: default -> 0.8\n")
    assert "ada  a trial [2J\n  shadow: default -> true" in config("history")
    assert "no version 7" in config("rollback", 7, code=1)


def test_a_redis_that_does_not_answer_is_named(config):
    address = f"127.0.0.1:{free_port()}"
    assert f"Redis at {address}" in config("show", "--redis", f"redis://{address}", code=1)
