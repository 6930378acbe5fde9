"""Before a wheel is built: find its source, run the preflight, and read its version and requirements."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tt_wheels.build.planning.plan import PlannedWheel
from tt_wheels.build.steps import official, repairing
from tt_wheels.builders.base import Builder, Problem, build_version
from tt_wheels.builders.requirements import listed_requirements
from tt_wheels.builders.workspace import BuildOptions, NeededWheel, Workspace
from tt_wheels.errors import Failed, MissingOnHost, PatchMisfit
from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceFacts
from tt_wheels.source import LocatedSource, SourceChanged
from tt_wheels.source.located import ignored_contents
from tt_wheels.system.cache.keys import code_digest, key_of
from tt_wheels.system.cache.store import Entry, StepCache
from tt_wheels.system.reporter import Reporter

_RETRIES = 2
_SOURCE_FILES = "files.txt"


@dataclass(frozen=True)
class _PrepareRequest:
    job: Job
    route: str
    source: LocatedSource
    code: str


def stop_if_fatal(name: str, problems: list[Problem], reporter: Reporter) -> None:
    fatal = []
    for problem in problems:
        if problem.fatal:
            fatal.append(problem)
        else:
            reporter.warn(f"{name}: {problem}")
    if not fatal:
        return
    message = "\n  - ".join([f"{name} cannot be built yet:", *map(str, fatal)])
    if any(problem.of_host for problem in fatal):
        raise MissingOnHost(message)
    raise Failed(message)


@dataclass(frozen=True)
class FoundSource:
    """A wheel whose source has been found, with the builder that suits that source."""

    planned: PlannedWheel
    cache: StepCache
    builder: Builder[Any]
    located: LocatedSource
    workspace: Workspace

    @property
    def read_request(self) -> _PrepareRequest:
        return _PrepareRequest(self.planned.job, type(self.builder).__name__, self.located, code_digest())


@dataclass(frozen=True)
class PreparedWheel(FoundSource):
    """A wheel whose source has been read. Its tree is laid out only when a step needs the files."""

    entry: Entry[SourceFacts]
    is_laid_out: bool
    has_had_preflight: bool
    is_ready_to_build: bool = False

    @property
    def facts(self) -> SourceFacts:
        return self.entry.record

    def source_files(self) -> list[str]:
        return (self.entry.folder / _SOURCE_FILES).read_text(errors="surrogateescape").splitlines()

    @property
    def build_requirements(self) -> list[str]:
        """The build requirements that are known before the build."""
        if not self.builder.installs_build_requirements:
            return []
        return listed_requirements(self.planned.job, self.facts)

    @functools.cached_property
    def build_request(self) -> object:
        return self.builder.request(self.workspace, self.located, self.facts)

    @property
    def repair_request(self) -> official.OfficialRequest | repairing.RepairRequest:
        if self.builder.is_official:
            laid_over = self.builder.laid_over(self.workspace, self.facts)
            return official.request_for(self.planned.job, self.build_request, laid_over)
        ignored = functools.partial(ignored_contents, self.cache, self.located)
        return repairing.request_for(self.workspace, self.facts, self.build_request, ignored)


def _preflight(source: FoundSource) -> None:
    job = source.planned.job
    reporter = source.cache.reporter
    if source.builder.compiles and job.recipe.compile:
        reporter.note(f"{job.name} will be compiled from {job.origin}, which takes {job.recipe.compile.cost}")
    if source.builder.why_compiled:
        reporter.note(f"{job.name} needs the compile: {source.builder.why_compiled}")
    stop_if_fatal(job.name, source.builder.preflight(source.workspace), reporter)


def _lay_out(source: FoundSource) -> Entry[SourceFacts]:
    """Put the patched source into the working tree, and store its facts."""

    def read(out: Path) -> SourceFacts:
        try:
            facts = source.builder.lay_out(source.cache, source.workspace, source.located)
        except PatchMisfit as misfit:  # report it together with every other reason
            problems = source.builder.check_tree(source.workspace, None)
            if any(problem.fatal for problem in problems):
                problems.append(Problem(str(misfit), misfit.next_step, of_host=False))
                stop_if_fatal(source.planned.job.name, problems, source.cache.reporter)
            raise
        (out / _SOURCE_FILES).write_text("\n".join(source.workspace.source_files()), errors="surrogateescape")
        return facts

    return source.cache.make("prepare", source.read_request, SourceFacts, read)


def _read_source(planned: PlannedWheel, cache: StepCache, options: BuildOptions) -> PreparedWheel:
    located = planned.builder.locate(cache, planned.job, options.outputs)
    builder = planned.builder.settle(cache, planned.job, located, options.outputs)
    source = FoundSource(planned, cache, builder, located, builder.workspace(planned.job, cache.folder, options))
    stored = cache.get("prepare", source.read_request, SourceFacts)
    will_surely_build = not stored and not cache.has_any("build")
    if will_surely_build:
        _preflight(source)  # a copy or a clone takes minutes
    entry = stored
    if not entry or entry.record.is_provisional:
        entry = _lay_out(source)
    for warning in located.warnings:
        cache.reporter.remark(f"{planned.job.name}: {warning}")
    workspace = replace(source.workspace, version=build_version(entry.record.source))
    return PreparedWheel(planned, cache, builder, located, workspace, entry, entry is not stored, will_surely_build)


def built_against(prepared: PreparedWheel, wheels: Sequence[NeededWheel], pins: Mapping[str, str]) -> PreparedWheel:
    workspace = replace(prepared.workspace, needed_wheels=tuple(wheels), locked_versions=pins)
    if workspace == prepared.workspace:
        return prepared  # with its request, for which the tools were asked their versions
    return replace(prepared, workspace=workspace)


def laid_out(prepared: PreparedWheel) -> PreparedWheel:
    """Put the patched source into the working tree, unless this run has done so."""
    if prepared.is_laid_out:
        return prepared
    entry = _lay_out(prepared)
    if (entry.record.tree, entry.record.source) != (prepared.facts.tree, prepared.facts.source):
        raise SourceChanged(prepared.workspace.tree)  # such as by a tag that was fetched
    return replace(prepared, entry=entry, is_laid_out=True)


def ready_to_build(prepared: PreparedWheel) -> PreparedWheel:
    """Lay out the tree, and report every known reason why it cannot be built here."""
    if prepared.is_ready_to_build:
        return prepared
    if not prepared.has_had_preflight:
        _preflight(prepared)
    ready = replace(laid_out(prepared), has_had_preflight=True, is_ready_to_build=True)
    name = ready.planned.job.name
    stop_if_fatal(name, ready.builder.check_tree(ready.workspace, ready.facts), ready.cache.reporter)
    for warning in ready.builder.warnings_before_build(ready.build_request):
        ready.cache.reporter.warn(f"{name}: {warning}")
    return ready


def _will_build(prepared: PreparedWheel) -> bool:
    if prepared.cache.has("repair", prepared.repair_request):
        return False
    if not prepared.cache.has("build", prepared.build_request):
        return True
    return prepared.builder.links_to_its_tree and not prepared.workspace.holds_build(key_of(prepared.build_request))


def ready_if_it_will_build(prepared: PreparedWheel) -> PreparedWheel:
    """Call it once the build's pins are known, since they are part of the cache's key."""
    if _will_build(prepared):
        return ready_to_build(prepared)
    return prepared


def prepare(planned: PlannedWheel, cache: StepCache, options: BuildOptions) -> PreparedWheel:
    """If a file is saved between hashing and copying, both are done again."""
    for _ in range(_RETRIES):
        with contextlib.suppress(SourceChanged):
            return _read_source(planned, cache, options)
    return _read_source(planned, cache, options)


def report_facts(planned: PlannedWheel, facts: SourceFacts, reporter: Reporter) -> None:
    name = planned.job.name
    for warning in facts.warnings:
        reporter.remark(f"{name}: {warning}")
    for patch, result in zip(planned.job.patches, facts.patches, strict=False):
        fallback = ""
        if patch.build_without:
            fallback = f"; falling back to the stock build, with {', '.join(patch.build_without)}"
        if result.status == "not applied":
            reporter.warn(f"{name}: the optional patch {patch.name} was not applied ({result.reason}){fallback}")
        elif result.status == "out of range":
            reporter.note(f"{name}: {patch.name} is left out, as {result.reason}{fallback}")
        elif result.status == "already applied":
            reporter.note(f"{name}: {patch.name} changes nothing here; if the source is already fixed, it is needless")
