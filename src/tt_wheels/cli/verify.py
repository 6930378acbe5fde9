"""`tt-wheels verify`."""

from pathlib import Path

import click

from tt_wheels.calls import checking
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import show_levels
from tt_wheels.cli.options import recipes_option, wheelhouse_argument
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.wheelhouse.verify import unverified


@click.command()
@wheelhouse_argument
@click.option("--rebuild", is_flag=True, help="Also build every wheel again, and name each member that differs.")
@recipes_option
@json_option
def verify(folder: Path, rebuild: bool, recipes: tuple[Path, ...], as_json: bool) -> int:
    """Check a wheelhouse against its manifest and its evidence."""
    reporter = ConsoleReporter()
    result = checking.verify(folder, rebuild=rebuild, recipes=recipes, _reporter=reporter)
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
