"""Read from a source what must be known before anything is built."""

import contextlib
import re
import tomllib
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.recipe.plan import Job
from tt_wheels.records import Fetched, PatchResult, Prepared


def _lines(file: Path) -> list[str]:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()]


def _requirements_in(file: Path) -> list[Requirement]:
    found = []
    for line in _lines(file):
        with contextlib.suppress(InvalidRequirement):  # blank lines, and pip's options
            found.append(Requirement(line))
    return found


def _requirements(job: Job, project: Path) -> list[str]:
    if job.recipe.tree:
        return job.recipe.tree.requires
    if job.recipe.requirements_file:
        return list(map(str, _requirements_in(project / job.recipe.requirements_file)))
    file = project / "pyproject.toml"
    try:
        declared = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
        return [str(Requirement(line)) for line in declared.get("project", {}).get("dependencies", [])]
    except ValueError as error:
        raise BadInput(f"pyproject.toml of {job.origin}: {error}", "Mend that file.") from None


def survey(job: Job, source: Fetched, patches: list[PatchResult], tree: Path) -> Prepared:
    project = tree / source.subdirectory
    if not job.recipe.tree and not any((project / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise BadInput(
            f"{job.origin} has no pyproject.toml or setup.py in {source.subdirectory or 'its top folder'}",
            "If the project lies deeper, end --source with #subdirectory=FOLDER.",
        )
    warnings, holds, expects = [], [], {}
    if not source.version and (job.source.version or job.recipe.tree):
        source = source.model_copy(update={"version": job.source.version or "0"})
        warnings.append(
            f"{job.origin} has no version tag, so it is called {source.version}; "
            f"if it is another version, say so with --pin {job.name}=VERSION"
        )
    for hold in job.recipe.hold:
        asked = [r for r in _requirements_in(project / hold.file) if canonicalize_name(r.name) == hold.name]
        if not asked:
            warnings.append(f"{hold.file} does not name {hold.name}, so the stack does not pin it")
        elif hold.prefer and asked[0].specifier.contains(hold.prefer):
            holds.append(f"{hold.name}=={hold.prefer}")
        else:
            holds.append(f"{hold.name}{asked[0].specifier}")
    for expect in job.recipe.expects:
        if not expect.file:
            expects[expect.recipe] = source.version or ""
        elif stated := re.search(
            rf"(?<![\w-]){expect.recipe}==(\d+(\.\d+)*)", "\n".join(_lines(project / expect.file))
        ):
            expects[expect.recipe] = stated[1]
        else:
            warnings.append(f"{expect.file} names no {expect.recipe}==VERSION, so that match is not checked")
    requirements = _requirements(job, project)
    return Prepared(
        source=source, patches=patches, requirements=requirements, holds=holds, expects=expects, warnings=warnings
    )
