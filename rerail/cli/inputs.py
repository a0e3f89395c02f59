"""Files of recorded runs and the settings to judge them by, as `replay` and `tune` take them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerail.text import printable

if TYPE_CHECKING:
    from rerail.models.config import Config
    from rerail.models.step import Step

files_argument = click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)


def _read_settings(_context: click.Context, _option: click.Parameter, path: Path | None) -> Config:
    from rerail.models.config import Config

    return Config.from_file(path) if path else Config()


settings_option = click.option(
    "--settings",
    "config",
    envvar="RERAIL_SETTINGS",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_read_settings,
    help="A TOML settings file.",
)


class Recordings:
    """The events of several files or archive folders. A bad line or file is reported, and the rest is still read."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.problems = 0

    def __iter__(self) -> Iterator[Step]:
        from rerail.errors import BadFile
        from rerail.formats.files import read_steps

        for path in self.files:
            try:
                if path.is_dir():
                    from rerail.archive.query import read_archive

                    yield from read_archive(path)
                else:
                    with ExitStack() as stack:
                        yield from read_steps(path, self._report, _progress_bar(stack, path))
            except BadFile as error:
                self._report(f"{error}. To read the trace files in it, name them" if path.is_dir() else str(error))

    def raise_for_problems(self) -> None:
        if self.problems:
            raise click.ClickException(f"some input could not be read ({self.problems:,} named above)")

    def _report(self, problem: str) -> None:
        from rerail.masking import mask_text

        self.problems += 1
        print(printable(mask_text(problem)), file=sys.stderr)


def _progress_bar(stack: ExitStack, path: Path) -> Callable[[int], Any] | None:
    if not sys.stderr.isatty():
        return None
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=sys.stdout.isatty())
    task = stack.enter_context(bar).add_task(escape(path.name), total=path.stat().st_size if path.is_file() else None)
    return lambda done: bar.update(task, completed=done)
