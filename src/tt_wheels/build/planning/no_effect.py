"""Warn of recipe keys and options that have no effect."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from tt_wheels.build.steps.edit_metadata import unmatched_edits
from tt_wheels.builders.base import Builder
from tt_wheels.recipe import origins
from tt_wheels.recipe.job import Job
from tt_wheels.recipe.model import Recipe, in_range, nearest
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import WheelRecord
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata

_OF_A_STACK = {"stack", "enabled", "summary", "local-version", "requires", "constraints", "edit", "audit"}
_OF_A_BACKEND = {"build-requires", "config-settings"}
_OF_A_BUILD = {*_OF_A_BACKEND, "env", "pass-env", "compile", "requirements-file", "repair.lib-dirs", "repair.add-libs"}
_CHANGE_THE_BINARIES = {
    *(_OF_A_BUILD - {"compile", "requirements-file"}),
    *(f"compile.{key}" for key in ("command", "optional-flags", "env", "package-env")),
}
_OF_A_SOURCE = {"hold", "subdirectory"}


def _no_effect(recipes: Recipes, section: str, name: str, keys: Collection[str], reason: str) -> Iterator[str]:
    """Yield a warning for each of `keys` that the user wrote. The shipped recipes serve several routes at once."""
    for key, file in recipes.own_keys.get((section, name), {}).items():
        if key in keys:
            yield f"{file}: `{key}` of {section}.{name} has no effect, as {reason}"


def own_build_key(recipes: Recipes, name: str) -> str:
    """Name a key that the user wrote for the build, and that official binaries would not follow."""
    for key, file in recipes.own_keys.get(("recipe", name), {}).items():
        if key in _CHANGE_THE_BINARIES:
            return f"{file} sets `{key}`"
    return ""


def in_route(recipes: Recipes, job: Job, builder: Builder[Any]) -> Iterator[str]:
    recipe = job.recipe
    if builder.is_official:
        reason = "the official wheel is taken; --from-source builds it"
        yield from _no_effect(recipes, "recipe", job.name, _OF_A_BUILD | _OF_A_SOURCE | {"tree"}, reason)
        for expect in recipe.expects:
            if expect.file:
                yield f"{job.name}: `expects` cannot read {expect.file}, as {reason}"
        is_changed = job.slim or recipe.edit or recipe.requires or recipe.repair.drop_duplicates
        if not is_changed:
            yield from _no_effect(recipes, "recipe", job.name, ["local-version"], reason)
    elif recipe.tree:
        yield from _no_effect(recipes, "recipe", job.name, _OF_A_BUILD, "`tree` packs the files with no build")
    elif not builder.installs_build_requirements:
        reason = f"the {builder.label} route does not call the build backend itself"
        yield from _no_effect(recipes, "recipe", job.name, _OF_A_BACKEND, reason)
    if not recipe.tree:
        yield from _no_effect(recipes, "recipe", job.name, ["summary"], "the project states its own")


def _in_edits(name: str, recipe: Recipe) -> Iterator[str]:
    for edit in recipe.edit:
        wanted = Requirement(edit.require)
        if wanted.extras or wanted.marker:
            yield f"{name}: the edit to {edit.require} changes bounds alone; extras and markers go in `requires`"
        if recipe.stack and edit.versions:
            yield f"{name}: `versions` in the edit to {edit.require} has no effect, as a stack has no source"


def _in_recipe(recipes: Recipes, name: str, *, has_stack: bool) -> Iterator[str]:
    recipe = recipes.by_name[name]
    yield from _in_edits(name, recipe)
    if recipe.stack:
        written = recipes.own_keys.get(("recipe", name), {})
        foreign = [key for key in written if "." not in key and key not in {*_OF_A_STACK, "imports", "imports-need"}]
        reason = "a stack has no source; `requires` and `constraints` add bounds to it"
        yield from _no_effect(recipes, "recipe", name, foreign, reason)
    elif not has_stack:
        yield from _no_effect(recipes, "recipe", name, ["hold"], "the set has no stack wheel to hold them")

    named = {"expects": [expect.recipe for expect in recipe.expects], "imports-need": recipe.imports_need}
    for key, others in named.items():
        for other in others:
            if other not in recipes.by_name:
                guess = nearest(other, recipes.by_name)
                yield f"{name}: `{key}` names {other}, which is no recipe; the nearest is `{guess}`"


def _in_source(recipes: Recipes, name: str) -> Iterator[str]:
    source = recipes.sources[name]
    made = recipes.made_from(name)
    if not made:
        yield f"no recipe is made from source.{name}; add [recipe.{name}], or name it with `source` in one"
    if not source.git:
        yield from _no_effect(recipes, "source", name, ["commit"], "the source has no `git`")
    has_release = any(recipes.by_name[each].release for each in made)
    if source.path or (source.git and not has_release):
        yield from _no_effect(recipes, "source", name, ["sha256"], "it is only checked for a file of the index")


def in_recipes(recipes: Recipes, members: Sequence[str]) -> Iterator[str]:
    has_stack = any(recipes.by_name[name].stack for name in members)
    for name in members:
        yield from _in_recipe(recipes, name, has_stack=has_stack)
    for name in recipes.sources:
        yield from _in_source(recipes, name)
    for set_name, named in recipes.sets.items():
        for name in named.pins:
            if name not in recipes.sources:
                guess = nearest(name, recipes.sources)
                yield f"set.{set_name} pins {name}, which is no source; the nearest is `{guess}`"


def _winning_name(values: Mapping[str, str], job: Job) -> str:
    """Return the name whose --pin or --source applies to the job. A recipe's own name wins over its source's."""
    if job.name in values:
        return job.name
    return job.recipe.source or job.name


def in_assignments(recipes: Recipes, typed: Sequence[str], option: str, jobs: Sequence[Job]) -> Iterator[str]:
    """Yield a warning for each --pin or --source that is repeated, or that moves no wheel of the run."""
    values = origins.assignments(recipes, typed, option)
    winners = {_winning_name(values, job) for job in jobs}
    for text in typed:
        for name, value in origins.assignments(recipes, [text], option).items():
            if value != values[name]:
                yield f"{option} {name} is given more than once, and only the last counts"
            elif name not in winners:
                yield f"{option} {name} has no effect, as no wheel of this run is made from it"


def report_edits(wheels: Sequence[WheelRecord], folder: Path, reporter: Reporter) -> None:
    """Report the edits that changed nothing. Only a finished wheel lists all its requirements."""
    for wheel in wheels:
        for edit in Recipe.model_validate(wheel.recipe).edit:
            if not wheel.is_stack and not in_range(wheel.version, edit.versions):
                reporter.note(f"{wheel.name}: the edit to {edit.require} is left out, as it is for {edit.versions}")
        for result in wheel.edits:
            if result.status == "needless":
                reporter.note(f"{wheel.name}: the edit to {result.after} is needless here: it changes nothing")
        if wheel.edits:
            lines = requirements(read_metadata(folder / wheel.file))
            for warning in unmatched_edits(wheel.edits, lines):
                reporter.warn(f"{wheel.name}: {warning}")
