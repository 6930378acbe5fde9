"""`tt-wheels pin`: show newer upstream versions, and move a pin in its recipe file."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tomlkit
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.build.planning.plan import Choices, PlannedWheel, asking_the_index, make_plan
from tt_wheels.build.steps.prepare import report_facts
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import BadInput, Unreachable
from tt_wheels.network import git_remote, index
from tt_wheels.recipe import shipped
from tt_wheels.recipe.model import Pin
from tt_wheels.recipe.origins import assignments
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Record, SourceFacts
from tt_wheels.system import git
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.files import write_whole
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter


class Upstream(Record):
    source: str
    pinned: str
    newest: str | None
    is_newer: bool = False
    problem: str = ""


@dataclass(frozen=True)
class Move:
    source: str
    pin: Pin
    file: Path


def _upstream(recipes: Recipes, name: str, reporter: Reporter) -> Upstream | None:
    source = recipes.sources[name]
    runner = reporter.runner(f"find the newest {name}")
    project = recipes.index_project(name)
    if source.version and project:
        newest = index.newest_version(runner, Target(recipes.python), project)
        is_newer = Version(newest) > Version(source.version)
        return Upstream(source=name, pinned=source.version, newest=newest, is_newer=is_newer)
    if source.git:
        pinned = source.commit or source.version or ""
        head, _ = git_remote.look_up(runner, source.git, "HEAD")
        return Upstream(source=name, pinned=pinned, newest=head, is_newer=not head.startswith(pinned))
    return None


def look_upstream(recipes: Recipes, reporter: Reporter) -> list[Upstream]:
    found = []
    for name, source in recipes.sources.items():
        try:
            upstream = _upstream(recipes, name, reporter)
        except Unreachable as error:
            pinned = source.version or source.commit or ""
            upstream = Upstream(source=name, pinned=pinned, newest=None, problem=str(error))
        if upstream:
            found.append(upstream)
    return found


@contextlib.contextmanager
def fetched_and_patched(planned: PlannedWheel, reporter: Reporter) -> Iterator[tuple[SourceFacts, Path]]:
    """Give the facts and the patched project, which no other run changes during the block."""
    job = planned.job
    cache = StepCache(cache_root(), job.name, reporter)
    with cache.locked():
        workspace = planned.builder.workspace(job, cache.folder, BuildOptions())
        yield planned.builder.lay_out(cache, workspace, planned.builder.locate(cache, job)), workspace.project


def _fetch_and_patch(planned: PlannedWheel, reporter: Reporter) -> SourceFacts:
    with fetched_and_patched(planned, reporter) as (facts, _):
        report_facts(planned, facts, reporter)
    for result in facts.patches:
        if result.status == "applied":
            reporter.note(f"{planned.job.name}: {result.name} applies")
    return facts


def _tried_pin(recipes: Recipes, name: str, typed: str, reporter: Reporter) -> Pin:
    """Fetch and patch each recipe of the source at the new pin, and return the pin with its hash and commit."""
    # Without the old hash, so that pinning the present version again corrects it.
    source = recipes.sources[name].model_copy(update={"sha256": None, "commit": None})
    recipes = replace(recipes, sources={**recipes.sources, name: source})
    choices = Choices(names=recipes.made_from(name), pins=[f"{name}={typed}"], python=recipes.hashes_are_for)
    found: dict[str, str | None] = {}
    for planned in make_plan(recipes, choices, asking_the_index(reporter)).wheels:
        origin = planned.job.origin
        found["version"] = origin.version
        try:
            facts = _fetch_and_patch(planned, reporter)
        except Unreachable as error:
            cannot_move = origin.version or git.is_full_commit(origin.ref or "")
            if origin.kind == "index" or not cannot_move:
                raise
            reporter.warn(f"{planned.job.name}: its patches were not tried, as {error}")
            if not origin.version:
                found["commit"] = origin.ref
            continue
        if origin.kind == "index":
            found["sha256"] = facts.source.sha256
        else:
            found["commit"] = facts.source.commit
    return Pin.model_validate(found)


def _rewrite(move: Move) -> None:
    text = "format = 1\n"
    if move.file.exists():
        text = move.file.read_bytes().decode("utf-8-sig")
    document = tomlkit.parse(text)
    sources = document.setdefault("source", tomlkit.table(is_super_table=True))
    spellings: dict[str, str] = {canonicalize_name(key): key for key in sources}
    table = sources.setdefault(spellings.get(move.source, move.source), tomlkit.table())
    for key, value in move.pin.model_dump().items():
        if value:
            table[key] = value
        else:
            table.pop(key, None)
    write_whole(move.file, tomlkit.dumps(document))


def _file_for(recipes: Recipes, name: str, own_folders: Sequence[Path]) -> Path:
    file = recipes.files["source", name]
    if recipes.sources[name].path:
        raise BadInput(f"{name} is a local folder in {file}, so it has no pin", "Give it `git` instead of `path`.")
    if own_folders and file.parent == shipped.RECIPES:
        return own_folders[-1] / "pins.toml"
    if shipped.IS_INSTALLED and not own_folders:
        raise BadInput("the installed recipes are not rewritten", "Name a folder for your pins with --recipes.")
    return file


def move_pins(recipes: Recipes, typed: Sequence[str], own_folders: Sequence[Path], reporter: Reporter) -> list[Move]:
    moves = []
    for name, value in assignments(recipes, typed, "pin").items():
        if name not in recipes.sources:
            name = recipes.source_of(name)
        file = _file_for(recipes, name, own_folders)
        moves.append(Move(name, _tried_pin(recipes, name, value, reporter), file))
    for move in moves:
        _rewrite(move)
    return moves
