"""Read a source's requirements, pins and expected versions before anything is built."""

import contextlib
import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.recipe.job import Job
from tt_wheels.recipe.model import Hold
from tt_wheels.records import PatchResult, SourceFacts, SourceRecord
from tt_wheels.source.version import project_table


def _lines_without_comments(file: Path) -> list[str]:
    if not file.is_file():
        return []
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    return [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()]


def _requirements_in(file: Path) -> list[Requirement]:
    found = []
    for line in _lines_without_comments(file):
        with contextlib.suppress(InvalidRequirement):  # blank lines, and pip's options
            found.append(Requirement(line))
    return found


def _stated_version(file: Path, name: str) -> str | None:
    stated = re.search(rf"(?<![\w-]){name}==(\d+(\.\d+)*)", "\n".join(_lines_without_comments(file)))
    return stated[1] if stated else None


def _held_requirement(hold: Hold, project: Path) -> str | None:
    for asked in _requirements_in(project / hold.file):
        if canonicalize_name(asked.name) != hold.name:
            continue
        if hold.prefer and asked.specifier.contains(hold.prefer):
            return f"{hold.name}=={hold.prefer}"
        return f"{hold.name}{asked.specifier}"
    version = _stated_version(project / hold.file, hold.name)
    if version:
        return f"{hold.name}=={version}"
    return None


def _listed_in_pyproject(job: Job, lines: list[str]) -> list[str]:
    try:
        return [str(Requirement(line)) for line in lines]
    except (InvalidRequirement, TypeError) as error:
        raise BadInput(f"pyproject.toml of {job.origin}: {error}", "Fix that file.") from None


def run_requirements(job: Job, project: Path) -> list[str]:
    if job.recipe.tree:
        return job.recipe.tree.requires
    if job.recipe.requirements_file:
        return list(map(str, _requirements_in(project / job.recipe.requirements_file)))
    return _listed_in_pyproject(job, project_table(project).get("dependencies", []))


def build_requirements(job: Job, project: Path) -> list[str]:
    if job.recipe.tree:
        return []
    return _listed_in_pyproject(job, project_table(project, "build-system").get("requires", []))


def _check_project(job: Job, project: Path) -> None:
    deeper = "If the project is in a subfolder, end --source with #subdirectory=FOLDER."
    if not any((project / name).is_file() for name in ("pyproject.toml", "setup.py")):
        place = job.origin.subdirectory or "its top folder"
        raise BadInput(f"{job.origin} has no pyproject.toml or setup.py in {place}", deeper)
    name = canonicalize_name(project_table(project).get("name", job.name))
    if name != job.name:
        raise BadInput(f"{job.origin} is the project {name}, not {job.name}", f"Check the recipe's name. {deeper}")


def _holds(job: Job, project: Path, warnings: list[str]) -> list[str]:
    holds = []
    for hold in job.recipe.hold:
        line = _held_requirement(hold, project)
        if line:
            holds.append(line)
        elif not hold.replaces:
            warnings.append(f"{hold.file} does not name {hold.name}, so the stack does not pin it")
    return holds


def expected_versions(job: Job, project: Path, version: str | None, warnings: list[str]) -> dict[str, str]:
    expects = {}
    for expect in job.recipe.expects:
        if not expect.file:
            expects[expect.recipe] = version or ""
            continue
        stated = _stated_version(project / expect.file, expect.recipe)
        if stated:
            expects[expect.recipe] = stated
        else:
            warnings.append(f"{expect.file} names no {expect.recipe}==VERSION, so that match is not checked")
    return expects


def read_facts(job: Job, source: SourceRecord, patches: list[PatchResult], tree: Path) -> SourceFacts:
    project = tree / source.subdirectory
    if not job.recipe.tree:
        _check_project(job, project)
    warnings = []
    if not source.version and (job.source.version or job.recipe.tree):
        source = source.model_copy(update={"version": job.source.version or "0", "guessed": bool(job.source.version)})
        warnings.append(
            f"{job.origin} has no version tag, so it is called {source.version}, which is a guess; "
            f"state its version with --pin {job.name}=VERSION"
        )
    for patch in job.patches:
        if patch.versions and not source.version:
            warnings.append(
                f"{patch.name} is for versions {patch.versions}, and is tried regardless: the source states no version"
            )
    listed = job.recipe.requirements_file
    if listed and not (project / listed).is_file():
        warnings.append(f"{job.origin} has no {listed}, so its requirements are checked only after the build")
    holds = _holds(job, project, warnings)
    expects = expected_versions(job, project, source.version, warnings)
    requirements = run_requirements(job, project)
    return SourceFacts(
        source=source,
        patches=patches,
        requirements=requirements,
        build_requirements=build_requirements(job, project),
        holds=holds,
        expects=expects,
        warnings=warnings,
    )
