"""`tt-wheels pin`: see what is newer upstream, and move a pin in its recipe file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import tomlkit
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels import shipped
from tt_wheels.errors import BadInput, Unreachable
from tt_wheels.host import git, index
from tt_wheels.host.cache import StageCache, cache_root
from tt_wheels.host.files import write_whole
from tt_wheels.host.reporter import Reporter
from tt_wheels.pipeline.build import jobs_for, report_preparation
from tt_wheels.pipeline.one_wheel import OneWheel
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.recipe.model import Pin
from tt_wheels.recipe.plan import Choices, assignments, index_project
from tt_wheels.records import Record
from tt_wheels.stages.build.workspace import Tuning


class Upstream(Record):
    source: str
    pinned: str
    newest: str | None
    is_newer: bool = False
    problem: str = ""


def survey(book: Recipes, reporter: Reporter) -> Iterator[Upstream]:
    for name, source in book.sources.items():
        runner = reporter.runner(f"find the newest {name}")
        try:
            if source.version and (project := index_project(book, name)):
                newest = index.newest_version(runner, project)
                yield Upstream(
                    source=name,
                    pinned=source.version,
                    newest=newest,
                    is_newer=Version(newest) > Version(source.version),
                )
            elif source.git:
                pinned, (head, _) = (source.commit or source.version or "", git.look_up(runner, source.git, "HEAD"))
                yield Upstream(source=name, pinned=pinned, newest=head, is_newer=not head.startswith(pinned))
        except Unreachable as error:
            yield Upstream(source=name, pinned=source.version or source.commit or "", newest=None, problem=str(error))


def _try(book: Recipes, name: str, typed: str, reporter: Reporter) -> Pin:
    """Fetch and patch each recipe of the source at the new pin, and return the pin with all that was learned."""
    source = book.sources[name]
    recipes = [recipe for recipe in book.recipes if book.source_of(recipe) == name]
    # Without the old hash, so that pinning the present version again mends it.
    book = replace(book, sources={**book.sources, name: source.model_copy(update={"sha256": None, "commit": None})})
    found: dict[str, str | None] = {}
    for job in jobs_for(book, recipes, Choices(pins=[f"{name}={typed}"]), reporter):
        shelf = StageCache(cache_root(), job.name, reporter)
        found["version"] = job.origin.version
        try:
            with shelf.locked():
                run = OneWheel(job, shelf, Tuning())
                prepared = run.prepare()
        except Unreachable as error:
            if job.origin.kind == "index" or not (job.origin.version or git.is_full_commit(job.origin.ref or "")):
                raise
            reporter.warn(f"{job.name}: its patches were not tried, as {error}")
            found.setdefault("commit", None if job.origin.version else job.origin.ref)
            continue
        report_preparation(run, reporter)
        for result in prepared.patches:
            if result.status == "applied":
                reporter.note(f"{job.name}: {result.name} applies")
        key = "sha256" if job.origin.kind == "index" else "commit"
        found[key] = getattr(prepared.source, key)
    return Pin.model_validate(found)


def _rewrite(file: Path, name: str, pin: Pin) -> None:
    text = file.read_bytes().decode("utf-8-sig") if file.exists() else "format = 1\n"
    document = tomlkit.parse(text)
    sources = document.setdefault("source", tomlkit.table(is_super_table=True))
    table = sources.setdefault(next((key for key in sources if canonicalize_name(key) == name), name), tomlkit.table())
    for key, value in pin.model_dump().items():
        if value:
            table[key] = value
        else:
            table.pop(key, None)
    write_whole(file, tomlkit.dumps(document))


def move(
    book: Recipes, typed: Sequence[str], own_folders: Sequence[Path], reporter: Reporter
) -> list[tuple[str, Pin, Path]]:
    moves = []
    for given, value in assignments(book, typed, "pin").items():
        name = given if given in book.sources else book.source_of(given)
        file = book.files["source", name]
        if book.sources[name].path:
            raise BadInput(f"{name} is a local folder in {file}, so it has no pin", "Give it `git` instead of `path`.")
        if own_folders and file.parent == shipped.RECIPES:
            file = own_folders[-1] / "pins.toml"
        elif shipped.IS_INSTALLED and not own_folders:
            raise BadInput("the installed recipes are not rewritten", "Name a folder for your pins with --recipes.")
        moves.append((name, _try(book, name, value, reporter), file))
    for name, pin, file in moves:
        _rewrite(file, name, pin)
    return moves
