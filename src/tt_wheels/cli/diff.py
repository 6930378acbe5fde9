"""`tt-wheels diff`."""

from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.options import UserPath
from tt_wheels.system.files import readable_size
from tt_wheels.wheelhouse import compare as differences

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
