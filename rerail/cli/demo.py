"""`rerail demo`."""

from __future__ import annotations

import logging
from contextlib import ExitStack

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print only the decisions on stdout, one JSON object a line.")
@click.option("--stay", is_flag=True, help="Keep the console up afterwards, with an agent paused for you to resume.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The console's port.  [default: a free one]")
def demo(as_json: bool, stay: bool, port: int) -> None:
    """Watch scripted agents get stuck and get put back on track.

    Everything runs in this process: no Kafka, Redis or API key is needed.
    """
    from rich.console import Console

    from rerail.client.run import pause_log
    from rerail.models.decision import Decision, encode_decision
    from rerail.streams.process import start_logging, stop_on_signals

    def echo(decision: Decision) -> None:
        click.echo(encode_decision(decision))

    start_logging(logging.WARNING)
    pause_log.setLevel(logging.ERROR)  # the live view shows pauses
    console = Console(stderr=as_json, highlight=False)
    console.print("[bold]rerail demo[/]: six scripted agents. Five get stuck, and one is healthy.")
    with ExitStack() as parts:
        with console.status("Starting a broker, a worker and the console"):
            from rerail.cli.scripted.show import Show
            from rerail.server.options import Options
            from rerail.server.running import Server
            from rerail.streams.embedded import Stack

            stack = parts.enter_context(Stack())
            stop = stop_on_signals(stack.stop)
            no_webhook = Options()  # the RERAIL_* variables belong to a real deployment
            server = parts.enter_context(Server(stack.connection, port=port, options=no_webhook))
            show = Show(stack.connection, console, stop, echo if as_json else None)
            parts.enter_context(show.client)
            show.teach()
        console.print(f"Console: {server.url}/\n")
        show.compare()
        if stop.is_set():
            raise click.Abort
        if not stay:
            console.print("\n[bold]rerail demo --stay[/] keeps the console up. [bold]rerail dev[/] is for your agent.")
            return
        console.print(f"\nThe deployer runs again, and this time waits for you at [bold]{server.url}/[/]\n")
        show.leave_one_paused()
        if not stop.is_set():
            console.print(f"\nThe console stays up at {server.url}/ until you press Ctrl-C.")
        stop.wait()
