"""`tt-wheels repair`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import click

from tt_wheels.cli.console import json_option, say, say_json, show_error, warn
from tt_wheels.cli.options import FILE, FOLDER, UserPath, exclude_option
from tt_wheels.errors import Error, Failed
from tt_wheels.repair import Options
from tt_wheels.repair.batch import Batch, Outcome
from tt_wheels.repair.explain import ExplainedFile
from tt_wheels.system.files import readable_size
from tt_wheels.wheel.zipio import EARLIEST


def _show_planned_file(file: ExplainedFile) -> None:
    change = "patched" if file.patched else "keeps its bytes"
    if file.origin:
        change = f"from {file.origin}, {change}"
    say(f"  {file.member}: {change}")
    for library in file.libraries:
        where = library.rule
        if library.found:
            where = f"{' or '.join(library.found)} ({library.rule})"
        say(f"    {library.asked_by} {library.name}: {where}")
    say(f"    search path before: {file.search_path_before}")
    say(f"    search path after:  {file.search_path_after}")


def _show_plan(outcome: Outcome) -> None:
    if outcome.file:
        say(f"{outcome.input} would become {outcome.file}")
    else:
        say(f"{outcome.input} would be refused")
    for file in outcome.plan:
        _show_planned_file(file)
    for text in outcome.dropped:
        say(f"  would drop {text}")


def _show_result(outcome: Outcome) -> None:
    if not outcome.file:
        return
    say(f"{outcome.file}  {readable_size(outcome.file.stat().st_size)}")
    for library in outcome.vendored:
        say(f"  vendored {library.origin}")
    for text in outcome.dropped:
        say(f"  dropped {text}")


def _show_json(outcomes: list[Outcome], explain: bool) -> None:
    keys = ["file", "dropped", "vendored", "warnings"]
    if explain:
        keys = ["input", "file", "dropped", "plan", "warnings"]
    results = []
    for outcome in outcomes:
        if outcome.file or outcome.plan:
            fields = asdict(replace(outcome, error=None))
            results.append({key: fields[key] for key in keys})
    if results:
        say_json(wheels=results)


def _fail_with(errors: list[Error | OSError]) -> NoReturn:
    """Show all the errors, and raise the first, which sets the exit code."""
    for error in errors[1:]:
        show_error(error if isinstance(error, Error) else Failed(str(error)))
    raise errors[0]


@click.command()
@click.argument("wheels", type=FILE, nargs=-1, required=True)
@click.option("-w", "--wheel-dir", type=FOLDER, default="wheelhouse", show_default=True, help="Where the results go.")
@click.option("--plat", default="auto", envvar="AUDITWHEEL_PLAT", show_envvar=True, help="The platform to meet.")
@click.option("--only-plat", is_flag=True, help="Add no better tag than --plat.")
@exclude_option
@click.option("--lib-dir", "lib_dirs", type=UserPath(), multiple=True, help="A folder that is searched first.")
@click.option(
    "--add-lib", "add_libs", metavar="NAME", multiple=True, help="Also ship a library that only dlopen names."
)
@click.option("--disable-isa-ext-check", is_flag=True, help="Tag files that are marked for a newer CPU all the same.")
@click.option("--explain", is_flag=True, help="Print the plan, and write nothing.")
@click.option("--slim", is_flag=True, help="Drop duplicate libraries, symbols and debug sections.")
@click.option("--epoch", type=int, default=EARLIEST, envvar="SOURCE_DATE_EPOCH", hidden=True)
@json_option
def repair(
    wheels: tuple[Path, ...], wheel_dir: Path, explain: bool, slim: bool, epoch: int, as_json: bool, **options: Any
) -> None:
    """Make any Linux wheel portable."""
    show = _show_plan if explain else _show_result
    outcomes = []
    for outcome in Batch(wheels, wheel_dir, Options(**options), slim=slim, epoch=epoch, only_explain=explain).run():
        outcomes.append(outcome)
        for warning in outcome.warnings:
            warn(warning)
        if not as_json:
            show(outcome)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if as_json:
        _show_json(outcomes, explain)
    if errors:
        _fail_with(errors)
