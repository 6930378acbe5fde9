"""`tt-wheels run`."""

import os
import signal
from pathlib import Path
from typing import Any

import click

from tt_wheels.cli.options import FILE, FOLDER, mesh_option
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.tenstorrent.running import prepared


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-w", "--wheel-dir", "folder", type=FOLDER, default="wheelhouse", help="The wheelhouse.")
@click.option("--mock", is_flag=True, help="On a mock, where no kernel runs.")
@click.option("--simulate", is_flag=True, help="On Tenstorrent's simulator.")
@click.option("--simulator", type=FILE, help="The same, with this library of the simulator.")
@mesh_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def run(folder: Path, command: tuple[str, ...], **chips: Any) -> None:
    """Run COMMAND in the installed set, on a mock, on the simulator, or else on the card."""
    reporter = ConsoleReporter()
    with prepared(reporter, command, folder, **chips) as ready:
        reporter.note(f"on {ready.chips}")
        click.get_current_context().find_root().close()  # no cleanup runs after the exec
        os.set_inheritable(ready.lock, True)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        # The command takes this process's place, so the terminal, the signals and the exit code are its own.
        os.execvpe(command[0], command, ready.env)
