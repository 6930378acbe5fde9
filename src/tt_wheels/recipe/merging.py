"""Merge recipe files, of which later ones win, and remember the file that each key came from."""

import os
import tomllib
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from tt_wheels.errors import BadInput
from tt_wheels.recipe import shipped
from tt_wheels.recipe.model import Pin, RecipeFile
from tt_wheels.system.files import user_path

RawTable = dict[str, Any]
_SECTIONS = ("source", "recipe", "set", "model")
_GO_TOGETHER = (set(Pin.model_fields), {"git", "path"})


def _read(file: Path) -> RawTable:
    try:
        data = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file} is not valid TOML: {error}", "Fix that line, and save the file as UTF-8.") from None
    if isinstance(data.get("format"), int) and data["format"] > 1:
        raise BadInput(f"{file} has format {data['format']!r}, and this tt-wheels reads 1", "Upgrade tt-wheels.")
    return data


def _merged(base: RawTable, top: RawTable) -> RawTable:
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged


def _with_absolute_paths(source: RawTable, file: Path) -> RawTable:
    source = dict(source)
    for key in ("path", "git"):
        place = source.get(key)
        if not isinstance(place, str) or (key == "git" and ":" in place):
            continue
        try:
            source[key] = os.path.realpath(file.parent / user_path(place))
        except BadInput as error:
            raise BadInput(f"{file}: {error}", error.next_step) from None
    return source


def _inherited(base: RawTable, top: RawTable) -> RawTable:
    """Return the keys of `base` that stay. A new pin or location inherits no part of the old one."""
    kept = dict(base)
    for group in _GO_TOGETHER:
        if group & top.keys():
            for key in group:
                kept.pop(key, None)
    return kept


def _keys_of(table: RawTable) -> list[str]:
    """Return the keys that have a value, nested ones as `table.key`. An empty value only clears an inherited one."""
    keys = []
    for key, value in table.items():
        if value:
            keys.append(key)
        if isinstance(value, dict):
            keys += [f"{key}.{inner}" for inner in _keys_of(value)]
    return keys


class MergedFiles:
    def __init__(self) -> None:
        self.settings: RawTable = {}
        self.tables: dict[str, dict[str, RawTable]] = {section: {} for section in _SECTIONS}
        self.files: dict[tuple[str, str], Path] = {}
        self.own_keys: dict[tuple[str, str], dict[str, Path]] = {}
        self.forks: set[str] = set()

    def add(self, file: Path) -> None:
        try:
            self._add_tables(file, _read(file))
        except RecursionError:
            raise BadInput(f"{file} is nested too deeply", "No recipe key has more than a few levels.") from None

    def _add_tables(self, file: Path, data: RawTable) -> None:
        sections = {}
        for section in _SECTIONS:
            if isinstance(data.get(section), dict):
                sections[section] = data.pop(section)
        self._validated(data, file)
        self.settings.update(data)
        for section, tables in sections.items():
            for name, table in tables.items():
                self._add_table(file, section, canonicalize_name(name), table)

    def _add_table(self, file: Path, section: str, name: str, table: object) -> None:
        if not isinstance(table, dict):
            raise BadInput(f"{file}: [{section}] needs a name", f"Write the table as [{section}.NAME].")
        other = self.files.get((section, name))
        if other and other.parent == file.parent:
            raise BadInput(f"{file}: [{section}.{name}] is also in {other.name}", "Keep one of the two.")
        base = self.tables[section].get(name, {})
        if section == "model" and str(table.get("weights")).startswith((".", "~")):
            table = {**table, "weights": os.path.realpath(file.parent / user_path(table["weights"]))}
        if section == "set":
            table = {key: value for key, value in table.items() if key != "fallback"}  # stored recipes may have it
        if section == "source":
            table = _with_absolute_paths(table, file)
            if base and "git" in table and table["git"] != base.get("git"):
                self.forks.add(name)
                if "version" in base:  # a fork need not have the release's commit, but it has the tag
                    base = {key: value for key, value in base.items() if key != "commit"}
            base = _inherited(base, table)
        self.tables[section][name] = _merged(base, table)
        self.files[section, name] = file
        if file.parent != shipped.RECIPES:
            written = self.own_keys.setdefault((section, name), {})
            for key in table:
                written.pop(key, None)
            written.update(dict.fromkeys(_keys_of(table), file))

    def settle_own_sources(self, shipped_sources: dict[str, str]) -> dict[str, str]:
        """Treat a source that the user gave to a shipped recipe as a fork. Return each, with the source it replaces.

        A source that has a recipe's own name is given to that recipe, as with `--source RECIPE=...`.
        """
        sources = self.tables["source"]
        replaced: dict[str, str] = {}
        for name, shipped_source in shipped_sources.items():
            recipe = self.tables["recipe"][name]
            if name in sources and recipe.get("source") == shipped_source:
                recipe["source"] = name
            own_source = canonicalize_name(str(recipe.get("source", name)))
            if own_source == shipped_source or own_source not in sources:
                continue
            replaced[own_source] = shipped_source
            if "upstream" in sources[shipped_source]:
                sources[own_source].setdefault("upstream", sources[shipped_source]["upstream"])
        return replaced

    def parse(self) -> RecipeFile:
        return self._validated({**self.settings, **self.tables}, shipped.RECIPES)

    def _validated(self, data: RawTable, fallback: Path) -> RecipeFile:
        try:
            return RecipeFile.model_validate(data)
        except ValidationError as invalid:
            lines = []
            for error in invalid.errors():
                place = list(map(str, error["loc"]))
                file = fallback
                if len(place) > 1:
                    file = self.files.get((place[0], place[1]), fallback)
                parts = [str(file), ".".join(place), error["msg"].removeprefix("Value error, ")]
                lines.append(": ".join(filter(None, parts)))
            raise BadInput("\n".join(lines), "docs/recipe-reference.md lists every key.") from None
