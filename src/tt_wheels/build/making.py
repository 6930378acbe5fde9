"""Prepare the wheels of a plan, and make them in a staging folder, each after the wheels that it needs."""

import contextlib
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.build import conflicts, membership
from tt_wheels.build.needs import build_environment, named_releases, third_parties
from tt_wheels.build.needs.graph import AT_ONCE, Graph, installed_by, make_graph, requirements_on
from tt_wheels.build.planning.plan import Plan, PlannedWheel
from tt_wheels.build.steps.make import FinalWheel, make_wheel
from tt_wheels.build.steps.prepare import PreparedWheel, built_against, prepare, ready_if_it_will_build, report_facts
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import MissingOnHost, Unreachable
from tt_wheels.records import WheelRecord
from tt_wheels.source import SourceChanged
from tt_wheels.system import parallel
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import Skipped


@dataclass(frozen=True)
class SetJob:
    plan: Plan
    options: BuildOptions
    wheelhouse: Wheelhouse
    reporter: Reporter
    strict: bool

    def cache_of(self, name: str) -> StepCache:
        return StepCache(cache_root(), name, self.reporter)

    def as_kept(self, records: Sequence[WheelRecord]) -> dict[str, FinalWheel]:
        return {record.name: FinalWheel(record, self.wheelhouse.folder / record.file) for record in records}


@dataclass(frozen=True)
class PreparedSet:
    in_set: set[str]
    prepared: dict[str, PreparedWheel]
    kept: dict[str, FinalWheel]
    skipped: dict[str, Skipped]
    members: list[conflicts.SetMember]
    graph: Graph

    @property
    def unplanned_needs(self) -> list[str]:
        """The needs that a build of named recipes neither makes nor finds in the wheelhouse."""
        needs = set().union(*self.graph.needs.values())
        return sorted(needs - self.graph.needs.keys() - self.skipped.keys() - self.kept.keys())


@dataclass(frozen=True)
class MadeSet:
    wheels: list[WheelRecord]
    made: list[WheelRecord]
    """Those of `wheels` that were not kept from the wheelhouse."""
    skipped: list[Skipped]


@contextlib.contextmanager
def locked(job: SetJob) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        # In one order, so that two runs cannot wait for each other.
        for name in sorted(wheel.job.name for wheel in job.plan.wheels):
            locks.enter_context(job.cache_of(name).locked())
        yield


def _skip(job: SetJob, skipped: Sequence[Skipped]) -> dict[str, Skipped]:
    """Warn of each wheel, or raise if none may be skipped."""
    if skipped and (job.strict or job.plan.is_partial):
        causes = [f"{each.name} cannot be built: {each.reason}" for each in skipped]
        next_step = "Give a local copy with " + " ".join(each.mend for each in skipped)
        if not job.plan.is_partial:
            next_step += ", or pass --no-strict to go on without"
        raise MissingOnHost("\n".join(causes), f"{next_step}.")
    for each in skipped:
        job.reporter.warn(f"SKIPPED {each.name}: {each.reason}. With a local copy, add {each.mend}")
    return {each.name: each for each in skipped}


def _for_a_skipped_need(
    name: str, graph: Graph, skipped: Mapping[str, Skipped], held: Collection[str]
) -> list[Skipped]:
    lacking = sorted(graph.all_needs(name) & skipped.keys() - set(held))
    if name in skipped or not lacking:
        return []
    return [Skipped(name=name, reason=f"its build needs {lacking[0]}, which is skipped", mend=skipped[lacking[0]].mend)]


def _unreachable(name: str, error: Unreachable) -> Skipped:
    return Skipped(name=name, reason=str(error), mend=f"--source {name}=PATH")


def _prepare_or_skip(job: SetJob, planned: PlannedWheel) -> PreparedWheel | Skipped:
    name = planned.job.name
    try:
        return prepare(planned, job.cache_of(name), job.options)
    except Unreachable as error:
        return _unreachable(name, error)


def _ready_or_skip(job: SetJob, prepared: PreparedWheel, pins: Mapping[str, str]) -> PreparedWheel | Skipped:
    """Read the source again if a file was saved since it was hashed, unless the set was checked with other facts."""
    try:
        return ready_if_it_will_build(built_against(prepared, [], pins))
    except Unreachable as error:
        return _unreachable(prepared.planned.job.name, error)
    except SourceChanged:
        again = _prepare_or_skip(job, prepared.planned)
        if isinstance(again, Skipped):
            return again
        if _checked_facts(again) != _checked_facts(prepared):
            raise
        report_facts(again.planned, again.facts, job.reporter)
        return again


def _checked_facts(prepared: PreparedWheel) -> tuple[conflicts.SetMember, list[str]]:
    return conflicts.member_to_build(prepared.planned, prepared.facts), prepared.build_requirements


def _graph(
    plan: Plan, in_set: Collection[str], prepared: Mapping[str, PreparedWheel], members: Sequence[conflicts.SetMember]
) -> Graph:
    requirements: dict[str, list[str]] = {name: [] for name in in_set}
    requirements.update((member.name, member.requirements) for member in members)
    needs: dict[str, set[str]] = {}
    named_by = {}
    for planned in plan.wheels:
        name = planned.job.name
        if planned.job.source.named_by:
            named_by[name] = planned.job.source.named_by.recipe
            needs[name] = set()
        elif name in prepared:
            wanted = requirements_on(in_set, prepared[name].build_requirements, plan.target)
            needs[name] = installed_by(wanted, requirements, plan.target)
    return make_graph(needs, named_by)


def prepare_set(job: SetJob) -> PreparedSet:
    """Read each source, and find the wheels that stay. A release that another wheel names comes later."""
    plan = job.plan
    names = membership.members_of(plan, job.wheelhouse.manifest())
    in_set = {name for name in names if not plan.recipes.by_name[name].stack}
    pinned = [wheel for wheel in plan.wheels if not wheel.job.source.named_by]
    results = parallel.for_each(lambda planned: _prepare_or_skip(job, planned), pinned, AT_ONCE)
    skipped = _skip(job, [result for result in results if isinstance(result, Skipped)])
    prepared = {result.planned.job.name: result for result in results if isinstance(result, PreparedWheel)}
    for wheel in prepared.values():
        report_facts(wheel.planned, wheel.facts, job.reporter)

    built_now = [wheel.job.name for wheel in plan.wheels if wheel.job.name not in skipped]
    kept = job.as_kept(membership.kept_wheels(plan, job.wheelhouse, built_now, job.reporter))
    in_set.update(kept)
    members = [conflicts.member_to_build(wheel.planned, wheel.facts) for wheel in prepared.values()]
    members += [conflicts.kept_member(wheel.record, job.wheelhouse.folder, in_set) for wheel in kept.values()]
    graph = _graph(plan, in_set, prepared, members)
    for name in graph.needs:
        skipped.update(_skip(job, _for_a_skipped_need(name, graph, skipped, kept)))
    members = [member for member in members if member.is_kept or member.name not in skipped]
    return PreparedSet(in_set, prepared, kept, skipped, members, graph)


def _stage(wheelhouse: Wheelhouse, wheel: FinalWheel, staging: Path) -> None:
    file = wheel.record.file
    if wheelhouse.holds(wheel.record):
        link_or_copy(wheelhouse.folder / file, staging / file)
    else:  # a copy, not a link: a change to the wheelhouse must not reach the cache
        shutil.copyfile(wheel.path, staging / file)


def make_set(
    job: SetJob,
    ready: PreparedSet,
    locked: Mapping[str, third_parties.LockedRelease],
    staging: Path,
    before_compile: Callable[[], None],
    revealed: Mapping[str, Collection[str]] | None = None,
) -> MadeSet:
    """`revealed` has, for each wheel, the third parties that an earlier build showed it to need to build and to run."""
    graph = ready.graph
    planned = {wheel.job.name: wheel for wheel in job.plan.wheels}
    wheels = dict(ready.kept)  # their paths in the cache or the wheelhouse last, so uv unpacks a needed wheel once
    skipped = dict(ready.skipped)
    made = []

    def pins_of(prepared: PreparedWheel) -> dict[str, str]:
        both = (revealed or {}).get(prepared.planned.job.name, [])
        to_run = [*prepared.facts.requirements, *prepared.planned.job.recipe.requires, *both]
        return third_parties.pins_for([*prepared.build_requirements, *both], to_run, locked, job.plan.target)

    def unless_skipped(wheel: PlannedWheel, result: PreparedWheel | Skipped) -> PreparedWheel | None:
        """A skipped wheel stays in the set if the wheelhouse has it from the same inputs."""
        if isinstance(result, PreparedWheel):
            return result
        skipped.update(_skip(job, [result]))
        wheels.update(job.as_kept(membership.same_as_before([wheel], job.wheelhouse)))
        return None

    def get_ready(prepared: PreparedWheel) -> PreparedWheel | None:
        """Find why a wheel cannot be built before any time is spent on the others, unless it waits for them."""
        if requirements_on(ready.in_set, prepared.build_requirements, job.plan.target):
            return prepared
        return unless_skipped(prepared.planned, _ready_or_skip(job, prepared, pins_of(prepared)))

    results = parallel.for_each(get_ready, list(ready.prepared.values()), AT_ONCE)
    waiting = dict(zip(ready.prepared, results, strict=True))

    def prepare_named_release(name: str) -> PreparedWheel | None:
        naming_wheel = wheels.get(graph.named_by[name])
        settled = named_releases.with_release(planned[name], naming_wheel.path if naming_wheel else None)
        if isinstance(settled, Skipped):
            skipped.update(_skip(job, [settled]))
            return None
        prepared = unless_skipped(settled, _prepare_or_skip(job, settled))
        if prepared:
            report_facts(prepared.planned, prepared.facts, job.reporter)
        return prepared

    def compiles(name: str) -> bool:
        return name in ready.prepared and ready.prepared[name].builder.compiles

    def make(name: str) -> None:
        if compiles(name):
            before_compile()
        prepared = prepare_named_release(name) if name in graph.named_by else waiting[name]
        skipped.update(_skip(job, _for_a_skipped_need(name, graph, dict(skipped), list(wheels))))
        if not prepared or name in skipped:
            return
        needed = build_environment.needed_wheels(prepared, graph, wheels)
        edits = conflicts.same_release_pins(name, ready.members)
        wheels[name] = make_wheel(prepared, needed, edits, pins_of(prepared))
        build_environment.refuse_wheels_from_the_index(prepared, wheels[name], needed, ready.in_set)
        build_environment.report_unforeseen(prepared, wheels[name].record, graph, ready.in_set)
        made.append(wheels[name].record)

    graph.work_in_order(make, runs_alone=compiles)
    parallel.for_each(lambda wheel: _stage(job.wheelhouse, wheel, staging), list(wheels.values()), AT_ONCE)
    return MadeSet([wheels[name].record for name in sorted(wheels)], made, list(skipped.values()))
