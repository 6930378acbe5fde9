"""Keep a compile tree between builds. CMake and Ninja own it, and only what they get wrong is removed."""

import contextlib
import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.builders.cmake import ninja
from tt_wheels.builders.workspace import Folders
from tt_wheels.records import Record
from tt_wheels.source import copying
from tt_wheels.system.cache.keys import differences
from tt_wheels.system.files import digest_of, sha256_of, write_whole
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.process import Runner

STEER_THE_BUILD = ("CMakeLists.txt", ".cmake", "CMakePresets.json", ".sh")


@dataclass(frozen=True)
class Inputs:
    """All that a compile depends on and that Ninja does not see."""

    conditions: dict[str, str]
    """Digests of all that can change an object, beside the source's files and version."""
    script: str
    variables: dict[str, str]
    """Digests of the recipe's own variables, which may hold the version."""
    untracked_outputs: Sequence[str]
    system_packages: str


class _LastCompile(Record):
    conditions: dict[str, str]
    configuration: str = ""
    system_packages: str = ""
    sources: list[str] = []
    installed: list[str] = []
    """The files that CMake has installed."""


def _note_file(top: Path) -> Path:
    return top.with_suffix(".conditions")


def _read_note(top: Path) -> _LastCompile | None:
    try:
        return _LastCompile.model_validate_json(_note_file(top).read_bytes())
    except (OSError, ValueError):
        return None


def changed_conditions(top: Path, conditions: dict[str, str]) -> list[str]:
    """Return why the tree's objects would be deleted. Empty if they are kept, or if there are none."""
    before = _read_note(top)
    if before and before.conditions == conditions:
        return []
    if not any(top.rglob("*.o")):
        return []
    if not before:
        return ["the note of how they were compiled, which is damaged"]
    return differences(before.conditions, conditions)


def _remove_all_but(top: Path, folder: str, kept: Collection[str]) -> None:
    for path in list((top / folder).iterdir()):
        name = folder + path.name
        if name not in kept:
            remove_tree(path)
        elif path.name != ".git" and path.is_dir() and not path.is_symlink():
            _remove_all_but(top, f"{name}/", kept)


def _remove_all_output(top: Path) -> None:
    names = copying.copied_names(top)
    folders = copying.folders_above(names)
    _remove_all_but(top, "", {*names, *folders, *(posixpath.join(folder, ".git") for folder in folders)})


def _configuration(top: Path, sources: Sequence[str], inputs: Inputs) -> str:
    steering = [name for name in sources if name.endswith((*STEER_THE_BUILD, inputs.script))]
    return digest_of([inputs.variables, {name: sha256_of(top / name) for name in steering if (top / name).is_file()}])


def _remove_untracked_outputs(folders: Folders, globs: Sequence[str]) -> None:
    for glob in globs:
        for path in list(folders.project.glob(glob)):
            start = path.relative_to(folders.top).as_posix()
            own = [name for name in copying.copied_names(folders.top) if f"{name}/".startswith(f"{start}/")]
            if not own:
                remove_tree(path)
            elif path.is_dir():
                _remove_all_but(folders.top, f"{start}/", {*own, *copying.folders_above(own)})


def _outdated_unseen(top: Path, folder: Path, before: _LastCompile, now: _LastCompile) -> set[Path]:
    """Return the objects whose header a new file may hide, or a package has replaced by one with an old time."""
    new_names = {posixpath.basename(name) for name in set(now.sources).difference(before.sources)}
    if before.system_packages == now.system_packages and not ninja.may_have_read(folder, new_names):
        return set()
    last_compile = _note_file(top).stat().st_mtime

    def matters(header: Path) -> bool:
        if header.name in new_names or not header.exists():
            return True
        return header.stat().st_mtime < last_compile < header.stat().st_ctime and top not in header.resolve().parents

    return ninja.targets_that_read(folder, matters)


def _installed(build_folders: Sequence[Path]) -> list[str]:
    files = []
    for folder in build_folders:
        with contextlib.suppress(FileNotFoundError):
            files += (folder / "install_manifest.txt").read_text(errors="replace").splitlines()
    return files


def _remove_dead_outputs(runner: Runner, folders: Folders, installed_before: Collection[str]) -> list[str]:
    """Remove what a target that is gone has built or installed, and return the files that are installed now."""
    build_folders = ninja.build_folders(folders.project)
    for folder in build_folders:
        runner.run(["ninja", "-C", folder, "-t", "cleandead"])
    installed = _installed(build_folders)
    for name in set(installed_before).difference(installed):
        if Path(name).is_relative_to(folders.top):
            Path(name).unlink(missing_ok=True)
    return installed


@contextlib.contextmanager
def compiling(runner: Runner, folders: Folders, inputs: Inputs) -> Iterator[None]:
    """Make the block's compile give what it would give in a new tree."""
    top = folders.top
    sources = copying.source_files(top)
    now = _LastCompile(
        conditions=inputs.conditions,
        configuration=_configuration(top, sources, inputs),
        system_packages=inputs.system_packages,
        sources=sources,
    )
    before = _read_note(top)
    if not before or before.conditions != now.conditions:
        _note_file(top).unlink(missing_ok=True)
        _remove_all_output(top)
        before = now
    _remove_untracked_outputs(folders, inputs.untracked_outputs)
    for folder in ninja.build_folders(folders.project):
        if before.configuration != now.configuration:  # CMake keeps the options and flags that it saw first
            (folder / "CMakeCache.txt").unlink(missing_ok=True)
        for target in _outdated_unseen(top, folder, before, now):
            target.unlink(missing_ok=True)
    write_whole(_note_file(top), now.model_copy(update={"installed": before.installed}).model_dump_json())
    yield
    installed = _remove_dead_outputs(runner, folders, before.installed)
    write_whole(_note_file(top), now.model_copy(update={"installed": installed}).model_dump_json())
