"""Write the files that describe a set: the lock, the SBOM, the Containerfile and the manifest."""

import importlib.metadata
import shutil
from dataclasses import dataclass
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.build.planning.plan import Plan
from tt_wheels.network import pylock
from tt_wheels.publish.leaks import leaked_members, with_leaks
from tt_wheels.recipe.model import Recipe
from tt_wheels.records import WheelRecord
from tt_wheels.smoke.run import own_check_names
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import Entry, StepCache
from tt_wheels.system.files import files_under, link_or_copy, sha256_of
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.lock import files as lock
from tt_wheels.wheelhouse.lock import resolving
from tt_wheels.wheelhouse.lock.files import LockOptions
from tt_wheels.wheelhouse.lock.resolving import Resolution
from tt_wheels.wheelhouse.lock.urls import exposed_logins
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS, Manifest, Skipped
from tt_wheels.wheelhouse.own_patches import write_patches
from tt_wheels.wheelhouse.set_sbom import SBOM, set_sbom

CONTAINERFILE = "Containerfile"
WRITTEN = (MANIFEST, SUMS, lock.PYLOCK, lock.REQUIREMENTS, SBOM, CONTAINERFILE)


@dataclass(frozen=True)
class _LockRequest:
    wheels: list[lock.LockedWheel]
    resolution: str
    with_dependencies: bool
    code: str


def _resolve(cache: StepCache, wheels: list[Path], options: LockOptions) -> Entry[Resolution]:
    request = resolving.request_for(wheels, options)
    title = "lock the environment"
    if options.with_dependencies:
        title += " and gather it"

    def make(out: Path) -> Resolution:
        with cache.reporter.step(title) as runner:
            return resolving.resolve_set(cache, runner, request, out)

    stored = cache.get("resolution", request, Resolution)
    if stored and not resolving.changed_files(stored.record):
        return stored
    return cache.make("resolution", request, Resolution, make)


def _write_lock(cache: StepCache, staging: Path, wheels: list[WheelRecord], options: LockOptions) -> Resolution:
    """Write the locks into `staging`. Resolving is cached separately, so a changed wheel needs no new resolve."""
    with cache.locked():
        resolution = _resolve(cache, [staging / wheel.file for wheel in wheels], options)
        locked = [lock.LockedWheel(wheel.name, wheel.version, wheel.file, wheel.sha256) for wheel in wheels]
        request = _LockRequest(locked, resolution.fingerprint(), options.with_dependencies, code_digest())

        def make(out: Path) -> None:
            lock.write_lock(
                resolution.folder / resolving.RESOLVED,
                request.wheels,
                resolution.record.urls,
                request.with_dependencies,
                out,
            )

        written = cache.get_or_make("lock", request, type(None), make)
        for name in (lock.PYLOCK, lock.REQUIREMENTS):
            shutil.copyfile(written.folder / name, staging / name)
        for file in resolution.folder.glob(f"{lock.DEPENDENCIES}/*"):
            link_or_copy(file, staging / lock.DEPENDENCIES / file.name)
    return resolution.record


def _why_unhashed(locked: pylock.Lock, *, has_containerfile: bool) -> str:
    names = ", ".join(package["name"] for package in locked["packages"] if pylock.source_tree_of(package))
    text = f"pip cannot check a package from git or a folder by hash ({names}), so {lock.REQUIREMENTS} has no hashes"
    if has_containerfile:
        text += f" and no {CONTAINERFILE} is written"
    return f"{text}. Install from {lock.PYLOCK}, or give that package a recipe of its own"


def _with_leaks(plan: Plan, staging: Path, wheel: WheelRecord, reporter: Reporter) -> WheelRecord:
    wheel = with_leaks(wheel, staging / wheel.file, plan.recipes.by_name.get(wheel.name, Recipe()))
    for member in leaked_members(wheel):
        reporter.remark(f"the build of {wheel.name} wrote a secret into {member}, so the set cannot be published")
    return wheel


def describe(
    plan: Plan,
    cache: StepCache,
    previous: Path,
    staging: Path,
    wheels: list[WheelRecord],
    missing: list[Skipped],
    lock_options: LockOptions,
) -> Manifest:
    resolution = _write_lock(cache, staging, wheels, lock_options)
    for warning in resolution.warnings:
        cache.reporter.warn(f"in the lock, {warning}")
    machine = hardware.load(plan.recipes.hardware)
    paths = [staging / wheel.file for wheel in wheels]
    for text in exposed_logins(paths):
        cache.reporter.remark(f"{text}. Until then the set cannot be published")
    wheels = [_with_leaks(plan, staging, wheel, cache.reporter) for wheel in wheels]
    locked = lock.read_lock(staging)
    (staging / SBOM).write_text(set_sbom(wheels, locked))
    write_patches(plan.recipes, [wheel.job for wheel in plan.wheels], wheels, previous, staging)
    containerfile = machine.containerfile(paths, plan.target)
    if not pylock.is_hashed(locked):
        cache.reporter.remark(_why_unhashed(locked, has_containerfile=bool(containerfile)))
    elif containerfile:
        (staging / CONTAINERFILE).write_text(containerfile)

    files = {}
    for name in files_under(staging):
        if staging / name not in paths:
            files[name] = sha256_of(staging / name)
    accounted_for = {wheel.name for wheel in wheels} | {each.name for each in missing}
    return Manifest(
        complete=not missing,
        python=plan.target.python,
        hardware=plan.recipes.hardware,
        wheels=wheels,
        missing=missing,
        left_out=sorted(plan.recipes.by_name.keys() - accounted_for - plan.recipes.optional),
        constraints=list(lock_options.constraints),
        own_checks=own_check_names(plan.recipes),
        files=files,
        tools={
            "tt-wheels": importlib.metadata.version("tt-wheels"),
            "tt-wheels code": code_digest(),
            "uv": importlib.metadata.version("uv"),
        },
        private_indexes=resolution.private_indexes,
        host_needs=machine.needs(paths),
    )
