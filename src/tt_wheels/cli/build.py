"""`tt-wheels build` and `bisect`."""

import os
import textwrap
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tt_wheels import api, bisecting
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import show_failures
from tt_wheels.cli.options import (
    FOLDER,
    level_options,
    python_option,
    recipes_option,
    shipped_option,
    with_options,
)
from tt_wheels.cli.report import show_delivery
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import Error
from tt_wheels.recipe.recipes import load
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import failures

_FORMS = [
    ("--pin NAME=VERSION", "Another release, or `latest`."),
    ("--pin NAME=REF", "A tag, branch or commit of a source that is in git."),
    ("--source NAME=PATH", "A folder with its uncommitted changes, or an sdist."),
    ("--source NAME=URL@REF", "Any git URL. End it in #subdirectory=FOLDER if the project is not at the top."),
]


class BuildCommand(click.Command):
    """A command whose help lists the sources, recipes and sets."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Forms of --pin and --source"):
            formatter.write_dl(_FORMS)
        folders = [Path(folder) for folder in os.environ.get("TT_WHEELS_RECIPES", "").split(os.pathsep) if folder]
        try:
            recipes = load(folders)
        except (Error, OSError):  # a build reports it
            return
        names = [
            (
                "NAME",
                ", ".join(recipes.movable_names()) + ". A source moves all its recipes, and a recipe only itself.",
            ),
            ("RECIPE", ", ".join(sorted(recipes.by_name))),
            ("SET", ", ".join([*recipes.sets, "newest"])),
        ]
        with formatter.section("Names, beside those of --recipes"):
            formatter.write_dl(names)


def _route(from_source: bool, prebuilt: bool, container: bool) -> api.Route | None:
    if [from_source, prebuilt, container].count(True) > 1:
        raise click.UsageError("--from-source, --prebuilt and --container exclude each other")
    if from_source:
        return "source"
    if prebuilt:
        return "prebuilt"
    if container:
        return "container"
    return None


def _show_plan(result: api.BuildResult, wheel_dir: Path, has_smoke_test: bool) -> None:
    for wheel in result.plan:
        say(f"{wheel.name}: {wheel.route} route, from {wheel.source}")
        for line in [*wheel.steps, *wheel.lacks]:
            say(f"  {line}")
    steps = "audit, lock, smoke test" if has_smoke_test else "audit, lock"
    say(f"then: {steps}, and deliver to {wheel_dir}, for Python {result.python}")


build_options = with_options(
    [
        click.option("--set", "named_set", metavar="SET", help="A named set of pins, or `newest`."),
        click.option("--pin", "pins", metavar="NAME=VERSION", multiple=True, help="Another version; see below."),
        click.option(
            "--source", "sources", metavar="NAME=PATH|URL@REF", multiple=True, help="Another tree; see below."
        ),
        click.option(
            "--pull", "pulls", metavar="NAME=NUMBER", multiple=True, help="Apply a pull request on top of the pin."
        ),
        click.option("--without", metavar="RECIPE", multiple=True, help="Leave a wheel out of the set."),
        click.option(
            "--with", "with_recipes", metavar="RECIPE", multiple=True, help="Take in a wheel that is off by default."
        ),
        recipes_option,
        shipped_option,
        python_option,
        click.option(
            "--from-source", is_flag=True, help="Compile on this host, even where official binaries would do."
        ),
        click.option("--prebuilt", is_flag=True, help="Package a checkout that is already compiled."),
        click.option("--container", is_flag=True, help="Compile with cibuildwheel."),
        click.option("--image", envvar="TT_WHEELS_IMAGE", help="The image for --container."),
        click.option("--jobs", "-j", type=click.IntRange(1), envvar="CMAKE_BUILD_PARALLEL_LEVEL", help="Compile jobs."),
        click.option(
            "--ccache-remote", metavar="URL", envvar="TT_WHEELS_CCACHE_REMOTE", help="A shared ccache, as redis://HOST."
        ),
        click.option("--distcc", metavar="HOSTS", envvar="TT_WHEELS_DISTCC", help="Compile on these distcc hosts."),
        click.option("--slim", is_flag=True, help="Drop symbols, debug sections, docs and tests."),
        click.option("--cpu-torch", is_flag=True, help="Lock CPU torch, from PyTorch's own index."),
        click.option(
            "--with-dependencies", is_flag=True, help="Also gather every dependency, for a host with no network."
        ),
        click.option(
            "--allow-mismatch", is_flag=True, help="Only warn if the wheels' versions do not belong together."
        ),
        level_options,
    ]
)


def api_arguments(
    reporter: Reporter, *, no_shipped_recipes: bool, from_source: bool, prebuilt: bool, container: bool, **options: Any
) -> dict[str, Any]:
    """Turn the values of `build_options` into arguments of `api.build`. Most have the same names."""
    is_typed = click.get_current_context().get_parameter_source("image") == ParameterSource.COMMANDLINE
    if is_typed and not container:
        reporter.warn("--image has no effect without --container")
    return {**options, "shipped_recipes": not no_shipped_recipes, "route": _route(from_source, prebuilt, container)}


@click.command(cls=BuildCommand)
@click.argument("names", metavar="[RECIPE]...", nargs=-1)
@click.option("-w", "--wheel-dir", type=FOLDER, default="wheelhouse", show_default=True, help="The wheelhouse.")
@build_options
@click.option("--no-smoke", is_flag=True, help="Deliver the wheels untested.")
@click.option(
    "--strict/--no-strict", default=None, help="Exit 3 rather than skip a recipe. The default when CI is set."
)
@click.option(
    "--dry-run", is_flag=True, help="Print the plan, and change nothing. With --strict, fail as the build would."
)
@json_option
def build(wheel_dir: Path, no_smoke: bool, strict: bool | None, as_json: bool, **options: Any) -> None:
    """Fetch, patch, build, repair, audit, lock and smoke-test the wheels."""
    if strict is None:
        is_in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        strict = is_in_ci and not options["dry_run"]
    reporter = ConsoleReporter()
    arguments = api_arguments(reporter, **options)
    result = api.build(wheel_dir, smoke=not no_smoke, strict=strict, **arguments, _reporter=reporter)
    delivery = result._delivery
    shared_fields = {"warnings": result.warnings, "newest_set": result.newest_set}
    if not delivery:
        if as_json:
            say_json(plan=result.plan, **shared_fields)
        else:
            _show_plan(result, wheel_dir, has_smoke_test=not no_smoke)
        return

    if not result.delivered:
        error = failures.explained(failures.failed_levels(delivery.levels), reporter.logs)
        error.next_step = "The wheelhouse's wheels are unchanged. --no-smoke delivers the new ones untested."
        raise error
    if reporter.logs.exists():
        reporter.note(f"logs: {reporter.logs}")
    if as_json:
        say_json(wheelhouse=wheel_dir, manifest=result.manifest, levels=delivery.levels, **shared_fields)
    else:
        show_delivery(delivery, reporter.remarks)
    if no_smoke:
        show_failures(delivery.levels, reporter.logs)
    else:
        failures.demand(delivery.levels, options["require"], reporter.logs)
        failures.raise_fault(delivery.this_run)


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
