"""The options of a smoke test: as the API takes them, and as the checks read them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from packaging.utils import canonicalize_name

from tt_wheels.arguments import Assignments, OneOrMore, StrPath, as_list, as_texts
from tt_wheels.errors import BadInput
from tt_wheels.levels import LADDER, Level
from tt_wheels.recipe.identity import folder_identities
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Record
from tt_wheels.system.files import user_path
from tt_wheels.system.redact import is_secret_name, note_secret

DEFAULT_TIMEOUT = 300.0
_LONGEST_PUBLIC_VALUE = 7


class LevelKeywords(TypedDict, total=False):
    up_to: Level
    require: OneOrMore[Level]
    mesh: str | None
    model: str | None
    serve_args: OneOrMore[str]
    serve_env: Assignments
    simulate: bool
    simulator: StrPath | None


class SmokeKeywords(LevelKeywords, total=False):
    only: OneOrMore[Level]
    serve: bool
    bench: bool
    shapes: StrPath | None
    url: str | None
    timeout: float


class SmokeOptions(Record):
    """`api.build` and `api.smoke` say what each option means."""

    up_to: Level = LADDER[-1]
    only: tuple[Level, ...] = ()
    mesh: str | None = None
    model: str | None = None
    serve_args: list[str] = []
    serve_env: dict[str, str] = {}
    simulate: bool = False
    simulator: Path | None = None
    serve: bool = False
    bench: bool = False
    shapes: Path | None = None
    url: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    adapter: str | None = None
    """The class that the model's table names."""
    private_variables: list[str] = []
    """The names in `serve_env` whose values must not be published."""
    folder_identities: list[list[str]] = []
    """For each of the user's folders of checks, in order. They are taken where the user is, also for --ssh."""

    def asks_for(self, level: Level) -> bool:
        return level in (self.only or LADDER) and LADDER.index(level) <= LADDER.index(self.up_to)


def _check_levels(required: list[Level], only: list[Level], up_to: Level) -> None:
    for level in [*required, *only, up_to]:
        if level not in LADDER:
            raise BadInput(f"there is no level `{level}`", f"Choose from {', '.join(LADDER)}.")
    for level in [*required, *only]:
        if LADDER.index(level) > LADDER.index(up_to):
            option = "--only" if level in only else "--require"
            raise BadInput(f"{option} {level} is above --up-to {up_to}", "Raise --up-to.")
        if only and level not in ("install", *only):
            raise BadInput(f"--require {level} is left out by --only", f"Add --only {level}.")


def _variables(assignments: Assignments) -> dict[str, str]:
    variables = {}
    for text in as_texts(assignments):
        name, has_value, value = text.partition("=")
        if not has_value or not name.isidentifier():
            raise BadInput(f"--serve-env {name} is not NAME=VALUE", "Write --serve-env NAME=VALUE.")
        variables[name] = value
    return variables


def existing_file(path: StrPath | None) -> Path | None:
    if path is None:
        return None
    if not user_path(path).is_file():
        raise BadInput(f"{path} is not a file", "Check the path.")
    return user_path(path).absolute()


def read_options(recipes: Recipes, keywords: Mapping[str, Any], allowed: type = LevelKeywords) -> SmokeOptions:
    """Check the API's keywords, and make them one record. They win over those of a `[model.NAME]` table."""
    for name in keywords.keys() - allowed.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    fields = dict(keywords)
    required: list[Level] = as_list(fields.pop("require", ()))
    only: list[Level] = as_list(fields.get("only", ()))
    _check_levels(required, only, fields.get("up_to", LADDER[-1]))
    arguments: list[str] = as_list(fields.get("serve_args", ()))
    variables = _variables(fields.get("serve_env", ()))
    # A recipe file is meant to be shared, while a long value on the command line may be a secret under any name.
    private = [name for name, value in variables.items() if len(value) > _LONGEST_PUBLIC_VALUE]
    table = recipes.models.get(canonicalize_name(fields.get("model") or ""))
    if table:
        fields.update(model=table.weights, mesh=fields.get("mesh") or table.mesh, adapter=table.adapter)
        arguments = [*table.serve_args, *arguments]
        variables = {**table.env, **variables}
    for name, value in variables.items():
        if is_secret_name(name):
            note_secret(value)
            private.append(name)
    fields.update(serve_args=arguments, serve_env=variables, private_variables=private)
    fields["only"] = (
        ["install", *only] if only else []
    )  # a set that does not install fails there, and at no other level
    fields["simulator"] = existing_file(fields.get("simulator"))
    fields["shapes"] = existing_file(fields.get("shapes"))
    fields["folder_identities"] = folder_identities(recipes.check_folders)
    if fields["simulator"] or "simulator" in [*required, *only]:
        fields["simulate"] = True
    if fields.get("bench") or fields.get("model") or arguments or "serve" in [*required, *only]:
        fields["serve"] = True
    return SmokeOptions.model_validate(fields)
