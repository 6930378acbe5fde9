"""Pack folders of a source as a pure wheel."""

from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.globs import matches_any
from tt_wheels.host.files import emptied, files_under
from tt_wheels.recipe.licences import licence_files
from tt_wheels.recipe.model import Tree
from tt_wheels.stages.build.workspace import Workspace
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.metadata import new_wheel


def _add_licences(wheel: Wheel, source: Path) -> None:
    """As PEP 639 lays them out."""
    metadata = f"{wheel.dist_info}/METADATA"
    for name in licence_files(source):
        wheel.put(f"{wheel.dist_info}/licenses/{name}", source / name)
        wheel.put(metadata, wheel.read(metadata) + f"License-File: {name}\n".encode())


def pack(space: Workspace, tree: Tree) -> Path:
    job = space.job
    with new_wheel(job.name, space.version or "0", job.recipe.summary, tree.requires) as wheel:
        for folder in tree.folders:
            names = [f"{folder}/{name}" for name in files_under(space.tree / folder)]
            names = [name for name in names if matches_any(name, tree.include) and not matches_any(name, tree.exclude)]
            if not names:
                raise Failed(f"{job.origin} has nothing to ship in {folder}/", "Check that it is the right source.")
            for name in names:
                if not (space.tree / name).resolve().is_relative_to(space.tree.resolve()):
                    raise Failed(f"{name} links to a file outside {job.origin}", "Add it to the recipe's `exclude`.")
                wheel.put(name, space.tree / name)
        _add_licences(wheel, space.tree)
        return wheel.save(emptied(space.scratch))
