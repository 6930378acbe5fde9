"""`api.build`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tt_wheels.build import run
from tt_wheels.build.planning.dry_run import PlannedSteps, describe_plan
from tt_wheels.build.planning.plan import Choices, asking_the_index, make_plan
from tt_wheels.build.planning.unused_changes import unused_changes
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.calls import arguments
from tt_wheels.calls.arguments import Assignments, Levels, StrPath
from tt_wheels.calls.lists import OneOrMore, as_list
from tt_wheels.errors import BadInput
from tt_wheels.levels import Level
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.files import user_path
from tt_wheels.system.redact import conceal
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.manifest import Manifest

Route = Literal["source", "prebuilt", "container"]


@dataclass(frozen=True)
class BuildResult:
    wheelhouse: Path
    python: str
    delivered: bool
    """False after a dry run, and if `install` or `import` failed. The wheelhouse then has its earlier wheels."""
    levels: Levels
    warnings: Sequence[str]
    plan: Sequence[PlannedSteps] = ()
    """Only for a dry run."""
    newest_set: str | None = None
    """The pins that `named_set="newest"` chose, as the text of a recipe file."""
    _delivery: run.Delivery | None = None

    @property
    def manifest(self) -> Manifest:
        """The manifest of the wheels that were built."""
        if not self._delivery:
            raise AttributeError("a dry run has no manifest")
        return self._delivery.manifest


@explaining_errors()
def build(
    wheelhouse: StrPath = "wheelhouse",
    *,
    names: OneOrMore[str] = (),
    recipes: OneOrMore[StrPath] = (),
    shipped_recipes: bool = True,
    named_set: str | None = None,
    pins: Assignments = (),
    sources: Assignments = (),
    pulls: Mapping[str, int | Sequence[int]] | OneOrMore[str] = (),
    with_recipes: OneOrMore[str] = (),
    without: OneOrMore[str] = (),
    python: str | None = None,
    route: Route | None = None,
    image: str | None = None,
    jobs: int | None = None,
    ccache_remote: str | None = None,
    distcc: str | None = None,
    slim: bool = False,
    cpu_torch: bool = False,
    with_dependencies: bool = False,
    allow_mismatch: bool = False,
    strict: bool = False,
    dry_run: bool = False,
    smoke: bool = True,
    up_to: Level = "serve",
    require: OneOrMore[Level] = (),
    mesh: str | None = None,
    model: str | None = None,
    serve_args: OneOrMore[str] = (),
    serve_env: Assignments = (),
    simulate: bool = False,
    simulator: StrPath | None = None,
    _reporter: Reporter | None = None,
) -> BuildResult:
    """Build a set of wheels, smoke-test it, and replace the wheelhouse. The arguments are `build`'s options."""
    if require and not smoke:
        raise BadInput("--require needs the smoke test", "Leave out --no-smoke.")
    arguments.check_python(python)
    reporter = arguments.or_silent(_reporter)
    folder = user_path(wheelhouse)
    loaded = arguments.load_recipes(reporter, recipes, shipped_recipes=shipped_recipes)
    smoke_options = arguments.smoke_options(
        loaded,
        up_to=up_to,
        require=require,
        mesh=mesh,
        model=model,
        serve_args=serve_args,
        serve_env=serve_env,
        simulate=simulate,
        simulator=simulator,
    )
    request = run.BuildRequest(
        wheelhouse=folder,
        options=BuildOptions(jobs, ccache_remote, distcc, image, outputs=[folder]),
        strict=strict,
        allow_mismatch=allow_mismatch,
        resolver_flags=("--torch-backend=cpu",) if cpu_torch else (),
        with_dependencies=with_dependencies,
        smoke=smoke_options if smoke else None,
    )
    choices = Choices(
        names=as_list(names),
        added=as_list(with_recipes),
        removed=as_list(without),
        named_set=named_set,
        pins=arguments.as_texts(pins),
        sources=arguments.as_texts(sources),
        pulls=arguments.pulls_as_texts(pulls),
        route=route,
        python=python,
        slim=slim,
    )

    newest_set = None
    if named_set == "newest" and named_set not in loaded.sets:
        from tt_wheels.tenstorrent.newest import with_newest_set  # other builds need not import it

        loaded, newest_set = with_newest_set(loaded, choices, reporter)
    plan = make_plan(loaded, choices, asking_the_index(reporter), None if dry_run else reporter)
    for note in plan.notes:
        reporter.note(note)
    for warning in plan.warnings:
        reporter.warn(warning)
    for warning in unused_changes(plan):
        reporter.remark(warning)

    result = BuildResult(
        folder.absolute(), plan.target.python, delivered=False, levels={}, warnings=(), newest_set=newest_set
    )
    if dry_run:
        steps = describe_plan(plan, request.options, reporter, allow_mismatch=allow_mismatch, strict=strict)
        result = replace(result, plan=steps)
    else:
        delivery = run.build(plan, request, reporter)
        levels = arguments.by_name(delivery.levels)
        result = replace(result, delivered=delivery.is_delivered, levels=levels, _delivery=delivery)
    return replace(result, warnings=tuple(map(conceal, reporter.warnings)))
