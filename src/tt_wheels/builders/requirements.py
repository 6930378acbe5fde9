"""The build requirements that are known before a backend runs."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceFacts


def needless_requirements(job: Job, facts: SourceFacts) -> set[str]:
    """Return the names in `Build-Without` of the patches that were applied."""
    names: set[str] = set()
    for patch, result in zip(job.patches, facts.patches, strict=True):
        if result.status == "applied":
            names.update(map(canonicalize_name, patch.build_without))
    return names


def listed_requirements(job: Job, facts: SourceFacts) -> list[str]:
    """Return the build requirements of pyproject.toml and of the recipe."""
    needless = needless_requirements(job, facts)
    lines = [line for line in facts.build_requirements if canonicalize_name(Requirement(line).name) not in needless]
    return lines + job.recipe.build_requires
