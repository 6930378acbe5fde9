"""Progress and errors go to stderr; results go to stdout. No text is ever read as markup."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from tt_wheels.errors import Error
from tt_wheels.system.redact import conceal, conceal_in_result, redact_values

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def say(text: str = "", *, err: bool = False, colour: str | None = None) -> None:
    text = _CONTROL.sub("", conceal(click.unstyle(text)))
    if not err:
        click.secho(text, file=sys.stdout, fg=colour)
        return
    try:
        click.secho(text, file=sys.stderr, fg=colour)
    except OSError:  # nobody reads the progress any more, which is no reason to lose a build
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def replace_closed_stderr() -> None:
    """Open /dev/null as stderr after `2>&-`, or else the next file to be opened would take its place."""
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 (it lasts as long as the process)


def say_json(**fields: object) -> None:
    def plain(value: object) -> object:
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        return str(value)

    data = json.loads(json.dumps({"format": 1, **fields}, default=plain))
    click.echo(json.dumps(redact_values(data, conceal_in_result), indent=1))


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns. Cells are never cut or wrapped, so that a file name can be copied."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def warn(text: str) -> None:
    say(f"warning: {text}", err=True, colour="yellow")


def show_error(error: Error, label: str = "error") -> None:
    message = str(error)
    if error.step:
        message = f"{error.step}: {message}"
    say(f"{label}: {message}", err=True, colour="red")
    if error.excerpt:
        say(textwrap.indent(error.excerpt, "  | "), err=True)
    if error.log:
        say(f"log: {error.log}", err=True)
    if error.next_step:
        say(error.next_step, err=True)
