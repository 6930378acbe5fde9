"""`tt-wheels verify --rebuild`: build each wheel again from what the manifest says, in an empty cache."""

from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.host.cache import StageCache, scratch_folder
from tt_wheels.host.reporter import Reporter
from tt_wheels.pipeline.assemble import make_stack
from tt_wheels.pipeline.one_wheel import OneWheel
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.recipe.model import Recipe, Source
from tt_wheels.recipe.plan import Job, Origin
from tt_wheels.records import SourceRecord, WheelRecord
from tt_wheels.release.diff import compare
from tt_wheels.release.wheelhouse import Wheelhouse
from tt_wheels.stages.build.workspace import Tuning


def _job(book: Recipes, wheel: WheelRecord, was: SourceRecord) -> Job:
    assert wheel.route != "generated"
    recipe = Recipe.model_validate(wheel.recipe)
    source_name = recipe.source or wheel.name
    at_hand = {patch.sha256: patch for patch in book.patches(source_name)}
    if lacking := [patch.name for patch in wheel.patches if patch.sha256 not in at_hand]:
        raise BadInput(
            f"{wheel.file} was built with {', '.join(lacking)}, and no patch here has that hash",
            "Use the tt-wheels commit and the --recipes folder that built it.",
        )
    origin = Origin(
        was.kind,
        was.location,
        ref=was.commit if was.kind == "git" else None,
        version=was.version,
        sha256=was.sha256 if was.kind == "index" else None,
        subdirectory=was.subdirectory,
        is_past_version=not was.exact,
    )
    source = book.sources.get(source_name) or Source(path=was.location)
    return Job(
        wheel.name, recipe, source, origin, wheel.route, tuple(at_hand[p.sha256] for p in wheel.patches), wheel.slim
    )


def _differences(wheel: WheelRecord, old: Path, again: WheelRecord, new: Path) -> list[str]:
    if again.sha256 == wheel.sha256:
        return []
    found = compare(wheel.name, old, new)
    members = [
        f"{wheel.file}: {name} {verb} in the rebuild"
        for changes in (found.files, found.vendored)
        for verb, names in [("differs", changes.changed), ("is only", changes.added), ("is not", changes.removed)]
        for name in names
    ]
    tools = [
        f"{tool} was {was}, and is {again.tools.get(tool)}"
        for tool, was in wheel.tools.items()
        if again.tools.get(tool) != was
    ]
    return (members or [f"{wheel.file}: the rebuild has the same members in other bytes"]) + tools


def rebuild(book: Recipes, house: Wheelhouse, reporter: Reporter) -> list[str]:
    wheels = house.required_manifest().wheels
    parts = [wheel for wheel in wheels if wheel.source]
    problems = []
    with scratch_folder() as scratch:
        for wheel in wheels:
            if wheel.source:
                tuning = Tuning(
                    image=wheel.tools.get("image"), build_requirements={wheel.name: wheel.build_requirements}
                )
                again, file = OneWheel(
                    _job(book, wheel, wheel.source), StageCache(scratch, wheel.name, reporter), tuning
                ).make()
            else:
                again = make_stack(wheel.name, Recipe.model_validate(wheel.recipe), parts, scratch)
                file = scratch / again.file
            problems += _differences(wheel, house.folder / wheel.file, again, file)
    return problems
