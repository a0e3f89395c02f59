"""OpenAPI descriptions of bodies that are msgspec types, which FastAPI cannot see for itself."""

from __future__ import annotations

from typing import Any

import msgspec

SCHEMAS: dict[str, Any] = {}


def described(takes: Any = None, gives: Any = None, required: bool = True) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    extra: dict[str, Any] = {}
    if takes is not None:
        extra["requestBody"] = {"required": required, **_content(takes)}
    if gives is not None:
        extra["responses"] = {"200": _content(gives)}
    return extra


def _content(kind: Any) -> dict[str, Any]:
    [schema], named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    SCHEMAS.update(named)
    return {"content": {"application/json": {"schema": schema}}}
