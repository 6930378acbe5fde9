"""Keep a command working after the default has moved on.

If the user's own choices fit a set that has `fallback`, and not the default, the other pins come from that set.
"""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from tt_wheels import source as fetch
from tt_wheels.build.planning.plan import Choices, Plan, PlannedWheel, asking_the_index, make_plan
from tt_wheels.build.steps.prepare import PreparedWheel
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import Unreachable
from tt_wheels.recipe import origins
from tt_wheels.recipe.model import NamedSet
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import SourceFacts, SourceRecord
from tt_wheels.source.requirements import expected_versions
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse

Stated = set[tuple[str, str]]
"""Pairs of a source and a version, which the user's choices either have or expect."""


def _chosen_wheels(plan: Plan, choices: Choices, named: NamedSet) -> list[PlannedWheel]:
    recipes = plan.recipes
    typed = {**origins.assignments(recipes, choices.pins, "--pin")}
    typed.update(origins.assignments(recipes, choices.sources, "--source"))
    chosen = []
    for wheel in plan.wheels:
        source = recipes.source_of(wheel.job.name)
        is_typed = wheel.job.name in typed or source in typed
        if source in named.pins and (is_typed or recipes.has_own_pin(source) or wheel.job.source.path):
            chosen.append(wheel)
    return chosen


def facts_without_fetching(wheel: PlannedWheel) -> SourceFacts | None:
    """Read a wheel's version and what it expects from its pin or its local folder, if they tell."""
    job = wheel.job
    folder = Path(job.origin.location)
    is_folder = job.origin.kind == "path" and folder.is_dir()
    record = fetch.quick_record(job)
    reads_a_file = any(expect.file for expect in job.recipe.expects)
    if (job.source.version and not record.version) or (reads_a_file and not is_folder):
        return None
    return SourceFacts(source=record, expects=expected_versions(job, folder / record.subdirectory, record.version, []))


def _fetched_facts(wheel: PlannedWheel, reporter: Reporter, options: BuildOptions) -> SourceFacts | None:
    cache = StepCache(cache_root(), wheel.job.name, reporter)
    try:
        with cache.locked():
            return PreparedWheel(wheel, cache, options).facts
    except Unreachable:  # the build reports it
        return None


def _stated_by(recipes: Recipes, name: str, source: SourceRecord, expects: dict[str, str]) -> Stated:
    versions = dict(expects)
    if source.guessed:
        versions = {other: version for other, version in expects.items() if version != source.version}
    else:
        versions[name] = source.version or ""
    stated = set()
    for recipe, version in versions.items():
        if version and recipe in recipes.by_name:
            stated.add((recipes.source_of(recipe), Version(version).public))
    return stated


def _stated_by_kept_wheels(plan: Plan, wheelhouse: Path) -> Stated:
    manifest = Wheelhouse(wheelhouse).manifest()
    if not plan.is_partial or not manifest:
        return set()
    replaced = {wheel.job.name for wheel in plan.wheels} | plan.removed
    stated: Stated = set()
    for wheel in manifest.wheels:
        if wheel.source and wheel.name not in replaced:
            stated |= _stated_by(plan.recipes, wheel.name, wheel.source, wheel.expects)
    return stated


def _sources_to_move(recipes: Recipes, named: NamedSet, stated: Stated) -> list[str]:
    fits_set = {source for source, pin in named.pins.items() if (source, pin.version) in stated}
    fits_default = {source for source, version in recipes.shipped_versions.items() if (source, version) in stated}
    if not fits_set - fits_default:
        return []
    moved = []
    for source in named.pins.keys() & recipes.sources.keys():
        tied = {source}
        for name in recipes.made_from(source):
            expected = [expect.recipe for expect in recipes.by_name[name].expects]
            tied.update(recipes.source_of(other) for other in expected if other in recipes.by_name)
        if not tied & fits_default and not recipes.has_own_pin(source):
            moved.append(source)
    return sorted(moved)


def plan_that_fits(
    recipes: Recipes, choices: Choices, wheelhouse: Path, reporter: Reporter, options: BuildOptions | None
) -> Plan:
    """Make the plan, with the pins of an earlier set where needed. Without `options`, no source is fetched."""
    newest = asking_the_index(reporter)
    plan = make_plan(recipes, choices, newest, reporter if options else None)
    for name, named in recipes.sets.items():
        if choices.named_set or not named.fallback or all(map(recipes.has_own_pin, named.pins)):
            continue
        stated = _stated_by_kept_wheels(plan, wheelhouse)
        for wheel in _chosen_wheels(plan, choices, named):
            facts = facts_without_fetching(wheel) or (options and _fetched_facts(wheel, reporter, options))
            if facts:
                stated |= _stated_by(recipes, wheel.job.name, facts.source, facts.expects)
        moved = _sources_to_move(recipes, named, stated)
        if not moved:
            continue
        sources = dict(recipes.sources)
        for source in moved:
            sources[source] = sources[source].model_copy(update=dict(named.pins[source]))
        plan = make_plan(replace(recipes, sources=sources), choices, newest, reporter if options else None)
        remark = (
            f"your pins, sources or kept wheels fit the set {name} and not the default, so the other pins come from "
            f"{name}. Pass `--set {name}` to choose it, or `--set default` for the default's pins"
        )
        reporter.remark(remark)
        return plan
    return plan
