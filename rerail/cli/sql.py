"""`rerail sql`: query the archive."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Iterator
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import Any

import click

from rerail.text import printable

TABLE_ROWS = 200
CELL_CHARS = 80

Rows = Iterator[tuple[Any, ...]]

archive_option = click.option(
    "--archive",
    envvar="RERAIL_ARCHIVE",
    type=click.Path(file_okay=False, path_type=Path),
    default="rerail-archive",
    help="The archive's folder.  [RERAIL_ARCHIVE, or rerail-archive]",
)


@click.command()
@click.argument("query")
@archive_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each row.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
def sql(query: str, archive: Path, as_json: bool, as_csv: bool) -> None:
    """Query the archive with DuckDB's SQL.

    The views are runs, steps, decisions and events; "DESCRIBE runs" lists the columns of one. A QUERY of - is read
    from standard input.
    """
    from rerail.archive.query import connect, rows_of

    if as_json and as_csv:
        raise click.UsageError("choose one of --json and --csv")
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    with connect(archive) as db:
        if not db.extract_statements(query):
            raise click.UsageError("the query is empty")
        result = db.execute(query)
        show = _print_json if as_json else _print_csv if as_csv else _print_table
        show([column[0] for column in result.description], rows_of(result))


def _print_json(names: list[str], rows: Rows) -> None:
    import msgspec

    encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
    keys = [f"{name}_{index}" if name in names[:index] else name for index, name in enumerate(names)]
    sys.stdout.buffer.writelines(encode(dict(zip(keys, row, strict=True))) + b"\n" for row in rows)


def _print_csv(names: list[str], rows: Rows) -> None:
    out = io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="")
    writer, terminal = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC), sys.stdout.isatty()

    def cell(value: Any) -> Any:
        if isinstance(value, Number):
            return value
        text = printable(_text(value)) if terminal else _text(value)
        return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text

    try:
        writer.writerow(map(cell, names))
        writer.writerows(map(cell, row) for row in rows)
    finally:
        out.detach()


def _print_table(names: list[str], rows: Rows) -> None:
    from rich.cells import cell_len

    def cell(value: Any) -> str:
        text = f"{value:.10g}" if isinstance(value, float) else _text(value)
        return printable(text if len(text) <= CELL_CHARS else text[: CELL_CHARS - 1] + "…")

    shown = list(islice(rows, TABLE_ROWS))
    lines = [[cell(value) for value in row] for row in (names, *shown)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[index], Number) for row in shown) for index in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        cells = [gap + text if right else text + gap for text, gap, right in zip(line, gaps, numeric, strict=True)]
        click.echo("  ".join(cells).rstrip())
    if next(rows, None) is not None:
        click.echo(f"These are the first {TABLE_ROWS} rows; --json and --csv print all.", err=True)


def _text(value: Any) -> str:
    import msgspec

    if isinstance(value, list | dict | tuple):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return "" if value is None else str(value)
