"""`tt-wheels build --dry-run`: a plan in words."""

from tt_wheels.build.plan import Plan
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.records import Record
from tt_wheels.system.cache.store import RECIPES, cache_root


class PlannedSteps(Record):
    name: str
    route: str
    source: str
    steps: list[str]
    lacks: list[str]
    """What the preflight finds missing on this host, or in a local checkout."""


def describe_plan(plan: Plan, options: BuildOptions) -> list[PlannedSteps]:
    described = []
    for wheel in plan.wheels:
        job = wheel.job
        workspace = wheel.builder.workspace(job, cache_root() / RECIPES / job.name, options)
        steps = wheel.builder.steps(workspace)
        steps += [f"edit {edit.require}" for edit in job.recipe.edit]
        steps += [f"require {line}" for line in job.recipe.requires]
        problems = []
        for problem in wheel.builder.preflight(workspace):
            severity = "problem" if problem.fatal else "warning"
            problems.append(f"{severity}: {problem}")
        described.append(
            PlannedSteps(name=job.name, route=wheel.builder.label, source=str(job.origin), steps=steps, lacks=problems)
        )
    return described
