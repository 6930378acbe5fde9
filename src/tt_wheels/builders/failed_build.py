"""`tt-wheels shell`: read the folder and the environment of a failed build."""

from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.builders.workspace import FAILED_BUILD
from tt_wheels.errors import BadInput
from tt_wheels.records import Record
from tt_wheels.system.cache.store import RECIPES, cache_root


class FailedBuild(Record):
    cwd: Path
    env: dict[str, str]
    withheld: list[str] = []
    """The variables that hold secrets, whose values were not saved."""


def failed_build(recipe: str) -> FailedBuild:
    found = {}
    for file in cache_root().glob(f"{RECIPES}/*/{FAILED_BUILD}"):
        try:
            build = FailedBuild.model_validate_json(file.read_bytes())
        except ValueError:  # a full disk cut it short
            continue
        if build.cwd.is_dir():
            found[file.parents[1].name] = build
    name = canonicalize_name(recipe)
    if name in found:
        return found[name]
    next_step = "A build is kept only if its backend or its compile failed on this host."
    if found:
        next_step = f"These recipes have a failed build: {', '.join(sorted(found))}."
    raise BadInput(f"{recipe} has no failed build in {cache_root()}", next_step)
