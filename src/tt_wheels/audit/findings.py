"""Make faults and warnings, and turn the faults that are excused into warnings."""

import posixpath
from collections.abc import Collection

from tt_wheels.recipe.model import Recipe
from tt_wheels.records import Finding
from tt_wheels.system.globs import matches_any


def fault(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message)


def warning(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message, severity="warning")


def excused(finding: Finding) -> Finding:
    return finding.model_copy(update={"severity": "warning", "known": True})


def apply_excuses(finding: Finding, recipe: Recipe, checkout: Collection[str] | None) -> Finding:
    """Return the finding as a warning if the recipe lists it as known, or if the checkout lacks the file too."""
    known = recipe.audit.known
    if finding.code in known or matches_any(f"{finding.code}:{finding.subject}", known):
        return excused(finding)
    if finding.code == "required" and _checkout_lacks(finding.subject, recipe, checkout):
        return warning(finding.code, finding.subject, finding.message)
    return finding


def _checkout_lacks(glob: str, recipe: Recipe, checkout: Collection[str] | None) -> bool:
    if checkout is None:
        return False
    if ".so" in glob:  # a binary is made by the build, so no checkout excuses its absence
        return False
    if not recipe.tree:  # a backend may move the file
        glob = f"*{posixpath.basename(glob)}"
    return not any(matches_any(file, [glob]) for file in checkout)
