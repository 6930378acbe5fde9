"""Work out which earlier wheels stay in the set, and which wheels are missing from it."""

from collections.abc import Sequence

from tt_wheels.build.planning.plan import Plan, PlannedWheel
from tt_wheels.records import WheelRecord
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import Manifest, Skipped


def members_of(plan: Plan, previous: Manifest | None) -> list[str]:
    """Return the recipes of the set. A build of named recipes remembers the last build's --with and --without."""
    if not plan.is_partial or not previous:
        return plan.members
    held = {wheel.name for wheel in previous.wheels}
    members = []
    for name in plan.recipes.by_name:
        if name in plan.removed or (name in previous.left_out and name not in plan.chosen):
            continue
        if name in plan.members or name in held:
            members.append(name)
    return members


def _why_it_leaves(wheel: WheelRecord, plan: Plan, wheelhouse: Wheelhouse, previous: Manifest) -> str | None:
    requests = {planned.job.name: planned.request for planned in plan.wheels}
    if previous.python != plan.target.python:
        return f"it was made for Python {previous.python}, not {plan.target.python}"
    if wheel.name in requests and requests[wheel.name] != wheel.request:
        return "it was made with other options or recipes than this run's"
    if not plan.is_partial and wheel.name not in plan.recipes.by_name:
        return "it has no recipe now (was --recipes left out?)"
    if not plan.is_partial and wheel.name not in plan.members:
        return "its recipe is not enabled (was --with left out?)"
    if not wheelhouse.holds(wheel):
        return "it is missing or damaged"
    return None


def kept_wheels(plan: Plan, wheelhouse: Wheelhouse, built_now: Sequence[str], reporter: Reporter) -> list[WheelRecord]:
    """Return the earlier wheels that stay: unnamed recipes, and skipped recipes whose inputs are unchanged."""
    previous = wheelhouse.manifest()
    if not previous:
        return []
    kept = []
    for wheel in previous.wheels:
        if wheel.is_stack or wheel.name in built_now or wheel.name in plan.removed:
            continue
        reason = _why_it_leaves(wheel, plan, wheelhouse, previous)
        if reason:
            reporter.warn(f"{wheel.file} leaves the set: {reason}")
        else:
            kept.append(wheel)
    return kept


def same_as_before(planned: Sequence[PlannedWheel], wheelhouse: Wheelhouse) -> list[WheelRecord]:
    """Return the wheelhouse's wheels that were made from the same inputs as the planned ones."""
    previous = wheelhouse.manifest()
    if not previous:
        return []
    requests = {wheel.request for wheel in planned}
    return [wheel for wheel in previous.wheels if wheel.request in requests and wheelhouse.holds(wheel)]


def missing_wheels(
    plan: Plan, members: Sequence[str], wheels: Sequence[WheelRecord], skipped: Sequence[Skipped]
) -> list[Skipped]:
    held = {wheel.name: wheel for wheel in wheels}
    unreachable = {each.name: each for each in skipped}
    missing = []
    for name in members:
        if plan.recipes.by_name[name].stack:
            continue
        fix = f"build {name} too"
        if name not in held:
            missing.append(unreachable.get(name) or Skipped(name=name, reason="not built yet", mend=fix))
        elif not plan.has_same_definition(held[name]):
            missing.append(Skipped(name=name, reason="its recipe or patches have changed since", mend=fix))
    return missing
