"""Load the shipped recipes and patches, with the user's own on top."""

import tomllib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from tt_wheels import shipped
from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import NamedSet, Pin, Recipe, RecipeFile, Source, nearest
from tt_wheels.recipe.patches import Patch, read_patch

_SECTIONS = ("source", "recipe", "set")
_REFERENCE = "docs/recipe-reference.md lists every key."


def known_name(typed: str, choices: Collection[str], kind: str) -> str:
    name = canonicalize_name(typed)
    if name not in choices:
        raise BadInput(
            f"there is no {kind} `{typed}`; the nearest is `{nearest(name, choices)}`",
            f"Choose from {', '.join(sorted(choices))}.",
        )
    return name


@dataclass(frozen=True)
class Recipes:
    sources: dict[str, Source]
    recipes: dict[str, Recipe]
    sets: dict[str, NamedSet]
    patch_files: dict[str, list[Path]]
    files: dict[tuple[str, str], Path]
    """The last file that spoke of each table."""

    def source_of(self, recipe: str) -> str:
        return self.recipes[recipe].source or recipe

    def named_set(self, typed: str) -> NamedSet:
        return self.sets[known_name(typed, self.sets, "set")]

    def patches(self, source: str) -> list[Patch]:
        return [read_patch(path) for path in self.patch_files.get(source, [])]


def _read(file: Path) -> dict[str, Any]:
    try:
        data = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file} is not valid TOML: {error}", "Mend that line, and save the file as UTF-8.") from None
    if isinstance(data.get("format"), int) and data["format"] > 1:
        raise BadInput(f"{file} has format {data['format']!r}, and this tt-wheels reads 1", "Upgrade tt-wheels.")
    return data


def _merged(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return {**base, **{key: _merged(base.get(key), value) for key, value in top.items()}}


def _validated(data: dict[str, Any], file_of: dict[tuple[str, str], Path], fallback: Path) -> RecipeFile:
    try:
        return RecipeFile.model_validate(data)
    except ValidationError as invalid:
        lines = []
        for error in invalid.errors():
            place = [str(part) for part in error["loc"]]
            file = file_of.get((place[0], place[1]), fallback) if len(place) > 1 else fallback
            message = error["msg"].removeprefix("Value error, ")
            lines.append(": ".join(filter(None, [str(file), ".".join(place), message])))
        raise BadInput("\n".join(lines), _REFERENCE) from None


def _overlay(data: dict[str, Any], files: dict[tuple[str, str], Path], file: Path) -> None:
    found = _read(file)
    tables = {key: found.pop(key) for key in _SECTIONS if isinstance(found.get(key), dict)}
    _validated(found, {}, file)
    for section, named in tables.items():
        for typed, table in named.items():
            name = canonicalize_name(typed)
            if not isinstance(table, dict):
                raise BadInput(f"{file}: [{section}] needs a name", f"Write the table as [{section}.NAME].")
            if (other := files.get((section, name))) and other.parent == file.parent:
                raise BadInput(f"{file}: [{section}.{name}] is also in {other.name}", "Keep one of the two.")
            base = data[section].get(name, {})
            if section == "source":
                for key in ("path", "git"):
                    if isinstance(table.get(key), str) and (key == "path" or ":" not in table[key]):
                        table[key] = str((file.parent / Path(table[key]).expanduser()).resolve())
                # A new pin or place must not inherit parts of the old one.
                for group in (set(Pin.model_fields), {"git", "path"}):
                    base = {key: value for key, value in base.items() if not (key in group and group & set(table))}
            data[section][name] = _merged(base, table)
            files[section, name] = file


def _patch_files(roots: Iterable[Path], sources: Collection[str]) -> dict[str, list[Path]]:
    found: dict[str, dict[str, Path]] = {}
    for path in (path for root in roots for path in sorted([*root.glob("*"), *root.glob("*/*")])):
        if path.is_dir() or path.name.startswith(".") or path.name.endswith(("~", ".md")):
            continue
        source = canonicalize_name(path.parent.name)
        if source not in sources:
            raise BadInput(
                f"{path} is in no source's folder; the nearest is patches/{nearest(source, sources)}/",
                f"The sources are {', '.join(sorted(sources))}.",
            )
        found.setdefault(source, {})[path.name] = path
    return {source: [paths[name] for name in sorted(paths)] for source, paths in found.items()}


def load(own_folders: Sequence[Path] = ()) -> Recipes:
    data: dict[str, Any] = {section: {} for section in _SECTIONS}
    files: dict[tuple[str, str], Path] = {}
    for folder in [shipped.RECIPES, *own_folders]:
        found = [file for file in sorted(folder.glob("[!.]*.toml")) if file.name != "pyproject.toml"]
        if strays := [*folder.glob("*.patch"), *folder.glob("*.diff")]:
            raise BadInput(f"{strays[0]} is in no source's folder", f"Move it to {folder}/patches/SOURCE/.")
        if not found and not (folder / "patches").is_dir() and any(folder.iterdir()):
            raise BadInput(f"{folder} holds no .toml file and no patches folder", "Check --recipes.")
        for file in found:
            _overlay(data, files, file)
    parsed = _validated(data, files, shipped.RECIPES)
    patch_roots = [shipped.PATCHES, *(folder / "patches" for folder in own_folders)]
    book = Recipes(parsed.source, parsed.recipe, parsed.set, _patch_files(patch_roots, parsed.source), files)
    for name, recipe in book.recipes.items():
        if not recipe.stack and (source := book.source_of(name)) not in book.sources:
            raise BadInput(
                f"{files['recipe', name]}: recipe.{name} has no [source.{source}]",
                f"Add one, or name another with `source`; the nearest is `{nearest(source, book.sources)}`.",
            )
    return book
