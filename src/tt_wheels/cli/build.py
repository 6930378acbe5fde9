"""`tt-wheels build`."""

import os
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from tt_wheels.build import run as pipeline
from tt_wheels.build.dry_run import describe_plan
from tt_wheels.build.earlier_set import plan_that_fits
from tt_wheels.build.plan import Choices, Plan
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import end_with_verdict, show_failures
from tt_wheels.cli.loading import load_recipes
from tt_wheels.cli.options import (
    FOLDER,
    check_levels,
    python_option,
    recipes_option,
    require_option,
    shipped_option,
    up_to_option,
)
from tt_wheels.cli.report import show_delivery
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import Error
from tt_wheels.levels import Level
from tt_wheels.recipe.recipes import load
from tt_wheels.smoke.request import SmokeOptions
from tt_wheels.wheelhouse import failures

_FORMS = [
    ("--pin NAME=VERSION", "Another release, or `latest`."),
    ("--pin NAME=REF", "A tag, branch or commit of a source that is in git."),
    ("--source NAME=PATH", "A folder with its uncommitted changes, or an sdist."),
    ("--source NAME=URL@REF", "Any git URL. End it in #subdirectory=FOLDER if the project lies deeper."),
]


class _BuildCommand(click.Command):
    """Its help lists the names that the recipes know."""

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
            ("SET", ", ".join(recipes.sets)),
        ]
        with formatter.section("Names, beside those of --recipes"):
            formatter.write_dl(names)


def _route(from_source: bool, prebuilt: bool, container: bool) -> str | None:
    if [from_source, prebuilt, container].count(True) > 1:
        raise click.UsageError("--from-source, --prebuilt and --container exclude each other")
    if from_source:
        return "source"
    if prebuilt:
        return "prebuilt"
    if container:
        return "container"
    return None


def _dry_run(plan: Plan, request: pipeline.BuildRequest, as_json: bool) -> None:
    described = describe_plan(plan, request.options)
    if as_json:
        say_json(plan=described)
        return
    for wheel in described:
        say(f"{wheel.name}: {wheel.route} route, from {wheel.source}")
        for line in [*wheel.steps, *wheel.lacks]:
            say(f"  {line}")
    stages = "audit, lock, smoke test" if request.smoke else "audit, lock"
    say(f"then: {stages}, and deliver to {request.wheelhouse}, for Python {plan.target.python}")


@click.command(cls=_BuildCommand)
@click.argument("names", metavar="[RECIPE]...", nargs=-1)
@click.option("-w", "--wheel-dir", type=FOLDER, default="wheelhouse", show_default=True, help="The wheelhouse.")
@click.option("--set", "named_set", metavar="SET", help="A named set of pins.")
@click.option("--pin", "pins", metavar="NAME=VERSION", multiple=True, help="Another version; see below.")
@click.option("--source", "sources", metavar="NAME=PATH|URL@REF", multiple=True, help="Another tree; see below.")
@click.option("--without", "removed", metavar="RECIPE", multiple=True, help="Leave a wheel out of the set.")
@click.option("--with", "added", metavar="RECIPE", multiple=True, help="Take in a wheel that is off by default.")
@recipes_option
@shipped_option
@python_option
@click.option("--from-source", is_flag=True, help="Compile on this host, even an official release.")
@click.option("--prebuilt", is_flag=True, help="Package a checkout that is already compiled.")
@click.option("--container", is_flag=True, help="Compile with cibuildwheel.")
@click.option("--image", envvar="TT_WHEELS_IMAGE", help="The image for --container.")
@click.option("--jobs", "-j", type=click.IntRange(1), envvar="CMAKE_BUILD_PARALLEL_LEVEL", help="Compile jobs.")
@click.option(
    "--ccache-remote", metavar="URL", envvar="TT_WHEELS_CCACHE_REMOTE", help="A shared ccache, as redis://HOST."
)
@click.option("--distcc", metavar="HOSTS", envvar="TT_WHEELS_DISTCC", help="Compile on these distcc hosts.")
@click.option("--slim", is_flag=True, help="Drop symbols, debug sections, docs and tests.")
@click.option("--cpu-torch", is_flag=True, help="Lock CPU torch, from PyTorch's own index.")
@click.option("--with-dependencies", is_flag=True, help="Also gather every dependency, for a host with no network.")
@click.option("--allow-mismatch", is_flag=True, help="Go on although one wheel expects another version of another.")
@click.option("--no-smoke", is_flag=True, help="Deliver the wheels untested.")
@up_to_option
@require_option
@click.option(
    "--strict/--no-strict", default=None, help="Exit 3 rather than skip a recipe. The default when CI is set."
)
@click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
@json_option
def build(
    names: tuple[str, ...],
    wheel_dir: Path,
    named_set: str | None,
    pins: tuple[str, ...],
    sources: tuple[str, ...],
    removed: tuple[str, ...],
    added: tuple[str, ...],
    own_folders: tuple[Path, ...],
    no_shipped_recipes: bool,
    python: str | None,
    from_source: bool,
    prebuilt: bool,
    container: bool,
    image: str | None,
    jobs: int | None,
    ccache_remote: str | None,
    distcc: str | None,
    slim: bool,
    cpu_torch: bool,
    with_dependencies: bool,
    allow_mismatch: bool,
    no_smoke: bool,
    up_to: Level,
    required: tuple[Level, ...],
    strict: bool | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Fetch, patch, build, repair, audit, lock and smoke-test the wheels."""
    if required and no_smoke:
        raise click.UsageError("--require needs the smoke test, which --no-smoke leaves out")
    check_levels(required, up_to)
    if strict is None:
        strict = os.environ.get("CI", "").lower() not in ("", "0", "false")
    smoke = None
    if not no_smoke:
        smoke = SmokeOptions(
            up_to=up_to, settings={"mesh": os.environ.get("MESH_DEVICE"), "serve": "serve" in required}
        )
    request = pipeline.BuildRequest(
        wheelhouse=wheel_dir,
        options=BuildOptions(jobs, ccache_remote, distcc, image),
        strict=strict,
        allow_mismatch=allow_mismatch,
        resolver_flags=("--torch-backend=cpu",) if cpu_torch else (),
        with_dependencies=with_dependencies,
        smoke=smoke,
    )
    route = _route(from_source, prebuilt, container)
    choices = Choices(names, added, removed, named_set, pins, sources, route, python, slim)

    reporter = ConsoleReporter()
    recipes = load_recipes(reporter, own_folders, no_shipped_recipes)
    fetching = None if dry_run else replace(request.options, outputs=[wheel_dir])
    plan = plan_that_fits(recipes, choices, wheel_dir, reporter, fetching)
    for note in plan.notes:
        reporter.note(note)
    for warning in plan.warnings:
        reporter.warn(warning)
    is_typed = click.get_current_context().get_parameter_source("image") == ParameterSource.COMMANDLINE
    if is_typed and not container:
        reporter.warn("--image has no effect without --container")
    if dry_run:
        _dry_run(plan, request, as_json)
        return

    delivery = pipeline.build(plan, request, reporter)
    if reporter.logs.exists():
        reporter.note(f"logs: {reporter.logs}")
    if as_json:
        say_json(wheelhouse=wheel_dir, manifest=delivery.manifest, levels=delivery.levels, warnings=reporter.warnings)
    else:
        show_delivery(delivery, request)
    if smoke:
        end_with_verdict(delivery.levels, required, reporter.logs)
        failures.raise_host_fault(delivery.this_run)
    else:
        show_failures(delivery.levels, reporter.logs)
