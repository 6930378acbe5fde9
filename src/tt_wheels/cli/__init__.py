"""The command line: the only place that prints or exits."""

import contextlib
import gc
import importlib
import io
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from tt_wheels.cli.console import replace_closed_stderr, say, show_error
from tt_wheels.errors import Error, Failed
from tt_wheels.system import owned, stopping
from tt_wheels.system.causes import explained
from tt_wheels.system.redact import conceal, note_secrets_of_environment

# Each command's module, and its line in `tt-wheels --help`.
_COMMANDS = {
    "build": ("build", "Build and smoke-test the set of wheels."),
    "smoke": ("smoke", "Test a folder of wheels as far as this host allows."),
    "run": ("run", "Run any command in the installed set, with or without a card."),
    "repair": ("repair", "Make any Linux wheel portable."),
    "audit": ("audit", "Say whether a wheel is sound, and why not."),
    "patch": ("recipes", "Apply the patches to your own checkout."),
    "pin": ("recipes", "Show newer upstream versions, or move a pin."),
    "schema": ("recipes", "Print the JSON Schema of recipe files."),
    "bisect": ("build", "Find the first commit at which the set fails."),
    "model": ("model", "Print how Tenstorrent serves a model, as a recipe file."),
    "bundle": ("model", "Write the inputs of a tt-model bundle."),
    "verify": ("smoke", "Check a wheelhouse against its manifest and its evidence."),
    "diff": ("audit", "Compare two wheelhouses, or two wheels."),
    "index": ("publish", "Copy a wheelhouse, with a package index and a page."),
    "publish": ("publish", "Ship a complete and tested set."),
    "doctor": ("host", "Show what this host lacks, and how to fix that."),
    "shell": ("host", "Open a shell in a failed build."),
    "clean": ("host", "Show the cache's sizes, and prune it."),
}


@dataclass
class _Run:
    debug: bool = False


def _note_debug(context: click.Context, option: click.Parameter, value: bool) -> None:
    if value:
        context.ensure_object(_Run).debug = True


_DEBUG = click.Option(
    ["--debug"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_note_debug,
    help="Show the traceback of an unexpected error.",
)


class _Commands(click.Group):
    """Imports a command only when it runs, so that each starts fast, and `repair` needs few libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module_name, _ = _COMMANDS[cmd_name]
        module = importlib.import_module(f"{__name__}.{module_name}")
        command: click.Command = getattr(module, cmd_name)
        if _DEBUG not in command.params:
            command.params.append(_DEBUG)
        return command


@contextlib.contextmanager
def _own_temporary_folder() -> Iterator[None]:
    """Keep all temporary files of a run in one folder, which the next run removes if this one is killed."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # `clean` must work on a full disk
            folder = stack.enter_context(owned.temporary_folder(Path(tempfile.gettempdir())))
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = str(folder)
        yield


@click.group(
    cls=_Commands, params=[_DEBUG], context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="tt-wheels")
@click.pass_context
def _root(context: click.Context) -> None:
    """Build, repair and prove the wheels that serve LLMs on Tenstorrent cards."""
    context.with_resource(_own_temporary_folder())


def _exit_with(error: Error, code: int, run: _Run) -> NoReturn:
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal to tell
        if run.debug and error.traceback:
            say(error.traceback, err=True)
        show_error(error)
    sys.exit(code)


def main() -> None:
    gc.set_threshold(100_000)  # the default collects garbage many times during the imports
    replace_closed_stderr()
    stopping.stop_as_on_ctrl_c()
    note_secrets_of_environment()
    run = _Run()
    try:
        sys.exit(_root.main(prog_name="tt-wheels", obj=run, standalone_mode=False))
    except click.ClickException as usage:
        text = io.StringIO()
        usage.show(text)
        click.echo(conceal(text.getvalue()), err=True, nl=False)
        sys.exit(usage.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _exit_with(Failed("interrupted", "No output was left half written."), 128 + signal.SIGINT, run)
    except Exception as error:
        failure = explained(error)
        _exit_with(failure, failure.exit_code, run)
