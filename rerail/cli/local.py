"""How `rerail runs` and `rerail config` find a `rerail dev` that is running in another terminal."""

from __future__ import annotations

import functools
import getpass
import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from rerail.cli.options import connection_options
from rerail.connection import Connection


def _file() -> Path:
    return Path(click.get_app_dir("rerail")) / "dev.json"


@contextmanager
def announced(connection: Connection) -> Iterator[None]:
    """Leave the addresses where only this user can read them. Without a home folder, the variables still work."""
    file, text = _file(), json.dumps({"kafka": connection.kafka, "redis": connection.redis})
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text(text)
    try:
        yield
    finally:
        with suppress(OSError):
            if file.read_text() == text:
                file.unlink()


def _running() -> Connection | None:
    try:
        found = Connection(**json.loads(_file().read_text()))
        address = urlsplit(found.redis)
        socket.create_connection((address.hostname, address.port or 0), 1).close()
    except (OSError, ValueError, TypeError):
        return None
    return found


def operator_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """`connection_options`, which lead to a running `rerail dev` if no address is given."""

    @connection_options
    @functools.wraps(command)
    def connected(*args: Any, connection: Connection, **kwargs: Any) -> Any:
        given = click.get_current_context().params["redis"] or os.environ.get("RERAIL_REDIS")
        if not given and (dev := _running()) and connection.kafka in (Connection.kafka, dev.kafka):
            click.echo("Using the running `rerail dev`.", err=True)
            connection = dev
        return command(*args, connection=connection, **kwargs)

    return connected


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "operator"


by_option = click.option("--by", metavar="NAME", default=_user, help="Who is recorded as acting.  [your user name]")
