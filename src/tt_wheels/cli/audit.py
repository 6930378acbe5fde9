"""`tt-wheels audit` and `diff`, which only read wheels."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import click

from tt_wheels import api
from tt_wheels.cli.console import json_option, say, say_json, say_table, show_error
from tt_wheels.cli.options import UserPath, exclude_option, recipes_option
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import BadInput, Failed
from tt_wheels.records import Finding
from tt_wheels.system.files import readable_size
from tt_wheels.wheelhouse import compare as differences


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


_SHOWN_OF_A_KIND = 4


def finding_rows(findings: Iterable[Finding], *, everything: bool = False) -> list[tuple[str, str]]:
    messages_by_kind = defaultdict(list)
    for finding in findings:
        messages_by_kind[finding.severity, finding.code].append(finding.message)
    rows = []
    for (severity, code), messages in messages_by_kind.items():
        hidden = len(messages) - _SHOWN_OF_A_KIND
        if hidden > 1 and not everything:
            messages = [*messages[:_SHOWN_OF_A_KIND], f"and {hidden} more; `tt-wheels audit --all` lists them"]
        for message in messages:
            rows.append((f"  {severity}", f"[{code}] {message}"))
    return rows


_FILES_SHOWN = 8


def _summary_lines(old: differences.Summary, new: differences.Summary) -> list[str]:
    facts = [
        ("version", old.version, new.version),
        ("platform", old.platform, new.platform),
        ("size", readable_size(old.size), readable_size(new.size)),
    ]
    return [f"{what}: {before} -> {after}" for what, before, after in facts if before != after]


def _change_lines(what: str, changes: differences.Changes, most: int | None = None) -> list[str]:
    lines = []
    for verb, names in changes:
        shown = names[:most]
        lines += [f"{what} {verb}: {name}" for name in shown]
        if len(shown) < len(names):
            lines.append(f"and {len(names) - len(shown)} more {verb}; --json lists them")
    return lines


def _described(wheel: differences.Difference) -> str:
    if not wheel.new:
        return f"{wheel.name}: removed"
    if not wheel.old:
        return f"{wheel.name}: added, {wheel.new.version}"
    lines = _summary_lines(wheel.old, wheel.new)
    lines += _change_lines("requirement", wheel.requirements)
    lines += _change_lines("vendored", wheel.vendored)
    lines += _change_lines("file", wheel.files, _FILES_SHOWN)
    if not lines:
        return f"{wheel.name}: the same"
    return "\n  ".join([f"{wheel.name}:", *lines])


@click.command()
@click.argument("old", type=UserPath(exists=True))
@click.argument("new", type=UserPath(exists=True))
@json_option
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two wheelhouses, or two wheels."""
    found = differences.diff(old, new)
    if as_json:
        say_json(wheels=found)
        return
    for wheel in found:
        say(_described(wheel))
