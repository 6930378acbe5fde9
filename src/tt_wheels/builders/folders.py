"""Pack folders of a source as a pure wheel, with no build backend."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.builders.base import Builder
from tt_wheels.builders.workspace import Workspace
from tt_wheels.errors import BadInput, Failed
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, TreeState
from tt_wheels.source import LocatedSource
from tt_wheels.source.listing import licence_files
from tt_wheels.source.omissions import printable
from tt_wheels.system.cache.keys import code_digest, unkeyed
from tt_wheels.system.globs import matches_any
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.metadata import new_wheel


@dataclass(frozen=True)
class FoldersRequest:
    name: str
    version: str
    summary: str
    rules: model.Tree
    source: TreeState
    tree: Path
    code: str
    origin: str = unkeyed("only errors name it")


def put_file(wheel: Wheel, name: str, file: Path) -> None:
    """Add a file of the source to the wheel, with its executable bit."""
    if printable(name) != name:
        raise BadInput(
            f"the name of {printable(name)} is not UTF-8, so a wheel cannot hold it",
            "Rename the file. A `tree` recipe can also leave it out with `exclude`.",
        )
    wheel.put(name, file, executable=bool(file.stat().st_mode & stat.S_IXUSR))


def _real_path(tree: Path, name: str) -> Path:
    return Path(os.path.realpath(tree / name))


def _names_under(tree: Path, folder: str) -> Iterator[str]:
    """Yield the names under the folder. A link to a folder of the tree is followed, unless it makes a loop."""
    for entry in sorted((tree / folder).iterdir()):
        name = f"{folder}/{entry.name}"
        target = _real_path(tree, name)
        if not target.is_dir() or not target.is_relative_to(tree):
            yield name
        elif not any((tree / parent).resolve() == target for parent in Path(name).parents):
            yield from _names_under(tree, name)


def _add_folder(wheel: Wheel, request: FoldersRequest, folder: str) -> list[str]:
    """Add the folder's files to the wheel, and return warnings."""
    origin = request.origin
    rules = request.rules
    tree = request.tree.resolve()
    names = []
    if (tree / folder).is_dir():
        names = list(_names_under(tree, folder))
    warnings = []
    count = 0
    for name in names:
        target = _real_path(tree, name)
        if matches_any(name, rules.exclude):
            continue
        if not target.is_file():
            warnings.append(f"{printable(name)} is left out: its target is not in the recipe's `folders`")
        elif matches_any(name, rules.include):
            if not target.is_relative_to(tree):
                raise Failed(f"{name} links to a file outside {origin}", "Add it to the recipe's `exclude`.")
            put_file(wheel, name, target)
            count += 1
    if not count:
        raise Failed(f"{origin} has nothing to ship in {folder}/", "Check that it is the right source.")
    return warnings


def _add_licences(wheel: Wheel, source: Path) -> None:
    """Add the source's licence files, in the layout of PEP 639."""
    metadata = f"{wheel.dist_info}/METADATA"
    for name in licence_files(source):
        wheel.put(f"{wheel.dist_info}/licenses/{name}", source / name)
        wheel.put(metadata, wheel.read(metadata) + f"License-File: {name}\n".encode())


class FoldersBuilder(Builder[FoldersRequest]):
    links_to_its_tree = False

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.recipe.tree)

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> FoldersRequest:
        job = workspace.job
        assert job.recipe.tree
        return FoldersRequest(
            name=job.name,
            version=workspace.version or "0",
            summary=job.recipe.summary,
            rules=job.recipe.tree,
            source=facts.tree,
            tree=workspace.tree,
            code=code_digest(),
            origin=str(job.origin),
        )

    def build(self, reporter: Reporter, request: FoldersRequest, out: Path) -> RawWheel:
        rules = request.rules
        with (
            reporter.step(f"{request.name}: pack {', '.join(rules.folders)}"),
            new_wheel(request.name, request.version, request.summary, rules.requires) as wheel,
        ):
            warnings = []
            for folder in rules.folders:
                warnings += _add_folder(wheel, request, folder)
            _add_licences(wheel, request.tree)
            return RawWheel(file=wheel.save(out).name, warnings=warnings)
