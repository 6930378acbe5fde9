"""`tt-wheels smoke` and `verify`."""

import sys
from pathlib import Path
from typing import Any

import click

from tt_wheels import api
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import show_bench, show_levels
from tt_wheels.cli.options import (
    FILE,
    FOLDER,
    LEVEL,
    level_options,
    python_option,
    recipes_option,
    shipped_option,
    wheelhouse_argument,
)
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.records import Evidence
from tt_wheels.smoke.ssh.remote_test import FAR_END_FLAG, run_at_far_end
from tt_wheels.smoke_options import DEFAULT_TIMEOUT
from tt_wheels.system.files import user_path
from tt_wheels.wheelhouse import evidence, failures
from tt_wheels.wheelhouse.verify import unverified


def _show(result: Evidence, file: Path | None, venv: str | None) -> None:
    levels = result.levels
    if result.url:
        levels = [level for level in levels if level.level == "serve"]
    show_levels(levels)
    if result.bench:
        say()
        show_bench(result.bench)
    say()
    if result.url:
        say(f"This tested the server at {result.url}, and proves nothing of any wheel.")
    if venv:
        say(f"This tested {venv} as it is, and counts for no wheel.")
    if file:
        say(f"evidence: {file}")


def _be_the_far_end(ctx: click.Context, param: click.Parameter, value: bool) -> None:
    if value:
        run_at_far_end(ConsoleReporter(), sys.stdin.buffer.read())
        ctx.exit()


@click.command()
@wheelhouse_argument
@level_options
@click.option("--only", type=LEVEL, multiple=True, help="Install, and run only this level. May be repeated.")
@click.option("--ssh", metavar="HOST", help="Test on another machine, and bring its evidence back.")
@click.option(FAR_END_FLAG, is_flag=True, hidden=True, is_eager=True, expose_value=False, callback=_be_the_far_end)
@click.option("--venv", metavar="DIRECTORY", help="Test this environment as it is, in place of the wheels.")
@click.option("--serve", is_flag=True, help="Also start a server and ask it a question. Downloads weights.")
@click.option("--url", help="Test a running OpenAI-compatible server instead. Its key goes in TT_WHEELS_API_KEY.")
@click.option("--bench", is_flag=True, help="Also measure the server.")
@click.option("--shapes", type=FILE, help="A TOML file of shapes for --bench.")
@click.option(
    "--timeout", type=click.FloatRange(1), default=DEFAULT_TIMEOUT, show_default=True, help="Seconds for each step."
)
@click.option("--evidence", type=FOLDER, help="Where the evidence goes, if not DIR/evidence.")
@recipes_option
@shipped_option
@python_option
@json_option
def smoke(folder: Path, no_shipped_recipes: bool, as_json: bool, **options: Any) -> None:
    """Install a folder of wheels in a fresh venv, and test it as far as this host allows."""
    reporter = ConsoleReporter()
    result = api.smoke(folder, shipped_recipes=not no_shipped_recipes, **options, _reporter=reporter)
    file = None
    if result.file:  # in the form in which the user named its folder
        file = user_path(options["evidence"] or folder / evidence.FOLDER) / result.file.name
    if as_json:
        say_json(**dict(result.evidence), file=file, verdict=list(result.verdict.values()))
    else:
        _show(result.evidence, file, options["venv"])
    failures.demand(result.evidence.levels, [*options["require"], *options["only"]], reporter.logs)


@click.command()
@wheelhouse_argument
@click.option("--rebuild", is_flag=True, help="Also build every wheel again, and name each member that differs.")
@recipes_option
@json_option
def verify(folder: Path, rebuild: bool, recipes: tuple[Path, ...], as_json: bool) -> int:
    """Check a wheelhouse against its manifest and its evidence."""
    reporter = ConsoleReporter()
    result = api.verify(folder, rebuild=rebuild, recipes=recipes, _reporter=reporter)
    levels = list(result.levels.values())
    if as_json:
        say_json(**{**vars(result), "levels": levels})
        return 1 if result.problems else 0

    show_levels(levels)
    if result.evidence_not_counted:
        say(f"evidence files that do not count, being for other wheels or a --url: {result.evidence_not_counted}")
    for missing in result.missing:
        say(f"incomplete: it is missing {missing}", colour="yellow")
    if result.problems:
        raise unverified(folder, list(result.problems))
    conclusion = f"{folder} matches its manifest"
    if rebuild:
        conclusion += ", and a rebuild gave the same bytes"
    say(conclusion, colour="green")
    return 0
