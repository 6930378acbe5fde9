"""patches.zip: the user's own patches and pull requests, which travel with the set so that anyone can rebuild it.

It is one file because a GitHub release has no folders. Unpacked, it is laid out as a recipes folder.
"""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.recipe import shipped
from tt_wheels.recipe.job import Job, Pull
from tt_wheels.recipe.patches import Patch, patch_of_pull, read_patch
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import WheelRecord
from tt_wheels.system.files import write_whole

PATCHES = "patches.zip"


def source_name(wheel: WheelRecord) -> str:
    return str(wheel.recipe.get("source") or wheel.name)


def _member_of_pull(wheel: WheelRecord, pull: Pull) -> str:
    return f"pulls/{wheel.name}/{pull.patch_name}"


def _applied_pulls(wheel: WheelRecord) -> list[Pull]:
    return [pull for pull in wheel.pulls if not pull.is_in_pin]


def _diffs_of_pulls(wheel: WheelRecord, jobs: Sequence[Job], previous: Path) -> dict[str, bytes]:
    """Return the diffs from this run's job or, for a wheel that was kept, from the previous wheelhouse."""
    patches = [patch for job in jobs if job.name == wheel.name for patch in job.patches]
    by_number = {patch.pull: patch for patch in patches or read_pulls(previous, wheel)}
    pulls = [pull for pull in _applied_pulls(wheel) if pull.number in by_number]
    return {_member_of_pull(wheel, pull): by_number[pull.number].content for pull in pulls}


def write_patches(
    recipes: Recipes, jobs: Sequence[Job], wheels: Sequence[WheelRecord], previous: Path, folder: Path
) -> None:
    """Write the archive, if any wheel was built with a pull request, or with a patch that tt-wheels does not ship."""
    members = {}
    for wheel in wheels:
        members.update(_diffs_of_pulls(wheel, jobs, previous))
        used = {patch.sha256 for patch in wheel.patches}
        source = source_name(wheel)
        for path in recipes.patch_files.get(source, []):
            if not path.is_relative_to(shipped.PATCHES):
                patch = read_patch(path)
                if patch.sha256 in used:
                    members[f"patches/{source}/{patch.name}"] = patch.content
    if not members:
        return
    with zipfile.ZipFile(folder / PATCHES, "w") as archive:
        for name in sorted(members):
            member = zipfile.ZipInfo(name)  # it has a fixed date, so the archive repeats byte for byte
            member.external_attr = 0o100644 << 16
            archive.writestr(member, members[name])


def read_pulls(folder: Path, wheel: WheelRecord) -> list[Patch]:
    """Return the diffs of this wheel's pull requests from the archive in `folder`."""
    if not _applied_pulls(wheel) or not (folder / PATCHES).exists():
        return []
    patches = []
    with zipfile.ZipFile(folder / PATCHES) as archive:
        for pull in _applied_pulls(wheel):
            member = _member_of_pull(wheel, pull)
            if member in archive.namelist():
                patches.append(patch_of_pull(Path(pull.patch_name), archive.read(member), pull.number))
    return patches


def read_patches(folder: Path, wheel: WheelRecord, scratch: Path) -> list[Patch]:
    """Return this wheel's patches from the archive in `folder`. They are unpacked into `scratch`."""
    if not (folder / PATCHES).exists():
        return []
    patches = []
    with zipfile.ZipFile(folder / PATCHES) as archive:
        for used in wheel.patches:
            member = f"patches/{source_name(wheel)}/{used.name}"
            if member in archive.namelist():
                file = scratch / Path(used.name).name
                write_whole(file, archive.read(member))
                patches.append(read_patch(file))
    return patches
