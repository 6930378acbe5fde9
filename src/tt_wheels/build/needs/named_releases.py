"""Wheels whose release another wheel of the set names."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tt_wheels.build.planning.plan import Plan, PlannedWheel
from tt_wheels.errors import BadInput, Failed
from tt_wheels.recipe.job import Job
from tt_wheels.recipe.model import NamedBy
from tt_wheels.recipe.named import read_naming
from tt_wheels.records import WheelRecord
from tt_wheels.wheelhouse.manifest import Skipped


def _refuse_overlap(job: Job, naming_wheel: Path) -> None:
    """Raise if both wheels have files in one folder, since an installer would let one overwrite the other."""
    if not job.recipe.archive:
        return
    folder = job.recipe.archive.into.rstrip("/")
    with zipfile.ZipFile(naming_wheel) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
    if any(name.startswith(f"{folder}/") for name in files):
        raise BadInput(f"{naming_wheel.name} already holds {folder}", f"Pass --without {job.name}.")


def _with_named_release(job: Job, rules: NamedBy, naming_wheel: Path) -> Job:
    _refuse_overlap(job, naming_wheel)
    naming = read_naming(naming_wheel, rules, job.target.cpu)
    version = naming.fill(rules.version, f"Pass --without {job.name}.")
    if job.origin.version not in (None, version):
        raise BadInput(
            f"{job.name} is pinned to {job.origin.version}, and {naming_wheel.name} names {version}",
            "Leave that pin out.",
        )
    origin = replace(job.origin, version=version)
    if origin.kind == "url":
        next_step = f"Give a local archive with --source {job.name}=FILE."
        url = naming.fill(rules.url, next_step)
        sha256 = naming.fill(rules.sha256, next_step)
        origin = replace(origin, location=url, sha256=sha256.lower())
    return replace(job, origin=origin)


def with_release(planned: PlannedWheel, naming_wheel: Path | None) -> PlannedWheel | Skipped:
    """Give a wheel its release, as the finished `naming_wheel` states it."""
    job = planned.job
    rules = job.source.named_by
    assert rules
    if naming_wheel:
        return replace(planned, job=_with_named_release(job, rules, naming_wheel))
    if job.origin.kind == "url":
        reason = f"the set has no {rules.recipe} to name its release"
        return Skipped(name=job.name, reason=reason, mend=f"--source {job.name}=PATH")
    return planned


def refuse_outdated(plan: Plan, wheels: Sequence[WheelRecord], folder: Path) -> None:
    """Raise if a wheel that is kept from an earlier build is not the release that is named now."""
    files = {wheel.name: wheel.file for wheel in wheels}
    for wheel in wheels:
        if not wheel.source or wheel.name not in plan.recipes.by_name:
            continue
        rules = plan.recipes.sources[plan.recipes.source_of(wheel.name)].named_by
        if not rules or rules.recipe not in files:
            continue
        naming_wheel = folder / files[rules.recipe]
        next_step = f"Name {wheel.name} too, or pass --without {wheel.name}."
        version = read_naming(naming_wheel, rules, plan.target.cpu).fill(rules.version, next_step)
        if version != wheel.source.ref:
            raise Failed(
                f"the wheelhouse's {wheel.name} is {wheel.source.ref}, and {naming_wheel.name} names {version}",
                next_step,
            )
