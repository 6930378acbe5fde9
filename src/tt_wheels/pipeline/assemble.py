"""Write what describes a set beside its wheels: the lock, the SBOM, the Containerfile and the manifest."""

import importlib.metadata
import shutil
from dataclasses import asdict
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.host.cache import StageCache
from tt_wheels.host.code import code_digest
from tt_wheels.host.files import files_under, link_or_copy, sha256_of
from tt_wheels.host.settings import indexes
from tt_wheels.pipeline.plan import Plan
from tt_wheels.pipeline.smoke import own_check_names
from tt_wheels.records import WheelRecord
from tt_wheels.release import lock
from tt_wheels.release.bom import SBOM, set_sbom
from tt_wheels.release.manifest import MANIFEST, SUMS, Manifest, Skipped

CONTAINERFILE = "Containerfile"
WRITTEN = (MANIFEST, SUMS, lock.PYLOCK, lock.REQUIREMENTS, SBOM, CONTAINERFILE)


def _write_lock(cache: StageCache, staging: Path, wheels: list[WheelRecord], options: lock.LockOptions) -> list[str]:
    """Returns the private indexes that the lock names."""
    title = "lock the environment"
    if options.with_dependencies:
        title += " and gather it"

    def make(out: Path) -> list[str]:
        with cache.reporter.step(title) as runner:
            return lock.write_lock(runner, staging, [wheel.file for wheel in wheels], out, options)

    inputs = {
        "wheels": [wheel.sha256 for wheel in wheels],
        "indexes": indexes().locations,
        "options": asdict(options),
        "code": code_digest(),
    }
    with cache.locked():
        entry = cache.get_or_make("lock", inputs, list[str], make)
        for name in (lock.PYLOCK, lock.REQUIREMENTS):
            shutil.copyfile(entry.folder / name, staging / name)
        for file in entry.folder.glob(f"{lock.DEPENDENCIES}/*"):
            link_or_copy(file, staging / lock.DEPENDENCIES / file.name)
    return entry.record


def describe(
    plan: Plan,
    cache: StageCache,
    staging: Path,
    wheels: list[WheelRecord],
    missing: list[Skipped],
    lock_options: lock.LockOptions,
) -> Manifest:
    private_indexes = _write_lock(cache, staging, wheels, lock_options)
    machine = hardware.load(plan.recipes.hardware)
    paths = [staging / wheel.file for wheel in wheels]
    (staging / SBOM).write_text(set_sbom(wheels, (staging / lock.PYLOCK).read_text()))
    containerfile = machine.containerfile(paths, plan.target)
    if containerfile:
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
        left_out=sorted(plan.recipes.by_name.keys() - accounted_for),
        constraints=list(lock_options.constraints),
        own_checks=own_check_names(plan.recipes),
        files=files,
        tools={
            "tt-wheels": importlib.metadata.version("tt-wheels"),
            "tt-wheels code": code_digest(),
            "uv": importlib.metadata.version("uv"),
        },
        private_indexes=private_indexes,
        host_needs=machine.needs(paths),
    )
