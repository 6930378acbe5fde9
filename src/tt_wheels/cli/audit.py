"""`tt-wheels audit`."""

import itertools
from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json, say_table
from tt_wheels.cli.loading import load_recipes
from tt_wheels.cli.options import FILE, exclude_option, recipes_option
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.pipeline.audit import audit_file
from tt_wheels.records import AuditReport
from tt_wheels.sizes import readable_size

_SHOWN_OF_A_KIND = 4


def _show(report: AuditReport, everything: bool) -> None:
    verdict = "NOT SOUND" if report.faults else "sound"
    say(f"{report.file}: {verdict}", colour="red" if report.faults else "green")
    kinds = ", ".join(f"{kind} {readable_size(size)}" for kind, size in report.sizes.items())
    rows = [
        ("  platform", report.platform + (f", since {report.platform_reason}" if report.platform_reason else "")),
        ("  from the host", ", ".join(report.host_libraries) or "nothing"),
        ("  size", f"{readable_size(report.size)}: {kinds}"),
        ("  licences", "; ".join(report.licences)),
    ]
    for (severity, code), group in itertools.groupby(report.findings, lambda f: (f.severity, f.code)):
        messages = [finding.message for finding in group]
        if not everything and len(messages) > _SHOWN_OF_A_KIND + 1:
            messages[_SHOWN_OF_A_KIND:] = [f"and {len(messages) - _SHOWN_OF_A_KIND} more; --all lists them"]
        rows += [(f"  {severity}", f"[{code}] {message}") for message in messages]
    say_table(rows)


@click.command()
@click.argument("wheels", type=FILE, nargs=-1, required=True)
@exclude_option
@click.option("--all", "everything", is_flag=True, help="List every finding, not the first few of each kind.")
@recipes_option
@json_option
def audit(
    wheels: tuple[Path, ...], exclude: tuple[str, ...], everything: bool, own_folders: tuple[Path, ...], as_json: bool
) -> int:
    """Say whether a wheel is sound, and why not. Changes nothing."""
    recipes = load_recipes(ConsoleReporter(), own_folders)
    reports = []
    for path in wheels:
        reports.append(audit_file(path, recipes, exclude))
        if not as_json:
            _show(reports[-1], everything)
    if as_json:
        say_json(wheels=[{"sound": not report.faults, **report.model_dump()} for report in reports])
    return int(any(report.faults for report in reports))
