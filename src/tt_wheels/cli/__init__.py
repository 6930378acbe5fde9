"""The command line: the only place that prints or exits."""

import errno
import importlib
import os
import signal
import sys

import click

from tt_wheels.cli.console import show_error
from tt_wheels.errors import BadInput, Error, Failed, MissingOnHost

_MODULES = {
    "build": "build",
    "smoke": "smoke",
    "repair": "repair",
    "audit": "audit",
    "patch": "recipes",
    "pin": "recipes",
    "schema": "recipes",
    "verify": "release",
    "diff": "diff",
    "index": "release",
    "publish": "release",
    "doctor": "host",
    "shell": "host",
    "clean": "host",
}


class _Commands(click.Group):
    """Imports a command only when it runs, so that each starts fast, and `repair` needs few libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tt-wheels")
def _root() -> None:
    """Build, repair and prove the wheels that serve LLMs on Tenstorrent cards."""


def _from_the_system(error: OSError) -> Error:
    cause = error.strerror or str(error)
    next_step = "Check the path and its permissions."
    if error.filename:
        return BadInput(f"{error.filename}: {cause}", next_step)
    return Failed(cause, next_step)


def _explained(error: Error | OSError) -> Error:
    if isinstance(error, OSError):
        error = _from_the_system(error)
    # It may be a child process that says so.
    if any(os.strerror(code) in f"{error}{error.excerpt}" for code in (errno.ENOSPC, errno.EDQUOT)):
        error.exit_code = MissingOnHost.exit_code
        error.next_step = "A disk is full. Run `tt-wheels clean --all`, or move the output, TT_WHEELS_CACHE or TMPDIR."
    return error


def main() -> None:
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, signal.default_int_handler)
    try:
        sys.exit(_root.main(prog_name="tt-wheels", standalone_mode=False))
    except click.ClickException as usage:
        usage.show()
        sys.exit(usage.exit_code)
    except (click.Abort, KeyboardInterrupt):
        show_error(Failed("interrupted", "No output was left half written."))
        sys.exit(128 + signal.SIGINT)
    except (Error, OSError) as error:
        failure = _explained(error)
        show_error(failure)
        sys.exit(failure.exit_code)
