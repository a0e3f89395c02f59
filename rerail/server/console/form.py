"""The settings tree as a form, and its history as a list of changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, get_args

import msgspec

from rerail.models.config import Config
from rerail.models.settings import Settings, Strongest
from rerail.streams.store import Revision

Path = tuple[str, ...]
Json = dict[str, Any]

_TYPES: Json = msgspec.json.schema(Settings)["$defs"]
_LADDER = get_args(Strongest)


def groups(config: Config, agent: str | None) -> list[Json]:
    """Each table with its fields, for all agents or one kind. `base` is what a field is unless it is set there."""
    values = msgspec.to_builtins(config.for_agent(agent))
    base = msgspec.to_builtins(config.settings if agent else Settings())
    own = dict(_leaves(config.values.get("agents", {}).get(agent, {}) if agent else config.values))

    def tables(kind: Json, path: Path) -> Iterator[Json]:
        fields: list[Json] = []
        below: list[Json] = []
        for name, schema in kind["properties"].items():
            here = (*path, name)
            if "$ref" in schema:
                below += tables(_referred(schema), here)
            elif schema.get("type") != "object":
                state = {"value": _at(values, here), "base": _at(base, here, schema["default"]), "set": here in own}
                fields.append(_ordered(schema) | state | {"path": here})
            elif "$ref" in (each := schema.get("additionalProperties", {})):
                for key in _at(values, here):
                    below += tables(_referred(each), (*here, key))
        yield {"path": path, "description": kind.get("description", ""), "fields": fields}
        yield from below

    return list(tables(_TYPES["Settings"], ()))


def versions(history: list[Revision], limit: int) -> list[Json]:
    """The latest revisions, each with how it differs from the one before. Give one more than `limit`, newest first."""
    listed = []
    for new, old in list(pairwise([*history, Revision(0, {}, "", 0)]))[:limit]:
        before, after = dict(_leaves(old.values)), dict(_leaves(new.values))
        changes = [
            {"name": ".".join(path), "before": before.get(path), "after": after.get(path)}
            for path in sorted(before.keys() | after.keys())
            if before.get(path) != after.get(path)
        ]
        listed.append({"version": new.version, "by": new.by, "at": new.at, "note": new.note, "changes": changes})
    return listed


def _referred(schema: Json) -> Json:
    kind: Json = _TYPES[schema["$ref"].rpartition("/")[2]]
    return kind


def _ordered(schema: Json) -> Json:
    """JSON Schema sorts choices by name; actions read better from weak to strong."""
    return schema | {"enum": _LADDER} if set(schema.get("enum", ())) == set(_LADDER) else schema


def _at(tree: Json, path: Path, default: Any = None) -> Any:
    return reduce(lambda table, name: table.get(name, {}), path[:-1], tree).get(path[-1], default)


def _leaves(tree: Mapping[str, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), value
