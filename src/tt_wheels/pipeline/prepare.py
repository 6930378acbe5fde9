"""All that comes before a wheel is built: find its source, run the preflight, and read what the set must know."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed, MissingOnHost, PatchMisfit
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import digest_of
from tt_wheels.host.reporter import Reporter
from tt_wheels.pipeline.keys import Keys, keys_for
from tt_wheels.pipeline.plan import PlannedWheel
from tt_wheels.records import SourceFacts
from tt_wheels.routes.base import Problem, Route, SourceTree
from tt_wheels.routes.workspace import BuildOptions, Workspace
from tt_wheels.stages.fetch import LocatedSource, SourceChanged

_RETRIES = 2


@dataclass(frozen=True)
class PreparedWheel:
    planned: PlannedWheel
    cache: StageCache
    space: Workspace
    located: LocatedSource
    keys: Keys
    facts: SourceFacts
    tree: SourceTree | None
    """None while the cache has made it needless to lay out the source."""


def _stop_if_fatal(name: str, problems: list[Problem], reporter: Reporter) -> None:
    fatal = []
    for problem in problems:
        if problem.fatal:
            fatal.append(problem)
        else:
            reporter.warn(f"{name}: {problem}")
    if not fatal:
        return
    message = "\n  - ".join([f"{name} cannot be built yet:", *map(str, fatal)])
    if any(problem.of_host for problem in fatal):
        raise MissingOnHost(message)
    raise Failed(message)


def checked_tree(route: Route, cache: StageCache, space: Workspace, located: LocatedSource) -> SourceTree:
    """Lay out the source. Before and after, report at once every known reason why it cannot be built here."""
    job = space.job
    if route.compiles and job.recipe.compile:
        cache.reporter.note(f"{job.name} will be compiled from {job.origin}, which takes {job.recipe.compile.cost}")
    _stop_if_fatal(job.name, route.preflight(space), cache.reporter)  # a copy or a clone takes minutes
    try:
        tree = route.lay_out(cache, space, located)
    except PatchMisfit as misfit:
        problems = route.check_tree(space, None)
        if any(problem.fatal for problem in problems):
            problems.append(Problem(str(misfit), misfit.next_step, of_host=False))
            _stop_if_fatal(job.name, problems, cache.reporter)
        raise
    _stop_if_fatal(job.name, route.check_tree(space, tree.facts), cache.reporter)
    return tree


def _will_build(route: Route, cache: StageCache, space: Workspace, keys: Keys) -> bool:
    if cache.has("repair", keys.repair):
        return False
    if not cache.has("build", keys.build):
        return True
    return route.links_to_its_tree and not space.holds_build(digest_of(keys.build))


def _prepare_once(planned: PlannedWheel, cache: StageCache, options: BuildOptions) -> PreparedWheel:
    route = planned.route
    space = route.workspace(planned.job, cache.folder, options)
    located = route.locate(cache, planned.job, options.outputs)
    keys = keys_for(route, space, located.record)
    tree = None
    if _will_build(route, cache, space, keys):
        tree = checked_tree(route, cache, space, located)

    def read_facts(_: Path) -> SourceFacts:
        nonlocal tree
        tree = tree or route.lay_out(cache, space, located)
        return tree.facts

    def outdated_by(facts: SourceFacts) -> list[str]:
        if facts.is_provisional or (tree and tree.facts != facts):
            return ["upstream's tags"]
        return []

    facts = cache.get_or_make("prepare", keys.facts, SourceFacts, read_facts, outdated_by=outdated_by).record
    for warning in located.warnings:
        cache.reporter.warn(f"{planned.job.name}: {warning}")
    return PreparedWheel(planned, cache, space, located, keys, facts, tree)


def prepare(planned: PlannedWheel, cache: StageCache, options: BuildOptions) -> PreparedWheel:
    """If a file is saved between the hashing and the copying, both are done again."""
    for _ in range(_RETRIES):
        with contextlib.suppress(SourceChanged):
            return _prepare_once(planned, cache, options)
    return _prepare_once(planned, cache, options)


def report_facts(planned: PlannedWheel, facts: SourceFacts, reporter: Reporter) -> None:
    name = planned.job.name
    for warning in facts.warnings:
        reporter.warn(f"{name}: {warning}")
    for patch, result in zip(planned.job.patches, facts.patches, strict=False):
        fallback = ""
        if patch.build_without:
            fallback = f"; falling back to the stock build, with {', '.join(patch.build_without)}"
        if result.status == "not applied":
            reporter.warn(f"{name}: the optional patch {patch.name} was not applied ({result.reason}){fallback}")
        elif result.status == "out of range":
            reporter.note(f"{name}: {patch.name} is left out, as {result.reason}{fallback}")
        elif result.status == "already applied":
            reporter.note(f"{name}: {patch.name} changes nothing here; if the source is already fixed, it is needless")
