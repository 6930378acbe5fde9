"""The shipped recipes and patches, with the user's own on top."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.recipe import folders, shipped
from tt_wheels.recipe.merging import MergedFiles
from tt_wheels.recipe.model import HardwareName, KnownBad, NamedSet, Pin, Recipe, ServedModel, Source, nearest
from tt_wheels.recipe.patches import Patch, read_patch


def known_name(typed: str, choices: Collection[str], kind: str) -> str:
    name = canonicalize_name(typed)
    if not choices:
        raise BadInput(f"there is no {kind} `{typed}`", f"These recipe files have no {kind} at all.")
    if name not in choices:
        raise BadInput(
            f"there is no {kind} `{typed}`; the nearest is `{nearest(name, choices)}`",
            f"Choose from {', '.join(sorted(choices))}.",
        )
    return name


@dataclass(frozen=True)
class Recipes:
    sources: dict[str, Source]
    by_name: dict[str, Recipe]
    sets: dict[str, NamedSet]
    models: dict[str, ServedModel]
    shipped_pins: dict[str, Pin]
    """The pin of each shipped source, whatever the user's files say."""
    python: str
    hashes_are_for: str
    """The Python of the official wheels whose hashes are pinned."""
    hardware: HardwareName | None
    patch_files: dict[str, list[Path]]
    check_folders: list[Path]
    files: dict[tuple[str, str], Path]
    """The last file that had each table."""
    own_keys: dict[tuple[str, str], dict[str, Path]]
    """For each table, the keys that the user wrote, and in which file."""
    forks: frozenset[str]
    """The sources whose `git` a later folder has replaced."""
    optional: frozenset[str]
    """The recipes that are shipped with `enabled = false`, and still have it. A set is complete without them."""
    warnings: list[str]

    def source_of(self, recipe: str) -> str:
        return self.by_name[recipe].source or recipe

    def made_from(self, source: str) -> list[str]:
        names = []
        for name, recipe in self.by_name.items():
            if not recipe.stack and self.source_of(name) == source:
                names.append(name)
        return names

    def movable_names(self) -> list[str]:
        """Return the names that --pin and --source accept."""
        names = set(self.sources)
        for source in self.sources:
            names.update(self.made_from(source))
        return sorted(names)

    def index_project(self, source: str) -> str | None:
        """Return the project on the index whose releases are this source's versions."""
        for name in self.made_from(source):
            if self.by_name[name].release:
                return name
        place = self.sources[source]
        if place.git or place.path or place.named_by:
            return None
        return source

    def has_own_pin(self, source: str) -> bool:
        """Tell whether the user's files say which state of the source to take."""
        return bool(self.own_keys.get(("source", source), {}).keys() & Pin.model_fields.keys())

    def known_bad(self, source: str, commit: str | None) -> list[KnownBad]:
        if source not in self.sources or not commit:
            return []
        return [bad for bad in self.sources[source].known_bad if commit.startswith(bad.commit)]

    def named_set(self, typed: str) -> NamedSet:
        return self.sets[known_name(typed, self.sets, "set")]

    def read_patches(self, source: str) -> list[Patch]:
        return [read_patch(path) for path in self.patch_files.get(source, [])]


def _check_sources(recipes: Recipes) -> None:
    for name, recipe in recipes.by_name.items():
        source = recipes.source_of(name)
        if recipe.stack:
            continue
        if source in recipes.sources:
            if recipes.sources[source].named_by and not recipe.archive:
                file = recipes.files["recipe", name]
                raise BadInput(
                    f"{file}: source.{source} has `named-by`, for an archive", f"Add [recipe.{name}.archive]."
                )
            continue
        next_step = "Add one."
        if recipes.sources:
            next_step = f"Add one, or name another with `source`; the nearest is `{nearest(source, recipes.sources)}`."
        raise BadInput(f"{recipes.files['recipe', name]}: recipe.{name} has no [source.{source}]", next_step)


def _with_shipped_patches(own: list[Path], of_replaced_source: list[Path]) -> list[Path]:
    by_name = {path.name: path for path in of_replaced_source if path.is_relative_to(shipped.PATCHES)}
    by_name.update((path.name, path) for path in own)
    return [by_name[name] for name in sorted(by_name)]


def load(own_folders: Sequence[Path] = (), *, with_shipped: bool = True) -> Recipes:
    merged = MergedFiles()
    merged.add(shipped.RECIPES / "target.toml")
    default_python = merged.settings["python"]
    patch_roots = []
    if with_shipped:
        for file in folders.recipe_files(shipped.RECIPES):
            merged.add(file)
        patch_roots.append(shipped.PATCHES)
    else:
        del merged.settings["hardware"]
    shipped_off = [name for name, table in merged.tables["recipe"].items() if table.get("enabled") is False]

    shipped_pins = {}
    for name, table in merged.tables["source"].items():
        shipped_pins[name] = Pin(version=table.get("version"), commit=table.get("commit"), sha256=table.get("sha256"))
    shipped_sources = {name: table.get("source", name) for name, table in merged.tables["recipe"].items()}
    for folder in own_folders:
        folders.refuse_if_misplaced(folder)
        for file in folders.recipe_files(folder):
            merged.add(file)
        patch_roots.append(folder / folders.PATCHES)
    replaced = merged.settle_own_sources(shipped_sources)
    parsed = merged.parse()
    patch_files = folders.patch_files(patch_roots, parsed.source)
    for own_source, shipped_source in replaced.items():
        patch_files[own_source] = _with_shipped_patches(
            patch_files.get(own_source, []), patch_files.get(shipped_source, [])
        )

    local_sources = [Path(source.path) for source in parsed.source.values() if source.path]
    warnings = []
    check_folders = []
    for folder in own_folders:
        warnings += folders.unread_files(folder, [*local_sources, *own_folders])
        if folders.check_files(folder):
            check_folders.append(folder / folders.CHECKS)

    recipes = Recipes(
        sources=parsed.source,
        by_name=parsed.recipe,
        sets=parsed.set,
        models=parsed.model,
        shipped_pins=shipped_pins,
        python=parsed.python or default_python,
        hashes_are_for=default_python,
        hardware=parsed.hardware,
        patch_files=patch_files,
        check_folders=check_folders,
        files=merged.files,
        own_keys=merged.own_keys,
        forks=frozenset(merged.forks),
        optional=frozenset(name for name in shipped_off if not parsed.recipe[name].enabled),
        warnings=warnings,
    )
    _check_sources(recipes)
    return recipes
