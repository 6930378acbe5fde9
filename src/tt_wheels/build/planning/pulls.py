"""Turn the pull requests of a plan into patches, which go before each source's own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tt_wheels.errors import BadInput, Failed
from tt_wheels.recipe import origins
from tt_wheels.recipe.job import Job, Pull
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.patches import Patch, patch_of_pull
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.source import pulls
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.globs import matches_any
from tt_wheels.system.redact import quote_password
from tt_wheels.system.reporter import Reporter


def is_made_from(recipe: Recipe, file: str) -> bool:
    used = ["*"]
    if recipe.tree:
        used = [f"{folder}/*" for folder in recipe.tree.folders]
    return matches_any(file, used) and not matches_any(file, recipe.ignores)


def typed_pulls(recipes: Recipes, typed: Sequence[str]) -> list[tuple[str, int]]:
    """Return the source or recipe, and the number, of each --pull."""
    found = []
    for text in typed:
        ((name, value),) = origins.assignments(recipes, [text], "--pull").items()
        number = value.removeprefix("#")
        if not number.isdecimal() or not int(number):
            raise BadInput(f"--pull {name} needs the number of a pull request", f"Write it as --pull {name}=67.")
        found.append((name, int(number)))
    return found


def numbers_for(job: Job, typed: Sequence[tuple[str, int]]) -> list[int]:
    numbers = [number for name, number in typed if name in (job.name, job.recipe.source)]
    return list(dict.fromkeys([*job.source.pulls, *numbers]))


def _url_of(job: Job) -> str:
    if job.origin.kind == "git":
        return job.origin.location
    url = job.source.git or job.source.upstream
    if not url:
        source = job.recipe.source or job.name
        raise BadInput(
            f"{source} has no repository to take a pull request from", f"Give source.{source} an `upstream`."
        )
    return quote_password(url)


def with_pulls(job: Job, numbers: Sequence[int], siblings: Sequence[Recipe], reporter: Reporter) -> Job:
    """Return the job with the pull requests that change its files. `siblings` are all recipes of its source."""
    cache = StepCache(cache_root(), job.name, reporter)
    taken: list[Pull] = []
    patches: list[Patch] = []
    for number in numbers:
        with cache.locked():
            fetched = pulls.fetch_pull(cache, _url_of(job), number)
            diffs = [diff for name, diff in fetched.diffs.items() if is_made_from(job.recipe, name)]
            is_in_pin = bool(diffs) and pulls.is_in_source(cache, fetched, job.origin)
        if not any(is_made_from(recipe, name) for recipe in siblings for name in fetched.diffs):
            raise Failed(
                f"pull request {number} would reach no wheel: none is made from {', '.join(fetched.diffs) or 'it'}",
                "Leave it out.",
            )
        if diffs:
            taken.append(replace(fetched.pull, is_in_pin=is_in_pin))
        if diffs and not is_in_pin:
            patches.append(patch_of_pull(Path(fetched.pull.patch_name), b"".join(diffs), number))
    return replace(job, pulls=tuple(taken), patches=(*patches, *job.patches))
