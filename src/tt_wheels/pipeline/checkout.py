"""`tt-wheels patch`: apply a source's patches to the user's own checkout."""

from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.host.git import nearest_version
from tt_wheels.host.reporter import Reporter
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.records import PatchResult
from tt_wheels.stages import patch


def _source_of(recipes: Recipes, checkout: Path) -> str:
    """Of the sources in git, the one whose patched files are there."""
    wanted = []
    found = []
    for name, source in recipes.sources.items():
        if not source.git:
            continue
        files: list[str] = []
        for each in recipes.read_patches(name):
            files += each.files
        wanted += files
        if any((checkout / file).exists() for file in files):
            found.append(name)
    next_step = "Name the top folder of the checkout, and its source with --for."
    if not found:
        raise Failed(f"{checkout} has none of the files to patch: {', '.join(wanted)}", next_step)
    if len(found) > 1:
        raise Failed(f"{checkout} could be {' or '.join(found)}", next_step)
    return found[0]


def patch_checkout(
    recipes: Recipes, checkout: Path, source: str | None, reporter: Reporter, *, write: bool
) -> tuple[list[PatchResult], str]:
    """What became of each patch, and the diff."""
    name = known_name(source or _source_of(recipes, checkout), recipes.sources, "source")
    version, _ = nearest_version(checkout, recipes.sources[name].tag)
    patches = recipes.read_patches(name)
    for each in patches:
        for warning in each.warnings:
            reporter.warn(warning)
        if each.versions and not version:
            reporter.warn(f"{each.name} is for versions {each.versions}, and is tried regardless: no tag tells one")
    return patch.patch_checkout(patches, checkout, version, write=write)
