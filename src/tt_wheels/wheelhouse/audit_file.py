"""Audit a wheel file, by the rules of its recipe if it has a recipe."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.audit import audit
from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import Pin, Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import AuditReport
from tt_wheels.system.files import sha256_of
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheelhouse.folder import Wheelhouse


def _is_official(path: Path, recipes: Recipes) -> bool:
    """Tell whether the file is an official wheel, by a pinned hash or by the manifest beside it."""
    pins: list[Pin] = list(recipes.sources.values())
    for named in recipes.sets.values():
        pins += named.pins.values()
    hashes = {pin.sha256 for pin in pins}
    manifest = Wheelhouse(path.parent).manifest()
    if manifest:
        hashes.update(wheel.sha256 for wheel in manifest.wheels if wheel.official)
    return sha256_of(path) in hashes


def audit_file(path: Path, recipes: Recipes, exclude: Sequence[str]) -> AuditReport:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise BadInput(f"{path} does not exist, or is no file that can be read", "Check the path and its permissions.")
    with open_wheel(path) as wheel:
        recipe = recipes.by_name.get(canonicalize_name(wheel.name), Recipe())
        repair = recipe.repair.model_copy(update={"exclude": [*recipe.repair.exclude, *exclude]})
        recipe = recipe.model_copy(update={"repair": repair})
        is_official = recipe.release and _is_official(path, recipes)
        return audit(path, wheel, recipe, official=is_official)
