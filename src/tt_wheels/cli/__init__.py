"""The command line: the only place that prints or exits."""

import contextlib
import gc
import importlib
import io
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import click

from tt_wheels.cli.console import replace_closed_stderr, show_error
from tt_wheels.errors import BadInput, Error, Failed, MissingOnHost
from tt_wheels.system import owned, stopping
from tt_wheels.system.files import tells_of_full_disk
from tt_wheels.system.redact import conceal, note_secrets_of_environment

_MODULES = {
    "build": "build",
    "smoke": "smoke",
    "repair": "repair",
    "audit": "audit",
    "patch": "recipes",
    "pin": "recipes",
    "schema": "recipes",
    "verify": "publish",
    "diff": "diff",
    "index": "publish",
    "publish": "publish",
    "doctor": "host",
    "shell": "host",
    "clean": "host",
}
_REFUSALS = ("Permission denied", "Operation not permitted", "dubious ownership")


class _Commands(click.Group):
    """Imports a command only when it runs, so that each starts fast, and `repair` needs few libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@contextlib.contextmanager
def _own_temporary_folder() -> Iterator[None]:
    """All temporary files of a run lie in one folder, which the next run removes if this one is killed."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # `clean` must work on a full disk
            folder = stack.enter_context(owned.temporary_folder(Path(tempfile.gettempdir())))
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = str(folder)
        yield


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tt-wheels")
@click.pass_context
def _root(context: click.Context) -> None:
    """Build, repair and prove the wheels that serve LLMs on Tenstorrent cards."""
    context.with_resource(_own_temporary_folder())


def _from_the_system(error: OSError) -> Error:
    cause = error.strerror or str(error)
    next_step = "Check the path and its permissions."
    if error.filename:
        return BadInput(f"{error.filename}: {cause}", next_step)
    return Failed(cause, next_step)


def _is_about_a_shared_cache(text: str) -> bool:
    if not any(refusal in text for refusal in _REFUSALS):
        return False
    from tt_wheels.system.cache.store import (
        cache_root,  # too slow to import for every command
        is_another_users,  # too slow to import for every command
    )

    return str(cache_root()) in text and is_another_users(cache_root())


def _explained(error: Error | OSError) -> Error:
    if isinstance(error, OSError):
        error = _from_the_system(error)
    text = f"{error}\n{error.excerpt}"  # it may be a child process that names the cause
    if tells_of_full_disk(text):
        error.exit_code = MissingOnHost.exit_code
        error.next_step = "A disk is full. Run `tt-wheels clean --all`, or move the output, TT_WHEELS_CACHE or TMPDIR."
    elif _is_about_a_shared_cache(text):
        error.next_step = (
            "A cache is one user's, and another has written to this one. Name your own in TT_WHEELS_CACHE."
        )
    return error


def _exit_with(error: Error, code: int) -> NoReturn:
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal to tell
        show_error(error)
    sys.exit(code)


def main() -> None:
    gc.set_threshold(100_000)  # at Python's own, it looks for garbage all through the imports
    replace_closed_stderr()
    stopping.stop_as_on_ctrl_c()
    note_secrets_of_environment()
    try:
        sys.exit(_root.main(prog_name="tt-wheels", standalone_mode=False))
    except click.ClickException as usage:
        text = io.StringIO()
        usage.show(text)
        click.echo(conceal(text.getvalue()), err=True, nl=False)
        sys.exit(usage.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _exit_with(Failed("interrupted", "No output was left half written."), 128 + signal.SIGINT)
    except (Error, OSError) as error:
        failure = _explained(error)
        _exit_with(failure, failure.exit_code)
