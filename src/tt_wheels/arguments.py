"""Read the arguments that several commands and functions of the API share."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.levels import LADDER, Level
from tt_wheels.recipe.identity import folder_identities
from tt_wheels.recipe.recipes import Recipes, load
from tt_wheels.records import LevelResult
from tt_wheels.smoke.request import DEFAULT_TIMEOUT, SmokeOptions
from tt_wheels.system.cache.store import new_log_folder
from tt_wheels.system.files import user_path
from tt_wheels.system.redact import is_secret_name, note_secret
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
_LONGEST_PUBLIC_VALUE = 7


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


def _check_levels(required: Sequence[Level], up_to: Level) -> None:
    for level in [*required, up_to]:
        if level not in LADDER:
            raise BadInput(f"there is no level `{level}`", f"Choose from {', '.join(LADDER)}.")
    for level in required:
        if LADDER.index(level) > LADDER.index(up_to):
            raise BadInput(f"--require {level} is above --up-to {up_to}", "Raise --up-to.")


def _variables(assignments: Assignments) -> dict[str, str]:
    variables = {}
    for text in as_texts(assignments):
        name, has_value, value = text.partition("=")
        if not has_value or not name.isidentifier():
            raise BadInput(f"--serve-env {name} is not NAME=VALUE", "Write --serve-env NAME=VALUE.")
        variables[name] = value
    return variables


def _file(path: StrPath | None) -> str | None:
    if path is None:
        return None
    if not user_path(path).is_file():
        raise BadInput(f"{os.fspath(path)} is not a file", "Check the path.")
    return str(user_path(path).absolute())


def smoke_options(
    recipes: Recipes,
    *,
    up_to: Level,
    require: OneOrMore[Level],
    mesh: str | None,
    model: str | None,
    serve_args: OneOrMore[str],
    serve_env: Assignments,
    simulate: bool,
    simulator: StrPath | None,
    serve: bool = False,
    bench: bool = False,
    shapes: StrPath | None = None,
    url: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> SmokeOptions:
    """Gather the options of a smoke test. Those that are given win over those of a `[model.NAME]` table."""
    required: list[Level] = as_list(require)
    _check_levels(required, up_to)
    arguments: list[str] = as_list(serve_args)
    variables = _variables(serve_env)
    # A recipe file is meant to be shared, while a long value on the command line may be a secret under any name.
    private = [name for name, value in variables.items() if len(value) > _LONGEST_PUBLIC_VALUE]
    adapter = None
    table = recipes.models.get(canonicalize_name(model or ""))
    if table:
        model = table.weights
        mesh = mesh or table.mesh
        arguments = [*table.serve_args, *arguments]
        variables = {**table.env, **variables}
        adapter = table.adapter
    for name, value in variables.items():
        if is_secret_name(name):
            note_secret(value)
            private.append(name)
    settings = {
        "mesh": mesh,
        "serve": serve or bench or bool(model or arguments) or "serve" in required,
        "model": model,
        "serve_arguments": arguments,
        "serve_env": variables,
        "private_variables": private,
        "adapter": adapter,
        "simulate": simulate or bool(simulator) or "simulator" in required,
        "simulator": _file(simulator),
        "bench": bench,
        "shapes": _file(shapes),
    }
    identities = folder_identities(recipes.check_folders)
    return SmokeOptions.model_validate(
        {"up_to": up_to, "timeout": timeout, "url": url, "settings": settings, "folder_identities": identities}
    )
