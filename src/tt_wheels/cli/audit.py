"""`tt-wheels audit`."""

import itertools
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from tt_wheels.cli.console import json_option, megabytes, say, say_json, say_table
from tt_wheels.cli.options import FILE, exclude_option, recipes_option
from tt_wheels.host.files import sha256_of
from tt_wheels.recipe.recipes import Recipes, load
from tt_wheels.recipe.model import Recipe
from tt_wheels.records import AuditReport
from tt_wheels.release.manifest import MANIFEST, Manifest, read_record
from tt_wheels.stages import audit as stage
from tt_wheels.wheel.reader import open_wheel

_SHOWN_OF_A_KIND = 4


def _is_official(path: Path, book: Recipes) -> bool:
    """Known by a pinned hash, or by the manifest beside it."""
    sha256 = sha256_of(path)
    pins = [*book.sources.values(), *(pin for named in book.sets.values() for pin in named.pins.values())]
    beside = read_record(Manifest, path.parent / MANIFEST).wheels if (path.parent / MANIFEST).exists() else []
    return any(pin.sha256 == sha256 for pin in pins) or any(w.sha256 == sha256 and w.route == "release" for w in beside)


def _show(report: AuditReport, everything: bool) -> None:
    verdict = "NOT SOUND" if report.faults else "sound"
    say(f"{report.file}: {verdict}", colour="red" if report.faults else "green")
    kinds = ", ".join(f"{kind} {megabytes(size)}" for kind, size in report.sizes.items())
    rows = [
        ("  platform", report.platform + (f", since {report.platform_reason}" if report.platform_reason else "")),
        ("  from the host", ", ".join(report.host_libraries) or "nothing"),
        ("  size", f"{megabytes(report.size)}: {kinds}"),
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
    book, reports = load(own_folders), []
    for path in wheels:
        with open_wheel(path) as wheel:
            recipe = book.recipes.get(canonicalize_name(wheel.name), Recipe())
            repair = recipe.repair.model_copy(update={"exclude": [*recipe.repair.exclude, *exclude]})
            recipe = recipe.model_copy(update={"repair": repair})
            reports.append(stage.audit(path, wheel, recipe, official=recipe.release and _is_official(path, book)))
        if not as_json:
            _show(reports[-1], everything)
    if as_json:
        say_json(wheels=[{"sound": not report.faults, **report.model_dump()} for report in reports])
    return int(any(report.faults for report in reports))
