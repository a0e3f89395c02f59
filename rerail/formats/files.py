"""Step events from a file in any accepted format."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from rerail.errors import BadEvent, BadFile
from rerail.formats.values import decoder, parse_json, to_step, unreadable
from rerail.models.step import STEP_TYPES, Step, decode_step

if TYPE_CHECKING:
    from rerail.formats.documents import Documents

ACCEPTED = (
    "rerail reads step events (JSON Lines or a JSON array), whole runs, OTLP JSON, OpenAI chat messages, agent-run "
    "and ATIF, in UTF-8, gzipped or not"
)
MAX_DOCUMENT_BYTES = 256 * 1024 * 1024  # of one line, or of JSON that spans lines
MAX_LEADING_PROBLEMS = 1000  # a file that opens with this many unreadable lines is not one of ours
HEAD_LINES = 20
_SPACE = re.compile(r"\s*")


def read_steps(
    path: Path, problem: Callable[[str], None], progress: Callable[[int], None] | None = None
) -> Iterator[Step]:
    """Yield a file's events; `-` is standard input.

    `problem` is told of each bad line, as `file:line: reason`, and reading goes on. `progress` is told now and then
    how many bytes of the file, as stored, have been read so far. Raises `BadFile` if the file cannot be opened, is in
    no accepted format or has no agent steps.
    """
    source = "stdin" if str(path) == "-" else str(path)
    reader = _Reader(source, problem)
    has_steps = False
    try:
        with ExitStack() as stack:
            stored = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            buffered = io.BufferedReader(_Counted(stored, progress), 1 << 18)
            stream = (
                io.BufferedReader(gzip.GzipFile(fileobj=buffered)) if buffered.peek(2)[:2] == b"\x1f\x8b" else buffered
            )
            steps = reader.read(iter(partial(stream.readline, MAX_DOCUMENT_BYTES + 1), b""))
            for step in steps:
                reader.report_held()
                yield step
                if step.type in STEP_TYPES:
                    has_steps = True
                    yield from steps
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadFile(f"{source}: the gzip data is cut short or damaged: {error}") from None
    except OSError as error:
        raise BadFile(f"{source}: {error.strerror or error}") from None
    if not has_steps:
        raise reader.refusal()


class _Reader:
    def __init__(self, source: str, problem: Callable[[str], None]) -> None:
        self._source = source
        self._problem = problem
        self._held: list[str] | None = []  # problems wait until the file has proved to be one of ours

    def read(self, lines: Iterator[bytes]) -> Iterator[Step]:
        head = [next(lines, b"").removeprefix(codecs.BOM_UTF8)]
        if not _is_json(head[0]):
            head += islice(lines, HEAD_LINES)
        if len(head) > 1 and _spans_lines(head):
            yield from self._read_text(chain(head, lines))
        else:
            for number, line in enumerate(chain(head, lines), 1):
                try:
                    yield decode_step(line)
                except BadEvent:
                    yield from self._read_other_line(line, f"{self._source}:{number}")
        if "_documents" in vars(self):
            yield from self._checked(self._documents.finish())

    def report_held(self) -> None:
        held, self._held = self._held, None
        for message in held or ():
            self._problem(message)

    def refusal(self) -> BadFile:
        if self._held and not self._documents.recognised:
            return BadFile(f"{self._source} is in no accepted format ({self._held[0]}). {ACCEPTED}")
        return BadFile(f"{self._source} has no agent steps. {ACCEPTED}")

    @cached_property
    def _documents(self) -> Documents:
        from rerail.formats.documents import Documents

        return Documents(self._source)

    def _read_other_line(self, line: bytes, place: str) -> Iterator[Step]:
        self._check_size(len(line))
        if not line.removeprefix(codecs.BOM_UTF8).strip():
            return
        try:
            value = parse_json(line)
        except BadEvent as error:
            self._report(place, re.sub(r"line \d+ (column \d+) \(char \d+\)", r"\1", str(error)))
        else:
            yield from self._checked(self._documents.add(value, place))

    def _read_text(self, lines: Iterable[bytes]) -> Iterator[Step]:
        """Read indented JSON: one document, or several in a row as `jq` prints them."""
        raw = bytearray()
        for line in lines:
            raw += line
            self._check_size(len(raw))
        at, number = 0, 1
        try:
            text = raw.decode()
            del raw
            while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
                number += text.count("\n", at, start)
                value, at = decoder.raw_decode(text, start)
                yield from self._checked(self._documents.add(value, f"{self._source}:{number}"))
                number += text.count("\n", start, at)
        except (ValueError, RecursionError) as error:
            raise BadFile(f"{self._source} is {unreadable(error)}. {ACCEPTED}") from None

    def _checked(self, found: Iterable[tuple[str, Any]]) -> Iterator[Step]:
        for place, event in found:
            try:
                yield to_step(event)
            except BadEvent as error:
                self._report(place, str(error))

    def _check_size(self, size: int) -> None:
        if size > MAX_DOCUMENT_BYTES:
            raise BadFile(f"{self._source}: one JSON document may have {MAX_DOCUMENT_BYTES >> 20} MiB at most")

    def _report(self, place: str, reason: str) -> None:
        if self._held is None:
            self._problem(f"{place}: {reason}")
            return
        self._held.append(f"{place}: {reason}")
        if len(self._held) >= MAX_LEADING_PROBLEMS and not self._documents.recognised:
            raise self.refusal()


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _spans_lines(head: list[bytes]) -> bool:
    """Whether these first lines open JSON that goes on over several lines, rather than hold a value each."""
    text = b"".join(head).decode(errors="replace").strip()
    try:
        return "\n" in text[: decoder.raw_decode(text)[1]]
    except json.JSONDecodeError as error:
        # Damaged, unless it merely goes on past the head. Then the lines that are whole tell which kind it was.
        whole = any(line.startswith(b"{") and _is_json(line) for line in head)
        return text[:1] in ("[", "{") and (not whole or (error.pos == len(text) and text[0] == "["))
    except (ValueError, RecursionError):
        return False


class _Counted(io.RawIOBase):
    def __init__(self, stream: BinaryIO, progress: Callable[[int], None] | None) -> None:
        self._stream, self._progress, self._count = stream, progress, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(buffer)  # type: ignore[attr-defined]
        self._count += size
        if self._progress:
            self._progress(self._count)
        return size
