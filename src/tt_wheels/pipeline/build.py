"""`tt-wheels build`: from a request to a delivered wheelhouse."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import BadInput, Failed, MissingOnHost, Unreachable
from tt_wheels.host import index
from tt_wheels.host.cache import StageCache, cache_root
from tt_wheels.host.files import link_or_copy
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.python import target_python
from tt_wheels.host.settings import indexes
from tt_wheels.pipeline import assemble, mix
from tt_wheels.pipeline.one_wheel import OneWheel
from tt_wheels.pipeline.smoke import smoke
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.recipe.holds import settle
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.plan import Choices, Job, plan
from tt_wheels.records import Evidence, WheelRecord
from tt_wheels.release import evidence
from tt_wheels.release.manifest import Manifest, Skipped
from tt_wheels.release.wheelhouse import Wheelhouse
from tt_wheels.smoke.request import SmokeOptions
from tt_wheels.stages.amend import edit_requirements
from tt_wheels.stages.build.workspace import Tuning
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata

SET_SHELF = "whole_set"  # no recipe's name has an underscore
_HOLD_BACK = ("install", "import")


@dataclass(frozen=True)
class Request:
    book: Recipes
    wheelhouse: Path
    names: Sequence[str] = ()
    """The recipes that were asked for by name; none means all."""
    choices: Choices = field(default_factory=Choices)
    tuning: Tuning = field(default_factory=Tuning)
    strict: bool = False
    allow_mismatch: bool = False
    cpu_torch: bool = False
    with_dependencies: bool = False
    smoke: SmokeOptions | None = None


def jobs_for(book: Recipes, names: Sequence[str], choices: Choices, reporter: Reporter) -> list[Job]:
    for source in (book.sources.keys() - book.recipes.keys()) & set(map(canonicalize_name, names)):
        made = ", ".join(name for name in book.recipes if book.source_of(name) == source)
        raise BadInput(f"{source} is a source, not a recipe", f"Name {made}." if made else f"Add [recipe.{source}].")
    chosen = dict.fromkeys(known_name(name, book.recipes, "recipe") for name in names or book.recipes)

    def newest(project: str) -> str:
        return index.newest_version(reporter.runner(f"find the newest {project}"), project)

    return plan(book, [name for name in chosen if not book.recipes[name].stack], choices, newest)


def _start(
    request: Request, jobs: list[Job], reporter: Reporter, locks: contextlib.ExitStack
) -> tuple[list[OneWheel], list[Skipped]]:
    shelves = {job.name: StageCache(cache_root(), job.name, reporter) for job in jobs}
    for name in sorted(shelves):  # in one order, so that two runs cannot wait for each other
        locks.enter_context(shelves[name].locked())
    started, skipped = [], []
    for job in jobs:
        try:
            run = OneWheel(job, shelves[job.name], request.tuning)
            run.check_beforehand()
            run.prepare()
            started.append(run)
        except Unreachable as error:
            skipped.append(Skipped(name=job.name, reason=str(error), mend=f"--source {job.name}=PATH"))
    if skipped and (request.strict or request.names):
        raise MissingOnHost(
            "\n".join(f"{each.name} cannot be built: {each.reason}" for each in skipped),
            f"Give a local copy with {' '.join(each.mend for each in skipped)}"
            + ("." if request.names else ", or pass --no-strict to go on without."),
        )
    for each in skipped:
        reporter.warn(f"SKIPPED {each.name}: {each.reason}. With a local copy, add {each.mend}")
    for run in started:
        report_preparation(run, reporter)
    return started, skipped


def report_preparation(run: OneWheel, reporter: Reporter) -> None:
    name = run.job.name
    for warning in run.prepare().warnings:
        reporter.warn(f"{name}: {warning}")
    for patch, result in zip(run.job.patches, run.prepare().patches, strict=False):
        fallback = f"; falling back to the stock build, with {', '.join(patch.build_without)}" * bool(
            patch.build_without
        )
        if result.status == "not applied":
            reporter.warn(f"{name}: the optional patch {patch.name} was not applied ({result.reason}){fallback}")
        elif result.status == "out of range":
            reporter.note(f"{name}: {patch.name} is left out, as {result.reason}{fallback}")
        elif result.status == "already applied":
            reporter.note(f"{name}: {patch.name} changes nothing here; if the source is already mended, it is needless")


def _kept(
    request: Request, house: Wheelhouse, jobs: list[Job], skipped: list[Skipped], reporter: Reporter
) -> list[WheelRecord]:
    """The earlier wheels that stay: those not asked for, and those skipped whose inputs are the same."""
    previous, asked = house.manifest(), {job.name: job for job in jobs}
    kept = []
    for wheel in previous.wheels if previous else []:
        if wheel.route == "generated" or (wheel.name in asked and all(wheel.name != each.name for each in skipped)):
            continue
        if wheel.name in asked and asked[wheel.name].request != wheel.request:
            reporter.warn(f"{wheel.file} leaves the set: it was made with other options or recipes than this run's")
        elif not request.names and wheel.name not in asked:
            reporter.warn(f"{wheel.file} leaves the set: it has no recipe now (was --recipes left out?)")
        elif not house.holds(wheel):
            reporter.warn(f"{wheel.file} leaves the set: it is missing or damaged")
        else:
            kept.append(wheel)
    return kept


def _check_mix(
    request: Request, runs: list[OneWheel], kept: list[WheelRecord], house: Wheelhouse, shelf: StageCache
) -> list[mix.Part]:
    parts = []
    for run in runs:
        found, name = run.prepare(), run.job.name
        needs, _ = edit_requirements(found.requirements, run.job.recipe.edit, found.source.version)
        source = request.book.source_of(name)
        parts.append(
            mix.Part(name, source, found.source.version, found.source.exact, needs, found.holds, found.expects)
        )
    for wheel in kept:
        needs, exact = (
            requirements(read_metadata(house.folder / wheel.file)),
            bool(wheel.source and wheel.source.exact),
        )
        source, version = wheel.recipe.get("source", wheel.name), Version(wheel.version).public
        parts.append(mix.Part(wheel.name, source, version, exact, needs, wheel.holds, wheel.expects))
    recipes = [run.job.recipe for run in runs] + [Recipe.model_validate(wheel.recipe) for wheel in kept]
    held = settle([(recipe.hold, part.holds) for recipe, part in zip(recipes, parts, strict=True)])
    parts = [replace(part, holds=holds) for part, holds in zip(parts, held, strict=True)]
    certain, doubtful = mix.mismatches(parts)
    if certain and not request.allow_mismatch:
        raise Failed("\n".join(certain), "--allow-mismatch builds it regardless.")
    mix.refuse_broken_ties(parts[len(runs) :], parts)
    for text in certain + doubtful:
        shelf.reporter.warn(text)

    def check(_: Path) -> bool:
        with shelf.reporter.step("check that the requirements resolve") as runner:
            mix.check_requirements(runner, parts)
        return True

    inputs = {"parts": [asdict(part) for part in sorted(parts, key=lambda p: p.name)], "indexes": indexes().locations}
    with shelf.locked():
        shelf.stage("mix", inputs, bool, check)
    return parts


def _missing(every_job: list[Job], wheels: list[WheelRecord], skipped: list[Skipped]) -> list[Skipped]:
    have, reasons = {wheel.name: wheel for wheel in wheels}, {each.name: each for each in skipped}
    missing = []
    for job in every_job:
        mend = f"build {job.name} too"
        if job.name not in have:
            missing.append(reasons.get(job.name) or Skipped(name=job.name, reason="not built yet", mend=mend))
        elif have[job.name].definition != job.definition:
            missing.append(Skipped(name=job.name, reason="its recipe or patches have changed since", mend=mend))
    return missing


def _stage_wheels(
    runs: list[OneWheel], parts: list[mix.Part], house: Wheelhouse, staging: Path, reporter: Reporter
) -> list[WheelRecord]:
    records = []
    for run in sorted(runs, key=lambda run: run.job.compiles):  # what is quick fails before what takes hours
        part = next(part for part in parts if part.name == run.job.name)
        record, file = run.make(mix.ties(part, run.job.recipe, parts))
        if house.holds(record):
            link_or_copy(house.folder / record.file, staging / record.file)
        else:  # a copy, not a link: a change to the wheelhouse must not reach the cache
            shutil.copyfile(file, staging / record.file)
        for edit in record.edits:
            if edit.status == "needless":
                reporter.note(f"{record.name}: the edit to {edit.after} is needless here: upstream allows it")
        records.append(record)
    return records


def build(request: Request, reporter: Reporter) -> tuple[Manifest, Evidence | None]:
    jobs = jobs_for(request.book, request.names, request.choices, reporter)
    every_job = jobs_for(request.book, [], Choices(), reporter)
    if chosen := request.choices.named_set:
        reporter.note(f"set {chosen}: {request.book.named_set(chosen).tested}")
    target_python()
    shelf = StageCache(cache_root(), SET_SHELF, reporter)
    with Wheelhouse.opened(request.wheelhouse, reporter, create=True) as house, house.staging() as staging:
        house.refuse_foreign(assemble.WRITTEN)
        with contextlib.ExitStack() as locks:
            runs, skipped = _start(request, jobs, reporter, locks)
            kept = _kept(request, house, jobs, skipped, reporter)
            if not runs and not kept:
                raise MissingOnHost(
                    "there is no wheel to deliver", "Check the network, or give local copies with --source."
                )
            parts = _check_mix(request, runs, kept, house, shelf)
            built = _stage_wheels(runs, parts, house, staging, reporter)
            wheels = sorted([*kept, *built], key=lambda wheel: wheel.name)
        for wheel in kept:
            link_or_copy(house.folder / wheel.file, staging / wheel.file)
        missing = _missing(every_job, wheels, skipped)
        wheels += [assemble.make_stack(name, r, wheels, staging) for name, r in request.book.recipes.items() if r.stack]
        with shelf.locked():
            manifest = assemble.describe(
                shelf,
                staging,
                wheels,
                missing,
                cpu_torch=request.cpu_torch,
                with_dependencies=request.with_dependencies,
            )
        result = smoke(reporter, request.book, staging, manifest, request.smoke) if request.smoke else None
        if result:
            try:
                evidence.demand([level for level in result.levels if level.level in _HOLD_BACK], [], reporter.logs)
            except Failed as error:
                error.next_step = "The wheelhouse is unchanged. --no-smoke delivers these wheels untested."
                raise
            evidence.save(result, staging / evidence.FOLDER)
        house.commit(staging, manifest)
    return manifest, result
