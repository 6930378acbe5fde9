"""`tt-wheels build`: from a plan to a delivered wheelhouse."""

import contextlib
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.build import conflicts, describe, membership, named_releases, no_effect, stack
from tt_wheels.build.plan import Plan, PlannedWheel
from tt_wheels.build.smoke_test import SmokeResult, prefetch, smoke_staged_set
from tt_wheels.build.steps.make import make_wheel
from tt_wheels.build.steps.prepare import PreparedWheel, prepare, report_facts
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import MissingOnHost, Unreachable
from tt_wheels.recipe.model import Edit, Recipe
from tt_wheels.records import LevelResult, WheelRecord
from tt_wheels.smoke.request import SmokeOptions
from tt_wheels.system import parallel
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.python import Python, find_python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.lock.files import LockOptions
from tt_wheels.wheelhouse.manifest import Manifest, Skipped
from tt_wheels.wheelhouse.verify import known_bad_wheels

_WHOLE_SET = "whole_set"  # a part of the cache; no recipe's name has an underscore
_AT_ONCE = 4  # recipes; they mostly wait for the network or for a child process


@dataclass(frozen=True)
class BuildRequest:
    wheelhouse: Path
    options: BuildOptions
    strict: bool
    allow_mismatch: bool
    resolver_flags: tuple[str, ...]
    with_dependencies: bool
    smoke: SmokeOptions | None


@dataclass(frozen=True)
class Delivery:
    request: BuildRequest
    manifest: Manifest
    python: Python
    is_delivered: bool
    levels: list[LevelResult]
    """The verdict over all evidence for these wheels."""
    this_run: list[LevelResult]
    """The results of this build's own smoke test, if it ran one."""
    previous: Manifest | None
    """What the wheelhouse held before."""


def _prepare_all(
    plan: Plan, request: BuildRequest, reporter: Reporter, locks: contextlib.ExitStack
) -> tuple[list[PreparedWheel], list[Skipped]]:
    caches = {wheel.job.name: StepCache(cache_root(), wheel.job.name, reporter) for wheel in plan.wheels}
    for name in sorted(caches):  # in one order, so that two runs cannot wait for each other
        locks.enter_context(caches[name].locked())

    def prepare_or_skip(planned: PlannedWheel) -> PreparedWheel | Skipped:
        name = planned.job.name
        try:
            return prepare(planned, caches[name], request.options)
        except Unreachable as error:
            return Skipped(name=name, reason=str(error), mend=f"--source {name}=PATH")

    results = parallel.for_each(prepare_or_skip, plan.wheels, _AT_ONCE)
    prepared = [result for result in results if isinstance(result, PreparedWheel)]
    skipped = [result for result in results if isinstance(result, Skipped)]
    _report_skipped(plan, request, skipped, reporter)
    for wheel in prepared:
        report_facts(wheel.planned, wheel.facts, reporter)
    return prepared, skipped


def _report_skipped(plan: Plan, request: BuildRequest, skipped: list[Skipped], reporter: Reporter) -> None:
    if skipped and (request.strict or plan.is_partial):
        causes = [f"{each.name} cannot be built: {each.reason}" for each in skipped]
        next_step = "Give a local copy with " + " ".join(each.mend for each in skipped)
        if not plan.is_partial:
            next_step += ", or pass --no-strict to go on without"
        raise MissingOnHost("\n".join(causes), f"{next_step}.")
    for each in skipped:
        reporter.warn(f"SKIPPED {each.name}: {each.reason}. With a local copy, add {each.mend}")


def _make_and_stage(prepared: PreparedWheel, ties: Sequence[Edit], house: Wheelhouse, staging: Path) -> WheelRecord:
    wheel = make_wheel(prepared, ties)
    file = wheel.record.file
    if house.holds(wheel.record):
        link_or_copy(house.folder / file, staging / file)
    else:  # a copy, not a link: a change to the wheelhouse must not reach the cache
        shutil.copyfile(wheel.path, staging / file)
    return wheel.record


def _make_all(
    prepared: list[PreparedWheel],
    members: list[conflicts.Member],
    house: Wheelhouse,
    staging: Path,
    background: ThreadPoolExecutor,
) -> list[WheelRecord]:
    def make(wheel: PreparedWheel) -> WheelRecord:
        return _make_and_stage(wheel, conflicts.ties(wheel.planned.job.name, members), house, staging)

    quick = [wheel for wheel in prepared if not wheel.planned.builder.compiles]
    records = parallel.for_each(make, quick, _AT_ONCE)
    # A compile comes last, so that what is quick fails first, and it has the machine to itself.
    for wheel in prepared:
        if wheel.planned.builder.compiles:
            background.shutdown()
            records.append(make(wheel))
    return records


def _add_followers(
    plan: Plan, request: BuildRequest, house: Wheelhouse, staging: Path, reporter: Reporter, wheels: list[WheelRecord]
) -> tuple[list[WheelRecord], list[Skipped]]:
    """`plan` has only the followers, and `wheels` are the rest of the set."""
    settled, unnamed = named_releases.settle(plan.wheels, wheels, staging)
    _report_skipped(plan, request, unnamed, reporter)
    records = []
    with contextlib.ExitStack() as locks:
        prepared, skipped = _prepare_all(replace(plan, wheels=settled), request, reporter, locks)
        for wheel in prepared:
            records.append(_make_and_stage(wheel, (), house, staging))
    unreachable = {each.name for each in skipped}
    for record in membership.same_as_before([wheel for wheel in settled if wheel.job.name in unreachable], house):
        link_or_copy(house.folder / record.file, staging / record.file)
        records.append(record)
    return records, unnamed + skipped


def _wants_prefetch(request: BuildRequest) -> bool:
    """The early resolve knows nothing of the flags, and gathered dependencies are downloaded in another way."""
    return bool(request.smoke) and not request.resolver_flags and not request.with_dependencies


def _stacks_and_constraints(plan: Plan, names: Iterable[str]) -> tuple[dict[str, Recipe], list[str]]:
    stacks = {}
    constraints: list[str] = []
    for name in names:
        recipe = plan.recipes.by_name[name]
        constraints += recipe.constraints
        if recipe.stack:
            stacks[name] = recipe
    return stacks, constraints


def _stage_set(
    plan: Plan,
    request: BuildRequest,
    house: Wheelhouse,
    staging: Path,
    reporter: Reporter,
    background: ThreadPoolExecutor,
) -> Manifest:
    set_cache = StepCache(cache_root(), _WHOLE_SET, reporter)
    names = membership.members_of(plan, house.manifest())
    stacks, constraints = _stacks_and_constraints(plan, names)

    first, last = named_releases.split(plan)
    with contextlib.ExitStack() as locks:
        prepared, skipped = _prepare_all(first, request, reporter, locks)
        built_now = [wheel.planned.job.name for wheel in prepared] + [wheel.job.name for wheel in last.wheels]
        kept = membership.kept_wheels(plan, house, built_now, reporter)
        if not prepared and not kept and (skipped or not last.wheels):
            raise MissingOnHost(
                "there is no wheel to deliver", "Check the network, or give local copies with --source."
            )
        members = [conflicts.member_to_build(wheel) for wheel in prepared]
        members += [conflicts.kept_member(wheel, house.folder) for wheel in kept]
        conflicts.check_versions(members, reporter, allow_mismatch=request.allow_mismatch)
        resolved = conflicts.check_requirements(set_cache, plan.target, members, list(stacks.values()), constraints)
        if resolved and _wants_prefetch(request):
            background.submit(prefetch, reporter, plan.target, resolved, {member.name for member in members})
        made = _make_all(prepared, members, house, staging, background)

    for wheel in kept:
        link_or_copy(house.folder / wheel.file, staging / wheel.file)
    added, not_added = _add_followers(last, request, house, staging, reporter, [*kept, *made])
    made += added
    wheels = sorted([*kept, *made], key=lambda wheel: wheel.name)
    named_releases.refuse_outdated(plan, wheels, staging)
    missing = membership.missing_wheels(plan, names, wheels, skipped + not_added)
    for warning in stack.unmet_extras(wheels, staging, has_stack=bool(stacks)):
        reporter.warn(warning)
    stack_wheels = [stack.make_stack(name, recipe, wheels, staging) for name, recipe in stacks.items()]
    no_effect.report_edits([*made, *stack_wheels], staging, reporter)
    wheels += stack_wheels

    lock_options = LockOptions(plan.target, constraints, request.resolver_flags, request.with_dependencies)
    return describe.describe(plan, set_cache, staging, wheels, missing, lock_options)


def build(plan: Plan, request: BuildRequest, reporter: Reporter) -> Delivery:
    python = find_python(plan.target)
    with Wheelhouse.opened(request.wheelhouse, reporter, create=True) as house, house.staging() as staging:
        house.refuse_foreign(describe.WRITTEN)
        previous = house.manifest()
        with parallel.threads(1) as background:
            manifest = _stage_set(plan, request, house, staging, reporter, background)
            if request.smoke:
                tested = smoke_staged_set(reporter, plan.recipes, house, staging, manifest, request.smoke)
            else:
                tested = SmokeResult(evidence.verdict_of(house.folder, manifest), this_run=[])
        if tested.may_deliver:
            house.commit(staging, manifest)
    for text in known_bad_wheels(plan.recipes, manifest):
        reporter.remark(text)
    return Delivery(request, manifest, python, tested.may_deliver, tested.levels, tested.this_run, previous)
