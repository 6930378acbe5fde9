"""Check that the changes of a source's patches are in its wheel."""

import posixpath
from collections.abc import Sequence

from tt_wheels.errors import Failed
from tt_wheels.recipe.patches import Patch
from tt_wheels.records import PatchResult
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.archive import Wheel

COMPILED = ("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.rs", "*.cmake", "*CMakeLists.txt")
_STEER_THE_BUILD = ("*setup.py", "*setup.cfg", "*pyproject.toml", "*MANIFEST.in", "*requirements*.txt", "*.sh")


def check_reached(
    wheel: Wheel, patches: Sequence[Patch], results: Sequence[PatchResult], *, was_built: bool
) -> list[str]:
    """Raise if a patch's changes are not in the wheel, and return a warning for each patch that is only partly in.

    Build files and compiled sources need not be in the wheel.
    """
    # A backend may move a file, as out of src/, so a file is known by its last name and its content.
    shipped = {(posixpath.basename(name), member.sha256) for name, member in wheel.members.items()}
    final_hashes = {}
    for result in results:
        for name, (_, after) in result.changes.items():
            final_hashes[name] = after

    warnings = []
    for patch, result in zip(patches, results, strict=True):
        unpatched = []
        absent = []
        for name, (before, _) in result.changes.items():
            last_name = posixpath.basename(name)
            is_deleted = final_hashes[name] is None
            if is_deleted or (last_name, final_hashes[name]) in shipped:
                continue
            is_for_the_build = was_built and matches_any(name, COMPILED + _STEER_THE_BUILD)
            if (last_name, before) in shipped:
                unpatched.append(name)
            elif not is_for_the_build and not patch.only_affects_build:
                absent.append(name)
        if unpatched:
            raise _not_reached(patch, wheel, f"it has {', '.join(unpatched)} unpatched")
        if absent and len(absent) == len(result.changes):
            raise _not_reached(patch, wheel, f"it has no {', '.join(absent)}")
        if absent and not patch.pull:  # most come with tests, which the user cannot take out
            warnings.append(f"{patch.name} also changes {', '.join(absent)}, which the wheel does not hold")
    return warnings


def _not_reached(patch: Patch, wheel: Wheel, cause: str) -> Failed:
    return Failed(
        f"{patch} did not reach {wheel.filename}: {cause}",
        "Ship that file. If the patch only changes how the wheel is built, add `Affects: build` to its header.",
    )
