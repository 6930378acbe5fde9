"""Read the arguments that several commands and functions of the API share."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

from tt_wheels.errors import BadInput
from tt_wheels.recipe.recipes import Recipes, load
from tt_wheels.records import LevelResult
from tt_wheels.system.cache.store import new_log_folder
from tt_wheels.system.files import user_path
from tt_wheels.system.reporter import Reporter

T = TypeVar("T")
OneOrMore: TypeAlias = T | Iterable[T]


def as_list(values: OneOrMore[T]) -> list[T]:
    if isinstance(values, str | os.PathLike):
        return [cast(T, values)]
    return list(cast(Iterable[T], values))


StrPath = str | os.PathLike[str]
Assignments = Mapping[str, StrPath] | OneOrMore[str]
"""Values by name, or texts of the form NAME=VALUE."""
Levels = Mapping[str, LevelResult]


def as_texts(assignments: Assignments) -> list[str]:
    if isinstance(assignments, Mapping):
        return [f"{name}={os.fspath(value)}" for name, value in assignments.items()]
    return as_list(assignments)


def pulls_as_texts(pulls: Mapping[str, int | Sequence[int]] | OneOrMore[str]) -> list[str]:
    if not isinstance(pulls, Mapping):
        return as_list(pulls)
    texts = []
    for name, numbers in pulls.items():
        if isinstance(numbers, int | str):
            numbers = [numbers]
        texts += [f"{name}={number}" for number in numbers]
    return texts


def by_name(levels: Sequence[LevelResult]) -> Levels:
    return {result.level: result for result in levels}


def or_silent(reporter: Reporter | None) -> Reporter:
    return reporter or Reporter(new_log_folder())


def load_recipes(reporter: Reporter, folders: OneOrMore[StrPath], *, shipped_recipes: bool = True) -> Recipes:
    typed: list[StrPath] = as_list(folders)
    paths = [user_path(folder).resolve() for folder in typed]
    for path in paths:
        if not path.is_dir():
            raise BadInput(f"{path} is not a folder of recipes", "Check the path.")
    recipes = load(paths, with_shipped=shipped_recipes)
    for warning in recipes.warnings:
        reporter.warn(warning)
    return recipes


def check_python(version: str | None) -> None:
    if version is not None and not re.fullmatch(r"3\.\d+", version):
        raise BadInput(
            f"--python {version} is not a version such as 3.10", "An interpreter's path goes in TT_WHEELS_PYTHON."
        )
