"""Read the recipes that a command line names."""

from collections.abc import Sequence
from pathlib import Path

from tt_wheels.recipe.recipes import Recipes, load
from tt_wheels.system.reporter import Reporter


def load_recipes(reporter: Reporter, own_folders: Sequence[Path], no_shipped_recipes: bool = False) -> Recipes:
    recipes = load(own_folders, with_shipped=not no_shipped_recipes)
    for warning in recipes.warnings:
        reporter.warn(warning)
    return recipes
