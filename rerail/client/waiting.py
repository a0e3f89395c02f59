"""Run one body of logic from threads or from asyncio.

Logic that has to wait is a generator. It yields the longest time that it is willing to sleep, and is continued after
that time or as soon as the run's inbox changes.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

from rerail.client.inbox import Inbox, lock

T = TypeVar("T")
Waits = Generator[float, None, T]


def wait(inbox: Inbox, logic: Waits[T]) -> T:
    while True:
        changes = inbox.changes
        try:
            seconds = next(logic)
        except StopIteration as done:
            return cast(T, done.value)
        woken = threading.Event()
        with _listening(inbox, changes, woken.set):
            woken.wait(min(seconds, threading.TIMEOUT_MAX))


async def await_(inbox: Inbox, logic: Waits[T]) -> T:
    while True:
        changes = inbox.changes
        try:
            seconds = next(logic)
        except StopIteration as done:
            return cast(T, done.value)
        await _sleep(inbox, changes, seconds)


async def _sleep(inbox: Inbox, changes: int, seconds: float) -> None:
    import asyncio  # slow to import, and already loaded wherever this runs

    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(woken.set)

    with _listening(inbox, changes, wake), suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await woken.wait()


@contextmanager
def _listening(inbox: Inbox, changes: int, wake: Callable[[], object]) -> Iterator[None]:
    with lock:
        inbox.waiters.add(wake)
        if inbox.changes != changes:
            wake()
    try:
        yield
    finally:
        with lock:
            inbox.waiters.discard(wake)
