"""A version of the user's settings: only what they changed, checked, and resolved per kind of agent."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from rerail.errors import BadSettings
from rerail.models.settings import Settings

MAX_FILE_BYTES = 1024 * 1024
_TREE = inspect.type_info(Settings)


class Config:
    """The settings tree with its overrides. Immutable.

    >>> config = Config({"agents": {"coder": {"query_loop": {"run_length": 5}}}})
    >>> config.for_agent("coder").query_loop.run_length, config.settings.query_loop.run_length
    (5, 3)
    """

    def __init__(self, values: Mapping[str, Any] | None = None, version: int = 0) -> None:
        base = merged({}, _checked_tree(values or {}))
        agents = base.pop("agents", {})
        self.values: dict[str, Any] = {**base, "agents": agents} if agents else base
        self.version = version
        self.settings = _build(base, "")
        self._agents = {name: _build(merged(base, own), f"agents.{name}.") for name, own in agents.items()}

    @classmethod
    def from_file(cls, path: Path) -> Config:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise BadSettings(f"a settings file may have {MAX_FILE_BYTES:,} bytes at most")
            return cls(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, RecursionError, BadSettings) as error:
            raise BadSettings(f"{path}: {error}") from None

    def for_agent(self, agent: str | None) -> Settings:
        return self._agents.get(agent, self.settings) if agent else self.settings

    def with_values(self, changes: Mapping[str, Any]) -> Config:
        """The next version, with `changes` laid over this one. A value of `None` restores the default."""
        return Config(merged(self.values, _checked_tree(changes)), self.version + 1)

    def effective(self) -> dict[str, Any]:
        """Every setting with its value in force, and the per-agent overrides."""
        return merged(msgspec.json.decode(msgspec.json.encode(self.settings)), {"agents": self.values.get("agents")})


def parse_change(key: str, text: str) -> dict[str, Any]:
    """Turn what a user types, `query_loop.run_length` and `4`, into changes for `Config.with_values`."""
    try:
        change = tomllib.loads(f"{key} = 0")
    except ValueError:
        raise BadSettings(f"{key!r} is not a dotted name such as query_loop.run_length") from None
    try:
        value = None if text == "default" else tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        value = text

    def filled(node: Any) -> Any:
        return {name: filled(child) for name, child in node.items()} if isinstance(node, dict) else value

    return dict(filled(change))


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for name, value in changes.items():
        if isinstance(value, Mapping):
            below = result.get(name)
            value = merged(below if isinstance(below, Mapping) else {}, value)
        if value is None:
            result.pop(name, None)
        else:
            result[name] = value
    return result


def _build(values: dict[str, Any], path: str) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise BadSettings(f"{path}{where.rstrip('`')}: {problem}") from None


def _checked_tree(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = _checked({k: v for k, v in values.items() if str(k).lower() != "agents"}, _TREE, "")
    for agents in (v for k, v in values.items() if str(k).lower() == "agents"):
        if agents is not None:
            agents = {name: _checked(own, _TREE, f"agents.{name}.") for name, own in _table(agents, "agents").items()}
        tree["agents"] = agents
    return tree


def _checked(value: Any, kind: inspect.Type, path: str) -> Any:
    """Fold the letter case of names and choices, and refuse unknown ones with the nearest that is valid."""
    if value is None:
        return None
    here = path.rstrip(".")
    match kind:
        case inspect.Metadata():
            return _checked(value, kind.type, path)
        case inspect.StructType():
            known = {field.encode_name: field.type for field in kind.fields}
            table = {}
            for given, child in _table(value, here).items():
                name = str(given).lower()
                if name not in known:
                    raise BadSettings(f"unknown setting {path}{given}{_nearest(name, _names(kind), path)}")
                if name in table:
                    raise BadSettings(f"{path}{name} is set twice")
                table[name] = _checked(child, known[name], f"{path}{name}.")
            return table
        case inspect.DictType():
            return {n: _checked(child, kind.value_type, f"{path}{n}.") for n, child in _table(value, here).items()}
        case inspect.VarTupleType() | inspect.ListType() if isinstance(value, list):
            return [_checked(child, kind.item_type, path) for child in value]
        case inspect.LiteralType():
            choices = [str(choice) for choice in kind.values]
            choice = str(value).lower()
            if choice not in choices:
                raise BadSettings(f"{here} is one of {', '.join(choices)}, not {value!r}{_nearest(choice, choices)}")
            return choice
    return value


def _table(value: Any, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise BadSettings(f"{path} is a table of settings, not a single value")
    return value


def _names(kind: inspect.StructType) -> Iterable[str]:
    if kind is _TREE:
        yield "agents"
    for field in kind.fields:
        yield field.encode_name
        if isinstance(field.type, inspect.StructType):
            yield from (f"{field.encode_name}.{name}" for name in _names(field.type))


def _nearest(word: str, valid: Iterable[str], path: str = "") -> str:
    return "".join(f"; did you mean {path}{name}?" for name in difflib.get_close_matches(word, list(valid), 1, 0.01))
