from concurrent.futures import ThreadPoolExecutor

import pytest

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable
from rerail.models.config import Config
from rerail.streams.store import Database, LiveSettings
from tests.services import free_port


@pytest.fixture
def database(stored):
    return Database(stored)


@pytest.fixture
def settings(database):
    return LiveSettings(database)


def test_changes_are_versions_with_a_history(settings, database):
    assert settings.current().version == 0
    settings.change({"shadow": True}, "ada", "trying it out")
    settings.change({"sensitivity": 0.7}, "bo")
    assert settings.change({"sensitivity": 0.7}, "bo").version == 2

    assert LiveSettings(database).current().values == {"shadow": True, "sensitivity": 0.7}
    assert [(r.version, r.by, r.note) for r in settings.history()] == [(2, "bo", ""), (1, "ada", "trying it out")]


def test_a_rollback_is_a_new_version(settings):
    with pytest.raises(BadSettings, match="never been changed"):
        settings.rollback(None, "ada")
    settings.change({"shadow": True}, "ada")
    settings.change({"sensitivity": 0.7}, "ada")
    back = settings.rollback(None, "bo")
    assert (back.version, back.values) == (3, {"shadow": True})
    assert settings.rollback(0, "bo").values == {}
    with pytest.raises(BadSettings, match="no version 9"):
        settings.rollback(9, "bo")


def test_a_bad_change_is_refused_whole(settings):
    with pytest.raises(BadSettings, match="did you mean sensitivity"):
        settings.change({"shadow": True, "sensitivty": 1}, "ada")
    assert settings.history() == []


def test_changes_made_at_once_are_all_kept(database):
    def change(number):
        LiveSettings(database).change({"agents": {f"a{number}": {"shadow": True}}}, "ada")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, range(24)))
    current = LiveSettings(database).current()
    assert (current.version, len(current.values["agents"])) == (24, 24)


def test_a_file_is_applied_only_when_it_has_changed(settings):
    settings.seed(Config({"sensitivity": 0.2}), "worker")
    settings.change({"shadow": True}, "ada")
    assert settings.seed(Config({"sensitivity": 0.2}), "worker").values == {"sensitivity": 0.2, "shadow": True}
    assert settings.seed(Config({"sensitivity": 0.3}), "worker").values == {"sensitivity": 0.3}


def test_a_follower_puts_lost_settings_back(settings, database, caplog):
    settings.change({"shadow": True}, "ada")
    settings.follow()
    with database.client() as redis:
        redis.delete(database.keys.settings, database.keys.history)
    assert settings.follow().settings.shadow
    restored = LiveSettings(database).current()
    assert (restored.version, restored.values) == (1, {"shadow": True})
    assert "lost the settings" in caplog.text


def test_a_follower_keeps_its_settings_when_it_cannot_use_newer_ones(settings, database, caplog):
    settings.change({"shadow": True}, "ada")
    settings.follow()
    with database.client() as redis:
        redis.set(database.keys.settings, '{"version": 2, "values": {"from_the_future": 1}, "by": "x", "at": 0}')
    assert settings.follow().version == 1
    assert "from_the_future" in caplog.text
    assert settings.rollback(1, "ada").version == 3


def test_errors_name_the_server_and_not_its_password():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unavailable, match=address) as caught:
        Database(Connection(redis=f"redis://:hunter2@{address}/0")).ping()
    assert "hunter2" not in str(caught.value)
    with pytest.raises(BadSettings, match="redis://HOST"):
        Database(Connection(redis=address))
