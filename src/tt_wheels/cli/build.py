"""`tt-wheels build`."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Any

import click
from uv import find_uv_bin

from tt_wheels.cli.console import json_option, megabytes, say, say_json, say_table
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.cli.levels import show_levels, smoke_summary
from tt_wheels.cli.options import FOLDER, check_levels, recipes_option, require_option, up_to_option
from tt_wheels.host.cache import StageCache, cache_root
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.python import target_python
from tt_wheels.levels import Level
from tt_wheels.pipeline import build as pipeline
from tt_wheels.recipe.recipes import load
from tt_wheels.recipe.plan import Choices, Route
from tt_wheels.records import LevelResult
from tt_wheels.release import evidence
from tt_wheels.release.lock import PYLOCK
from tt_wheels.release.manifest import Manifest
from tt_wheels.smoke.request import SmokeOptions
from tt_wheels.stages.build import preflight
from tt_wheels.stages.build.compile import job_count
from tt_wheels.stages.build.workspace import Tuning, Workspace


def _dry_run(request: pipeline.Request, reporter: Reporter, as_json: bool) -> None:
    planned = []
    for job in pipeline.jobs_for(request.book, request.names, request.choices, reporter):
        steps = [f"patch {patch.name}" for patch in job.patches if job.route != "release"]
        steps += [f"edit {edit.require}" for edit in job.recipe.edit]
        space = Workspace(job, StageCache(cache_root(), job.name, reporter).folder, request.tuning)
        if job.compiles and (settings := job.recipe.compile):
            how = "cibuildwheel" if job.route == "container" else shlex.join(settings.command + settings.optional_flags)
            steps.append(f"compile in {space.tree} with {how}, {job_count(space, settings)} jobs ({settings.cost})")
        lacks = (
            [f"{'lack' if lack.fatal else 'warning'}: {lack}" for lack in preflight.of_host(space)]
            if job.compiles
            else []
        )
        planned.append(
            {"name": job.name, "route": job.route, "source": str(job.origin), "steps": steps, "lacks": lacks}
        )
        if not as_json:
            say(f"{job.name}: {job.route} route, from {job.origin}")
            for line in [*steps, *lacks]:
                say(f"  {line}")
    if as_json:
        say_json(plan=planned)
    else:
        say(f"then: audit, lock{', smoke test' * bool(request.smoke)}, and deliver to {request.wheelhouse}")


def _uv_to_type() -> str:
    """Under nox our own uv is on PATH, but it will not be in the user's shell."""
    ours = Path(find_uv_bin())
    folders = [folder for folder in os.get_exec_path() if Path(folder) != ours.parent]
    if shutil.which("uv", path=os.pathsep.join(folders)):
        return "uv"
    return shlex.quote(str(ours.relative_to(Path.cwd()) if ours.is_relative_to(Path.cwd()) else ours))


def _show(manifest: Manifest, levels: list[LevelResult], request: pipeline.Request) -> None:
    rows = [(w.file, megabytes(w.size), f"{w.route}: {w.how}", smoke_summary(levels)) for w in manifest.wheels]
    say()
    say_table([("wheel", "size", "route", "smoke"), *rows])
    for wheel in manifest.wheels:
        for text in wheel.dropped if wheel.slim else ():
            say(f"{wheel.name}: --slim dropped {text}")
        if total := sum(wheel.ccache.values()):
            say(f"{wheel.name}: ccache hits: {wheel.ccache['hits']} of {total} ({wheel.ccache['hits'] / total:.0%})")
        if count := len(wheel.audit.findings):
            file = shlex.quote(str(request.wheelhouse / wheel.file))
            say(f"{wheel.name}: audit warnings: {count}, listed by: tt-wheels audit --all {file}")
    if any(result.status != "not run" for result in levels):
        say()
        show_levels(levels)
    if manifest.missing:
        say("\nThe set is INCOMPLETE. It lacks:", colour="yellow")
        for each in manifest.missing:
            say(f"  {each.name}: {each.reason}. Mend: {each.mend}", colour="yellow")
    place, uv = shlex.quote(str(request.wheelhouse)), _uv_to_type()
    say("\nTo install:")
    say(f"  {uv} venv --python {shlex.quote(str(target_python().executable))}")
    if request.with_dependencies or request.cpu_torch:
        say(f"  {uv} pip install {'--no-index ' * request.with_dependencies}-r {place}/{PYLOCK}")
    else:
        say(f"  {uv} pip install {place}/*.whl")
        say(f"or, for exactly the locked dependencies: {uv} pip install -r {place}/{PYLOCK}")
    for need in manifest.host_needs:
        say(need)


def _route(**flags: bool) -> Route:
    routes: dict[str, Route] = {"from_source": "source", "prebuilt": "prebuilt", "container": "container"}
    chosen = [routes[flag] for flag, is_set in flags.items() if is_set]
    if len(chosen) > 1:
        raise click.UsageError("--from-source, --prebuilt and --container exclude each other")
    return chosen[0] if chosen else "release"


@click.command()
@click.argument("names", metavar="[RECIPE]...", nargs=-1)
@click.option("-w", "--wheel-dir", type=FOLDER, default="wheelhouse", show_default=True, help="The wheelhouse.")
@click.option("--set", "named_set", metavar="NAME", help="A named set of pins.")
@click.option("--pin", "pins", metavar="NAME=VERSION", multiple=True, help="Another version, git ref or `latest`.")
@click.option("--source", "sources", metavar="NAME=PATH|URL@REF", multiple=True, help="Another tree.")
@recipes_option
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
    wheel_dir: Path, required: tuple[Level, ...], no_smoke: bool, dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Fetch, patch, build, repair, audit, lock and smoke-test the wheels."""
    if required and no_smoke:
        raise click.UsageError("--require needs the smoke test, which --no-smoke leaves out")
    check_levels(required, given["up_to"])
    route = _route(**{flag: given[flag] for flag in ("from_source", "prebuilt", "container")})
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    options = SmokeOptions(
        up_to=given["up_to"], settings={"mesh": os.environ.get("MESH_DEVICE"), "serve": "serve" in required}
    )
    request = pipeline.Request(
        book=load(given["own_folders"]),
        wheelhouse=wheel_dir,
        names=given["names"],
        choices=Choices(given["named_set"], given["pins"], given["sources"], route, given["slim"]),
        tuning=Tuning(given["jobs"], given["ccache_remote"], given["distcc"], given["image"]),
        strict=in_ci if given["strict"] is None else given["strict"],
        allow_mismatch=given["allow_mismatch"],
        cpu_torch=given["cpu_torch"],
        with_dependencies=given["with_dependencies"],
        smoke=None if no_smoke else options,
    )
    reporter = ConsoleReporter()
    if dry_run:
        _dry_run(request, reporter, as_json)
        return
    manifest, result = pipeline.build(request, reporter)
    levels = result.levels if result else evidence.summary(evidence.current(wheel_dir, manifest.wheel_hashes))
    if reporter.logs.exists():
        reporter.note(f"logs: {reporter.logs}")
    if as_json:
        say_json(wheelhouse=wheel_dir, manifest=manifest, levels=levels, warnings=reporter.warnings)
    else:
        _show(manifest, levels, request)
    if result:
        evidence.demand(levels, required, reporter.logs)
