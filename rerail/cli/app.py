"""The entry point. A subcommand's module is imported only when it is needed."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import Any

import click

from rerail.errors import RerailError

COMMANDS = ("demo", "dev", "replay", "tune", "worker", "serve", "archiver", "config", "runs", "sql", "export")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"rerail.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RerailError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rerail")
def main() -> None:
    """Catch AI agents that loop or drift, and get them back on track."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # agents write in any script, whatever the terminal takes
