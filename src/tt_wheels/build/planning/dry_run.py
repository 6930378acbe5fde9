"""`tt-wheels build --dry-run`: a plan in words, from the pins and the local folders alone."""

from dataclasses import replace
from pathlib import Path

from tt_wheels.build import conflicts
from tt_wheels.build.needs.graph import Graph, make_graph, requirements_on
from tt_wheels.build.planning.plan import Plan, PlannedWheel
from tt_wheels.build.steps.prepare import stop_if_fatal
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import Failed
from tt_wheels.records import Record, SourceFacts
from tt_wheels.source import quick_record
from tt_wheels.source.requirements import build_requirements, expected_versions, run_requirements
from tt_wheels.system.cache.store import RECIPES, cache_root
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.metadata import required_projects


class PlannedSteps(Record):
    name: str
    route: str
    source: str
    steps: list[str]
    lacks: list[str]
    """What the preflight finds missing on this host, or in a local checkout."""
    needs: list[str]
    """The wheels of the set that are made before it. A source that is not on this machine may need more."""
    compile_time: str | None
    """How long its compile takes, if it has one."""


def _known_build_requirements(wheel: PlannedWheel) -> list[str]:
    job = wheel.job
    if not wheel.builder.installs_build_requirements:
        return []
    listed = []
    if job.origin.kind == "path":
        listed = build_requirements(job, Path(job.origin.location) / job.origin.subdirectory)
    return listed + job.recipe.build_requires


def _to_build_and_to_run(wheel: PlannedWheel, plan: Plan) -> list[str]:
    """Return the third parties that the wheel is known to need for both."""
    job = wheel.job
    to_build = required_projects(_known_build_requirements(wheel)).difference(plan.members)
    to_run = job.recipe.requires
    if to_build and job.origin.kind == "path":
        to_run = to_run + run_requirements(job, Path(job.origin.location) / job.origin.subdirectory)
    return sorted({requirement.name for requirement in requirements_on(to_build, to_run, plan.target)})


def _graph(plan: Plan) -> Graph:
    in_set = {name for name in plan.members if not plan.recipes.by_name[name].stack}
    needs = {}
    named_by = {}
    for wheel in plan.wheels:
        wanted = requirements_on(in_set, _known_build_requirements(wheel), plan.target)
        needs[wheel.job.name] = [requirement.name for requirement in wanted]
        if wheel.job.source.named_by:
            named_by[wheel.job.name] = wheel.job.source.named_by.recipe
    return make_graph(needs, named_by)


def _facts_without_fetching(wheel: PlannedWheel) -> SourceFacts | None:
    """Read a wheel's version and what it expects from its pin or its local folder, if they tell."""
    job = wheel.job
    folder = Path(job.origin.location)
    is_folder = job.origin.kind == "path" and folder.is_dir()
    record = quick_record(job)
    reads_a_file = any(expect.file for expect in job.recipe.expects)
    if (job.source.version and not record.version) or (reads_a_file and not is_folder):
        return None
    return SourceFacts(source=record, expects=expected_versions(job, folder / record.subdirectory, record.version, []))


def _check_versions(plan: Plan, reporter: Reporter, *, allow_mismatch: bool, strict: bool) -> None:
    members = []
    for wheel in plan.wheels:
        facts = _facts_without_fetching(wheel)
        if facts:
            members.append(conflicts.member_to_build(wheel, facts))
    try:
        conflicts.check_versions(plan.recipes, members, reporter, allow_mismatch=allow_mismatch)
    except Failed as error:
        if strict:
            raise
        reporter.warn(f"the build would stop: {error}")


def describe_plan(
    plan: Plan, options: BuildOptions, reporter: Reporter, *, allow_mismatch: bool, strict: bool
) -> list[PlannedSteps]:
    """Return the wheels in the order of building. With `strict`, raise the error that would stop the build."""
    _check_versions(plan, reporter, allow_mismatch=allow_mismatch, strict=strict)
    graph = _graph(plan)
    for name, need in graph.in_cycles:
        reporter.warn(f"{name} would be built against the index's {need}: the set's {need} needs {name} itself")
    by_name = {wheel.job.name: wheel for wheel in plan.wheels}
    described = []
    for name in graph.sorter().static_order():
        wheel = by_name[name]
        job = wheel.job
        wheel = replace(wheel, builder=wheel.builder.foresee(job, options.outputs))
        workspace = wheel.builder.workspace(job, cache_root() / RECIPES / name, options)
        steps = [f"build against the set's {need}" for need in sorted(graph.needs[name])]
        steps += [f"build against the {need} that the set locks" for need in _to_build_and_to_run(wheel, plan)]
        steps += [f"fetch and apply pull request {number}" for number in wheel.pulls_to_fetch]
        steps += wheel.builder.steps(workspace)
        steps += [f"edit {edit.require}" for edit in job.recipe.edit]
        steps += [f"require {line}" for line in job.recipe.requires]
        problems = wheel.builder.preflight(workspace)
        if strict:
            stop_if_fatal(name, problems, reporter)
        lacks = []
        for problem in problems:
            severity = "problem" if problem.fatal else "warning"
            lacks.append(f"{severity}: {problem}")
        described.append(
            PlannedSteps(
                name=name,
                route=wheel.builder.label,
                source=str(job.origin),
                steps=steps,
                lacks=lacks,
                needs=graph.built_before(name),
                compile_time=job.recipe.compile.cost if job.recipe.compile and wheel.builder.compiles else None,
            )
        )
    return described
