"""`tt-wheels audit`."""

from pathlib import Path

import click

from tt_wheels import api
from tt_wheels.cli.console import json_option, say, say_json, say_table, show_error
from tt_wheels.cli.findings import finding_rows
from tt_wheels.cli.options import UserPath, exclude_option, recipes_option
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import BadInput, Failed
from tt_wheels.system.files import readable_size


def _summary_rows(report: api.AuditResult) -> list[tuple[str, str]]:
    platform = report.platform
    if report.platform_reason:
        platform += f", since {report.platform_reason}"
    kinds = ", ".join(f"{kind} {readable_size(size)}" for kind, size in report.sizes.items())
    rows = [
        ("  platform", platform),
        ("  from the host", ", ".join(report.host_libraries) or "nothing"),
        ("  size", f"{readable_size(report.size)}: {kinds}"),
        ("  licences", "; ".join(report.licences)),
    ]
    for text in report.not_judged:
        rows.append(("  not judged", text))
    return rows


def _show(report: api.AuditResult, *, everything: bool) -> None:
    if report.faults:
        say(f"{report.file}: NOT SOUND", colour="red")
    else:
        say(f"{report.file}: sound", colour="green")
    say_table([*_summary_rows(report), *finding_rows(report.findings, everything=everything)])


@click.command()
@click.argument("wheels", type=UserPath(readable=False), nargs=-1, required=True)
@exclude_option
@click.option("--all", "everything", is_flag=True, help="List every finding, not the first few of each kind.")
@recipes_option
@json_option
def audit(
    wheels: tuple[Path, ...], exclude: tuple[str, ...], everything: bool, recipes: tuple[Path, ...], as_json: bool
) -> int:
    """Say whether a wheel is sound, and why not. Changes nothing."""
    reporter = ConsoleReporter()
    reports = []
    has_bad_input = False
    for path in wheels:
        try:
            report = api.audit(path, exclude=exclude, recipes=recipes, _reporter=reporter)
        except BadInput as error:
            show_error(error)
            has_bad_input = True
            continue
        reports.append(report)
        if not as_json:
            _show(report, everything=everything)
    if as_json and reports:
        say_json(wheels=[vars(report) for report in reports])
    if has_bad_input:
        return BadInput.exit_code
    if any(report.faults for report in reports):
        return Failed.exit_code
    return 0
