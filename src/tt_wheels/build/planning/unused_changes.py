"""Warn if a checkout is given to one recipe, and has changes that only another recipe of its source would ship."""

from pathlib import Path

from tt_wheels.build.planning.plan import Plan
from tt_wheels.build.planning.pulls import is_made_from
from tt_wheels.source.omissions import printable
from tt_wheels.system import git


def _changed_files(folder: Path, version: str | None, tag: str) -> list[str]:
    """Return the uncommitted changes, and then those since the release."""
    status = git.ask(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no") or ""
    names = [row[3:] for row in status.split("\0")[:-1]]
    since = ["diff-tree", "-r", "-z", "--name-only", tag.replace("{version}", version or ""), "HEAD", "--"]
    return names + (git.ask(folder, *since) or "").split("\0")[:-1]


def unused_changes(plan: Plan) -> list[str]:
    recipes = plan.recipes
    warnings = []
    for given in plan.wheels:
        folder = Path(given.job.origin.location)
        if given.job.origin.kind != "path" or not given.job.recipe.tree or not (folder / ".git").exists():
            continue
        source = given.job.recipe.source or given.job.name
        for other in plan.wheels:
            job = other.job
            is_sibling = recipes.source_of(job.name) == source or job.source.upstream == given.job.source.upstream
            if not other.builder.is_official or not is_sibling or not job.recipe.overlay:
                continue
            shipped = tuple(f"{name}/" for name in job.recipe.overlay.folders)
            changed = _changed_files(folder, job.origin.version, job.source.tag)
            lost = [name for name in changed if name.startswith(shipped) and is_made_from(job.recipe, name)]
            if lost:
                warnings.append(
                    f"{job.name} is the official wheel, so it lacks the changes in {folder}, such as to "
                    f"{printable(lost[0])}. Pass --source {recipes.source_of(job.name)}={folder} to take them too"
                )
    return warnings
