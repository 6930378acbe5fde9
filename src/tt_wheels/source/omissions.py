"""Say which parts of a source its copy lacks, for the closing report."""

import os
from collections.abc import Sequence

from tt_wheels.recipe.job import Job
from tt_wheels.source.listing import LeftOut, Listing
from tt_wheels.system.globs import matches_any

_MOST_NAMES = 20


def printable(name: str) -> str:
    """Return the file name with each byte that is not UTF-8 written as an escape."""
    return os.fsencode(name).decode(errors="backslashreplace")


def unused_globs(job: Job) -> list[str]:
    """Return the globs of the files that the recipe has no use for."""
    if job.recipe.tree:
        return [*job.recipe.ignores, *job.recipe.tree.exclude]
    return list(job.recipe.ignores)


def _would_be_missed(job: Job, name: str) -> bool:
    recipe = job.recipe
    if matches_any(name, unused_globs(job)):
        return False
    if recipe.tree and not name.endswith("/"):
        return matches_any(name, recipe.tree.include)
    if recipe.compile:  # the compile makes its outputs itself, and --prebuilt reads them in place
        return not matches_any(name.rstrip("/"), [glob.partition("/")[0] for glob in recipe.compile.outputs])
    return True


def _from_project(name: str, place: str) -> str:
    relative = os.path.relpath(f"/{name}", f"/{place}")
    return printable(relative + "/" * name.endswith("/"))


def listed(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text


def omissions(job: Job, listing: Listing, place: str = "") -> list[str]:
    """Return a warning for each omission. `place` is the project's folder in a larger checkout."""
    warnings = []
    for name in listing.empty_submodules:
        if name.startswith(place) and not matches_any(f"{name.removeprefix(place)}/", unused_globs(job)):
            warnings.append(
                f"the submodule {_from_project(name, place)} is empty, so none of its files is in the wheel; "
                "build a checkout in which `git submodule update --init --recursive` was run"
            )
    for name in listing.unfollowed_links:
        warnings.append(
            f"the target of the link {_from_project(name, place)} is not copied: "
            "it may be left out, and its changes are not seen"
        )
    for why in LeftOut:
        names = [_from_project(name, place) for name, reason in listing.left_out.items() if reason is why]
        missed = sorted(name for name in names if _would_be_missed(job, name))
        if missed:
            warnings.append(f"left out of the source: {listed(missed)} ({why.value})")
    return warnings
