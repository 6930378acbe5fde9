"""`tt-wheels bisect`."""

import textwrap
from typing import Any

import click

from tt_wheels import bisecting
from tt_wheels.cli.build import BuildCommand, api_arguments, build_options
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.reporter import ConsoleReporter


def _show(found: bisecting.Bisection) -> None:
    for sha, reason in found.skipped.items():
        say(f"passed over {sha[:12]}: {reason}")
    if found.also_possible:
        say("The fault may have come earlier, with a commit that could not be judged:", colour="yellow")
    for commit in found.also_possible:
        say(f"  {commit.sha} {commit.subject}", colour="yellow")
    say(f"The first commit that fails {found.failure.level}, after {found.builds} builds:")
    say(f"  {found.first_bad.sha} {found.first_bad.subject}")
    failed = [check for check in found.failure.checks if check.status == "failed"]
    for check in failed[:1]:
        say(textwrap.indent(f"{check.name}: {check.reason}", "  "))
    if len(failed) > 1:
        say(f"  These fail too: {', '.join(check.name for check in failed[1:])}")


@click.command(cls=BuildCommand)
@click.argument("source")
@click.argument("good")
@click.argument("bad")
@build_options
@json_option
def bisect(source: str, good: str, bad: str, as_json: bool, **options: Any) -> None:
    """Find the first commit of SOURCE at which the set fails. The wheelhouse and your checkout stay as they are."""
    reporter = ConsoleReporter()
    found = bisecting.bisect(source, good, bad, api_arguments(reporter, **options), reporter)
    if not as_json:
        _show(found)
        return
    say_json(
        first_bad=found.first_bad.sha,
        subject=found.first_bad.subject,
        failure=found.failure,
        skipped=list(found.skipped),
        also_possible=[commit.sha for commit in found.also_possible],
        builds=found.builds,
        warnings=reporter.warnings,
    )
