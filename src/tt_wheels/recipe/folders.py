"""Find the recipes, patches and checks of a recipes folder, and the files that look misplaced."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.levels import LADDER
from tt_wheels.recipe.model import nearest

PATCHES = "patches"
CHECKS = "checks"
_CHECK_NAMES = [f"test_{level}.py" for level in LADDER]
_DEEPEST = 4
_PROJECT_SIGNS = {"pyproject.toml", "setup.py", "pyvenv.cfg", "manifest.json"}
_RECIPE_TABLE = re.compile(rb"(?m)^\s*\[+\s*(source|recipe|set|model|tool\.tt[-_]wheels)s?\s*[.\]]")
_EDIT_FUNCTION = re.compile(rb"(?m)^def edit\(")
_CHECK_FUNCTION = re.compile(rb"(?m)^def test\w*\([^)]*\bvenv\b")


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.endswith(("~", ".md")) or name == "__pycache__"


def recipe_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*.toml")) if file.name != "pyproject.toml"]


def check_files(folder: Path) -> list[Path]:
    files = [folder / CHECKS / name for name in _CHECK_NAMES]
    return list(filter(Path.is_file, files))


def _files_in_patch_root(root: Path) -> list[Path]:
    paths = sorted([*root.glob("*"), *root.glob("*/*")])
    return [path for path in paths if not path.is_dir() and not _is_litter(path.name)]


def patch_files(roots: Iterable[Path], sources: Collection[str]) -> dict[str, list[Path]]:
    """Return each source's patches, ordered by name. If two have the same name, the later root's patch counts."""
    found: dict[str, dict[str, Path]] = {}
    for root in roots:
        for path in _files_in_patch_root(root):
            source: str = canonicalize_name(path.parent.name)
            if source not in sources:
                raise BadInput(
                    f"{path} is in no source's folder; the nearest is patches/{nearest(source, sources)}/",
                    f"The sources are {', '.join(sorted(sources))}.",
                )
            found.setdefault(source, {})[path.name] = path
    ordered = {}
    for source, paths in found.items():
        ordered[source] = [paths[name] for name in sorted(paths)]
    return ordered


def refuse_if_misplaced(folder: Path) -> None:
    strays = [*folder.glob("*.patch"), *folder.glob("*.diff")]
    if strays:
        raise BadInput(f"{strays[0]} is in no source's folder", f"Move it to {folder}/patches/SOURCE/.")
    has_ours = recipe_files(folder) or (folder / PATCHES).is_dir() or (folder / CHECKS).is_dir()
    if not has_ours and any(folder.iterdir()):
        hints = unread_files(folder, [])
        raise BadInput(
            f"{folder} holds no .toml file, and no patches or checks folder", "\n".join(hints) or "Check --recipes."
        )


def _candidates(folder: Path, others: Collection[Path]) -> list[Path]:
    """Yield the files that may be misplaced. The folder may be a project's root, so deep trees are not entered."""
    found = []
    for top, subfolders, names in os.walk(folder):
        here = Path(top)
        is_another_project = here != folder and (here in others or _PROJECT_SIGNS & set(names))
        if is_another_project or len(here.relative_to(folder).parts) > _DEEPEST:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not _is_litter(name))
        found += [here / name for name in sorted(names) if not _is_litter(name)]
    return found


def _starts_with(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if not file.is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        return bool(pattern.search(opened.read(65536)))


def _where_it_belongs(file: Path, folder: Path) -> str | None:
    suffixes = [suffix.lower() for suffix in file.suffixes]
    is_python = suffixes[-1:] == [".py"]
    is_among_checks = file.relative_to(folder).parts[0].lower() in ("check", "checks")
    if {".patch", ".diff"} & set(suffixes) or (is_python and _starts_with(file, _EDIT_FUNCTION)):
        return f"a patch belongs directly in {folder / PATCHES}/SOURCE/"
    if is_python and (_starts_with(file, _CHECK_FUNCTION) or (is_among_checks and "test" in file.stem.split("_"))):
        return f"checks lie in {folder / CHECKS}/, in files named {', '.join(_CHECK_NAMES)}"
    if not is_python and _starts_with(file, _RECIPE_TABLE):
        return f"a recipe file belongs directly in {folder}, is not pyproject.toml, and ends in .toml"
    return None


def unread_files(folder: Path, others: Collection[Path]) -> list[str]:
    """Return a warning for each misplaced file. `others` are sources and recipes folders, which are not searched."""
    read = {*recipe_files(folder), *check_files(folder), *_files_in_patch_root(folder / PATCHES)}
    warnings = []
    for file in _candidates(folder, others):
        if file in read:
            continue
        advice = _where_it_belongs(file, folder)
        if advice:
            warnings.append(f"{file} is not read: {advice}")
    return warnings
