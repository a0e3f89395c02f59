"""Wrap a plain function as a guarded tool, keeping its name, docstring and signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from rerail.models.step import Effect

if TYPE_CHECKING:
    from rerail.client.run import Actor, Call


def guarded(actor: Actor, function: Callable[..., Any], name: str | None, effect: Effect | None) -> Callable[..., Any]:
    inner = function.func if isinstance(function, functools.partial) else function
    tool = name or str(getattr(inner, "__name__", type(inner).__name__))
    positions = _positions(function)

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Arguments by name, so that `f(1)` and `f(x=1)` are one call, and a `password` is known as one."""
        given = dict(zip(positions, args, strict=False), **kwargs)
        given.pop("self", None)
        return given | {"*": args[len(positions) :]} if len(args) > len(positions) else given

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        call = actor.begin(tool, named(args, kwargs), effect=effect)
        if call.refusal:
            return call.refusal
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            call.finish(error)
            raise
        if inspect.iscoroutine(result):
            return _finish(call, lambda: result)
        call.finish(result)
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        call = await actor.abegin(tool, named(args, kwargs), effect=effect)
        return call.refusal or await _finish(call, lambda: function(*args, **kwargs))

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return functools.wraps(function)(call_async if is_async else call_sync)


async def _finish(call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        result = await start()
    except BaseException as error:
        call.finish(error)
        raise
    call.finish(result)
    return result


def _positions(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some built-ins have no signature
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
