"""Wheels whose release another wheel of the set names.

They are made last, so that the other one can be read as a finished wheel, whichever way it came.
"""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tt_wheels.build.plan import Plan, PlannedWheel
from tt_wheels.errors import BadInput, Failed
from tt_wheels.recipe.job import Job
from tt_wheels.recipe.model import NamedBy
from tt_wheels.recipe.named import read_naming
from tt_wheels.records import WheelRecord
from tt_wheels.wheelhouse.manifest import Skipped


def split(plan: Plan) -> tuple[Plan, Plan]:
    """A plan for the wheels that stand alone, and one for the followers."""
    leaders = [wheel for wheel in plan.wheels if not wheel.job.source.named_by]
    followers = [wheel for wheel in plan.wheels if wheel.job.source.named_by]
    return replace(plan, wheels=leaders), replace(plan, wheels=followers)


def _leader(rules: NamedBy, wheels: Sequence[WheelRecord], folder: Path) -> Path | None:
    for wheel in wheels:
        if wheel.name == rules.recipe:
            return folder / wheel.file
    return None


def _refuse_overlap(job: Job, leader: Path) -> None:
    """An installer would let one wheel overwrite the other's files."""
    if not job.recipe.archive:
        return
    folder = job.recipe.archive.into.rstrip("/")
    with zipfile.ZipFile(leader) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
    if any(name.startswith(f"{folder}/") for name in files):
        raise BadInput(f"{leader.name} already holds {folder}", f"Pass --without {job.name}.")


def _with_named_release(job: Job, rules: NamedBy, leader: Path) -> Job:
    _refuse_overlap(job, leader)
    naming = read_naming(leader, rules, job.target.cpu)
    version = naming.fill(rules.version, f"Pass --without {job.name}.")
    if job.origin.version not in (None, version):
        raise BadInput(
            f"{job.name} is pinned to {job.origin.version}, and {leader.name} names {version}", "Leave that pin out."
        )
    origin = replace(job.origin, version=version)
    if origin.kind == "url":
        next_step = f"Give a local archive with --source {job.name}=FILE."
        url = naming.fill(rules.url, next_step)
        sha256 = naming.fill(rules.sha256, next_step)
        origin = replace(origin, location=url, sha256=sha256.lower())
    return replace(job, origin=origin)


def settle(
    followers: Sequence[PlannedWheel], wheels: Sequence[WheelRecord], folder: Path
) -> tuple[list[PlannedWheel], list[Skipped]]:
    """Give each follower its release. `wheels` are the rest of the set, and lie in `folder`."""
    settled = []
    skipped = []
    for planned in followers:
        job = planned.job
        rules = job.source.named_by
        assert rules
        leader = _leader(rules, wheels, folder)
        if leader:
            settled.append(replace(planned, job=_with_named_release(job, rules, leader)))
        elif job.origin.kind == "url":
            reason = f"the set has no {rules.recipe} to name its release"
            skipped.append(Skipped(name=job.name, reason=reason, mend=f"--source {job.name}=PATH"))
        else:
            settled.append(planned)
    return settled, skipped


def refuse_outdated(plan: Plan, wheels: Sequence[WheelRecord], folder: Path) -> None:
    """A follower that is kept from an earlier build may not be the release that is named now."""
    for wheel in wheels:
        if not wheel.source or wheel.name not in plan.recipes.by_name:
            continue
        rules = plan.recipes.sources[plan.recipes.source_of(wheel.name)].named_by
        leader = rules and _leader(rules, wheels, folder)
        if not rules or not leader:
            continue
        next_step = f"Name {wheel.name} too, or pass --without {wheel.name}."
        version = read_naming(leader, rules, plan.target.cpu).fill(rules.version, next_step)
        if version != wheel.source.ref:
            raise Failed(
                f"the wheelhouse's {wheel.name} is {wheel.source.ref}, and {leader.name} names {version}", next_step
            )
