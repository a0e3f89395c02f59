"""`rerail config`"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerail.cli.local import by_option, operator_options
from rerail.connection import Connection
from rerail.models.config import Config, merged, parse_change
from rerail.text import printable

if TYPE_CHECKING:
    from rerail.streams.store import LiveSettings


@click.group()
def config() -> None:
    """See and change the live settings. Running workers follow within 2 seconds."""


@config.command()
@operator_options
@click.option("--changed", is_flag=True, help="Only what has been set.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(connection: Connection, changed: bool, as_json: bool) -> None:
    """Print the settings in force, as a TOML settings file."""
    import tomli_w

    current = _settings(connection).current()
    values = current.values if changed else current.effective()
    if as_json:
        click.echo(json.dumps({"version": current.version, "settings": values}))
    else:
        click.echo(f"# version {current.version}\n{tomli_w.dumps(merged({}, values))}", nl=False)


@config.command("set", context_settings={"ignore_unknown_options": True})
@operator_options
@by_option
@click.argument("words", nargs=-1, metavar="NAME VALUE...")
@click.option(
    "--file", type=click.Path(dir_okay=False, path_type=Path), help="Replace all settings with a TOML file's."
)
@click.option("--note", default="", help="Why, for the history.")
def set_(connection: Connection, by: str, words: tuple[str, ...], file: Path | None, note: str) -> None:
    """Change settings, as one new version. The value `default` removes a change.

    \b
    rerail config set query_loop.run_length 4
    rerail config set shadow=true agents.coder.sensitivity=0.3
    """
    if bool(words) == bool(file):
        raise click.UsageError("give either NAME VALUE pairs or --file")
    changes: dict[str, Any] = {}
    for name, value in _pairs(words):
        changes = _combined(changes, parse_change(name, value))
    settings = _settings(connection)
    if file:
        values = Config.from_file(file).values
        _report(_latest(settings), settings.replace(values, by, note or f"from {file.name}"))
    else:
        _report(_latest(settings), settings.change(changes, by, note))


@config.command()
@operator_options
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each version.")
def history(connection: Connection, limit: int, as_json: bool) -> None:
    """List the versions, newest first, with who changed what."""
    revisions = _settings(connection).history(limit + 1)
    if not revisions and not as_json:
        click.echo("The settings have never been changed.")
    earlier = [revision.values for revision in revisions[1:]] + [{}]
    for revision, before in zip(revisions[:limit], earlier, strict=False):
        if as_json:
            click.echo(
                json.dumps({name: getattr(revision, name) for name in ("version", "at", "by", "note", "values")})
            )
            continue
        when = datetime.fromtimestamp(revision.at).astimezone().isoformat(" ", "seconds")
        click.echo(printable(f"version {revision.version}  {when}  {revision.by}  {revision.note}".rstrip()))
        _print_differences(before, revision.values)


@config.command()
@operator_options
@by_option
@click.argument("version", type=click.IntRange(0), required=False)
def rollback(connection: Connection, by: str, version: int | None) -> None:
    """Go back to VERSION's values, as a new version. By default, undo the last change; 0 is the defaults."""
    settings = _settings(connection)
    _report(_latest(settings), settings.rollback(version, by))


def _settings(connection: Connection) -> LiveSettings:
    from rerail.streams.store import Database, LiveSettings

    return LiveSettings(Database(connection))


def _latest(settings: LiveSettings) -> Mapping[str, Any]:
    """Unchecked, so that values which this release refuses can still be replaced."""
    return next((revision.values for revision in settings.history(1)), {})


def _pairs(words: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    rest = (word for word in words if word != "=")
    for word in rest:
        name, equals, value = word.partition("=")
        if name.startswith("-"):
            raise click.NoSuchOption(name)
        found = value if equals else next(rest, None)
        if found is None:
            raise click.UsageError(f"{name} needs a value")
        yield name, found


def _combined(first: Any, second: Any) -> Any:
    """Like `merged`, but a `None`, which asks for the default, is kept."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {name: _combined(first.get(name), value) for name, value in second.items()}


def _report(before: Mapping[str, Any], after: Config) -> None:
    click.echo(f"version {after.version}{' is unchanged' if before == after.values else ''}")
    _print_differences(before, after.values)


def _print_differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    old, new = dict(_leaves(before)), dict(_leaves(after))
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            click.echo(printable(f"  {name}: {old.get(name, 'default')} -> {new.get(name, 'default')}"))


def _leaves(table: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{path}{name}.")
        else:
            yield path + name, json.dumps(value, ensure_ascii=False, default=str)
