"""Progress and errors go to stderr; results go to stdout. No text is ever read as markup."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

from tt_wheels.errors import Error
from tt_wheels.host.redact import redact

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def say(text: str = "", *, err: bool = False, colour: str | None = None) -> None:
    text = _CONTROL.sub("", redact(click.unstyle(text)))
    click.secho(text, file=sys.stderr if err else sys.stdout, fg=colour)


def say_json(**fields: object) -> None:
    def plain(value: object) -> object:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    click.echo(json.dumps({"format": 1, **fields}, indent=1, default=plain))


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """Cells are never cut or wrapped, so that a file name can be copied."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def megabytes(size: float) -> str:
    return (
        f"{size / 1e9:.1f} GB"
        if size >= 1e9
        else f"{size / 1e6:.1f} MB"
        if size >= 1e5
        else f"{math.ceil(size / 1e3)} kB"
    )


def warn(text: str) -> None:
    say(f"warning: {text}", err=True, colour="yellow")


def show_error(error: Error) -> None:
    say(f"error: {error.step + ': ' if error.step else ''}{error}", err=True, colour="red")
    for text in (textwrap.indent(error.excerpt, "  | "), error.log and f"log: {error.log}", error.next_step):
        if text:
            say(text, err=True)
