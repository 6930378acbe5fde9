"""`tt-wheels build`: from a plan to a delivered wheelhouse."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.build import conflicts, describe, making, membership, stack
from tt_wheels.build.needs import build_environment, named_releases, third_parties
from tt_wheels.build.planning import no_effect
from tt_wheels.build.planning.plan import Plan, with_more_recipes
from tt_wheels.build.smoke_test import Tested, prefetch, smoke_staged_set
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import MissingOnHost
from tt_wheels.recipe.model import Recipe
from tt_wheels.records import LevelResult
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system import parallel
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.python import Python, find_python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.lock.files import LockOptions
from tt_wheels.wheelhouse.manifest import Manifest
from tt_wheels.wheelhouse.verify import known_bad_wheels

_WHOLE_SET = "whole_set"  # a part of the cache; no recipe's name has an underscore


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
    """The wheelhouse's manifest before this build."""


def _wants_prefetch(request: BuildRequest) -> bool:
    """Tell whether the early resolve gives the files that the smoke test will install."""
    return bool(request.smoke) and not request.resolver_flags and not request.with_dependencies


def _stacks_and_constraints(plan: Plan, wheelhouse: Wheelhouse) -> tuple[dict[str, Recipe], list[str]]:
    stacks = {}
    constraints: list[str] = []
    for name in membership.members_of(plan, wheelhouse.manifest()):
        recipe = plan.recipes.by_name[name]
        constraints += recipe.constraints
        if recipe.stack:
            stacks[name] = recipe
    return stacks, constraints


def _resolve(job: making.SetJob, members: Sequence[conflicts.SetMember]) -> conflicts.Resolved:
    stacks, constraints = _stacks_and_constraints(job.plan, job.wheelhouse)
    set_cache = job.cache_of(_WHOLE_SET)
    return conflicts.check_requirements(set_cache, job.plan.target, members, list(stacks.values()), constraints)


def _with_the_locked_releases(
    job: making.SetJob, ready: making.PreparedSet, first: making.MadeSet, staging: Path
) -> making.MadeSet:
    """Make the wheels again, if requirements that only the builds revealed move a release that they were given."""
    members = {wheel.name: conflicts.made_member(wheel, staging, ready.in_set) for wheel in first.made}
    given = {}
    for wheel in first.made:
        to_run = members[wheel.name].requirements
        given[wheel.name] = third_parties.shared_with_its_build(wheel, to_run, ready.in_set, job.plan.target)
    if not any(given.values()):
        return first
    kept = [member for member in ready.members if member.is_kept]
    releases = _resolve(job, [*kept, *members.values()]).releases
    if all(third_parties.are_locked(versions, releases) for versions in given.values()):
        return first
    for wheel in first.wheels:
        (staging / wheel.file).unlink()
    return making.make_set(job, making.prepare_set(job), releases, staging, before_compile=lambda: None, revealed=given)


def _make_wheels(
    plan: Plan,
    request: BuildRequest,
    wheelhouse: Wheelhouse,
    staging: Path,
    reporter: Reporter,
    background: ThreadPoolExecutor,
) -> making.MadeSet:
    """Check that the wheels fit each other, and then make them in `staging`."""
    job = making.SetJob(plan, request.options, wheelhouse, reporter, request.strict)
    with making.locked(job):
        ready = making.prepare_set(job)
        unplanned = ready.unplanned_needs
        if not unplanned:
            if not ready.members and (ready.skipped or not ready.graph.named_by):
                raise MissingOnHost(
                    "there is no wheel to deliver", "Check the network, or give local copies with --source."
                )
            conflicts.check_versions(plan.recipes, ready.members, reporter, allow_mismatch=request.allow_mismatch)
            resolved = _resolve(job, ready.members)
            if resolved.new_lock and _wants_prefetch(request):
                names = {member.name for member in ready.members}
                background.submit(prefetch, reporter, plan.target, resolved.new_lock, names)
            made = making.make_set(job, ready, resolved.releases, staging, before_compile=background.shutdown)
            return _with_the_locked_releases(job, ready, made, staging)
    reporter.note(f"also building {', '.join(unplanned)}: a named recipe needs it, and the wheelhouse lacks it")
    return _make_wheels(
        with_more_recipes(plan, unplanned, reporter), request, wheelhouse, staging, reporter, background
    )


def _finish_set(
    plan: Plan, request: BuildRequest, wheelhouse: Wheelhouse, staging: Path, result: making.MadeSet, reporter: Reporter
) -> Manifest:
    """Add the stack wheels, the lock and the manifest."""
    wheels = result.wheels
    build_environment.refuse_outdated(wheels)
    build_environment.refuse_newcomers(wheels, result.made, wheelhouse.manifest())
    named_releases.refuse_outdated(plan, wheels, staging)
    names = membership.members_of(plan, wheelhouse.manifest())
    missing = membership.missing_wheels(plan, names, wheels, result.skipped)
    stacks, constraints = _stacks_and_constraints(plan, wheelhouse)
    for warning in stack.unmet_extras(wheels, staging, has_stack=bool(stacks)):
        reporter.warn(warning)
    stack_wheels = [stack.make_stack(name, recipe, wheels, staging) for name, recipe in stacks.items()]
    no_effect.report_edits([*result.made, *stack_wheels], staging, reporter)

    set_cache = StepCache(cache_root(), _WHOLE_SET, reporter)
    lock_options = LockOptions(plan.target, constraints, request.resolver_flags, request.with_dependencies)
    return describe.describe(
        plan, set_cache, wheelhouse.folder, staging, [*wheels, *stack_wheels], missing, lock_options
    )


def build(plan: Plan, request: BuildRequest, reporter: Reporter) -> Delivery:
    python = find_python(plan.target)
    with Wheelhouse.opened(request.wheelhouse, reporter, create=True) as wheelhouse, wheelhouse.staging() as staging:
        wheelhouse.refuse_foreign(describe.WRITTEN)
        previous = wheelhouse.manifest()
        with parallel.threads(1) as background:
            made = _make_wheels(plan, request, wheelhouse, staging, reporter, background)
            manifest = _finish_set(plan, request, wheelhouse, staging, made, reporter)
            if request.smoke:
                tested = smoke_staged_set(reporter, plan.recipes, wheelhouse, staging, manifest, request.smoke)
            else:
                tested = Tested(evidence.verdict_of(wheelhouse.folder, manifest), this_run=[])
        if tested.may_deliver:
            wheelhouse.commit(staging, manifest)
    for text in known_bad_wheels(plan.recipes, manifest):
        reporter.remark(text)
    return Delivery(request, manifest, python, tested.may_deliver, tested.levels, tested.this_run, previous)
