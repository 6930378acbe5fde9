"""Turn finished wheels into a wheelhouse: the stack wheel, the lock and what describes them."""

import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.host.cache import StageCache, code_digest
from tt_wheels.host.files import files_under, link_or_copy, sha256_of
from tt_wheels.host.python import MINOR
from tt_wheels.host.settings import indexes
from tt_wheels.recipe.holds import settle
from tt_wheels.recipe.model import Recipe
from tt_wheels.records import WheelRecord
from tt_wheels.release import lock
from tt_wheels.release.bom import SBOM, set_sbom
from tt_wheels.release.manifest import MANIFEST, SUMS, Manifest, Skipped
from tt_wheels.stages import amend
from tt_wheels.stages.audit import audit
from tt_wheels.wheel.metadata import new_wheel
from tt_wheels.wheel.reader import open_wheel

CONTAINERFILE = "Containerfile"
WRITTEN = (MANIFEST, SUMS, lock.PYLOCK, lock.REQUIREMENTS, SBOM, CONTAINERFILE)


def make_stack(name: str, recipe: Recipe, wheels: Sequence[WheelRecord], out: Path) -> WheelRecord:
    held = settle([(Recipe.model_validate(wheel.recipe).hold, wheel.holds) for wheel in wheels])
    requires = {f"{wheel.name}=={wheel.version}" for wheel in wheels}.union(*held)
    with new_wheel(name, "1", recipe.summary, sorted(requires)) as new:
        amend.stamp(new, recipe.local_version, None)
        file = new.save(out)
    with open_wheel(file) as wheel:
        return WheelRecord(
            name=name,
            version=str(wheel.version),
            file=file.name,
            sha256=sha256_of(file),
            size=file.stat().st_size,
            route="generated",
            recipe=recipe.model_dump(exclude_defaults=True),
            audit=audit(file, wheel, recipe),
        )


def describe(
    shelf: StageCache,
    staging: Path,
    wheels: list[WheelRecord],
    missing: list[Skipped],
    *,
    cpu_torch: bool,
    with_dependencies: bool,
) -> Manifest:
    """Write the lock, the SBOM and the Containerfile beside the staged wheels."""
    names = [wheel.file for wheel in wheels]

    def make(out: Path) -> list[str]:
        with shelf.reporter.step("lock the environment" + " and gather it" * with_dependencies) as runner:
            return lock.write_lock(
                runner, staging, names, out, cpu_torch=cpu_torch, with_dependencies=with_dependencies
            )

    inputs = {
        "wheels": [wheel.sha256 for wheel in wheels],
        "indexes": indexes().locations,
        "options": [cpu_torch, with_dependencies],
        "code": code_digest(),
    }
    private, folder = shelf.stage("lock", inputs, list[str], make)
    for name in (lock.PYLOCK, lock.REQUIREMENTS):
        shutil.copyfile(folder / name, staging / name)
    for file in folder.glob(f"{lock.DEPENDENCIES}/*"):
        link_or_copy(file, staging / lock.DEPENDENCIES / file.name)
    (staging / SBOM).write_text(set_sbom(wheels, (staging / lock.PYLOCK).read_text()))
    paths = [staging / name for name in names]
    if containerfile := hardware.load("tenstorrent").containerfile(paths):
        (staging / CONTAINERFILE).write_text(containerfile)
    return Manifest(
        complete=not missing,
        python=MINOR,
        wheels=wheels,
        missing=missing,
        files={name: sha256_of(staging / name) for name in files_under(staging) if name not in names},
        tools={"tt-wheels": version("tt-wheels"), "tt-wheels code": code_digest(), "uv": version("uv")},
        private_indexes=private,
        host_needs=hardware.load("tenstorrent").needs(paths),
    )
