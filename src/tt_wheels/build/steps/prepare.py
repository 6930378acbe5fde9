"""Before a wheel is built: find its source, run the preflight, and read its version and requirements."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.build.needs.graph import requirements_on
from tt_wheels.build.planning.plan import PlannedWheel
from tt_wheels.build.steps import official, repairing
from tt_wheels.builders.base import Problem, build_version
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


class PreparedWheel:
    """A wheel whose source has been found and read. Its tree is laid out only when a step needs the files."""

    def __init__(self, planned: PlannedWheel, cache: StepCache, options: BuildOptions) -> None:
        self.planned = planned
        self.cache = cache
        self.located = planned.builder.locate(cache, planned.job, options.outputs)
        self.builder = planned.builder.settle(cache, planned.job, self.located, options.outputs)
        self._workspace = self.builder.workspace(planned.job, cache.folder, options)
        self._request = _PrepareRequest(planned.job, type(self.builder).__name__, self.located, code_digest())
        self._is_laid_out = False
        self._has_had_preflight = False
        self._is_ready_to_build = False
        self._build_request: object = None
        if not cache.has("prepare", self._request) and not cache.has_any("build"):
            self._preflight()  # a build is certain, and a copy or a clone takes minutes
        self._entry = self._read_source(needs_tree=False)

    @property
    def facts(self) -> SourceFacts:
        return self._entry.record

    @property
    def workspace(self) -> Workspace:
        return replace(self._workspace, version=build_version(self.facts.source))

    def source_files(self) -> list[str]:
        return (self._entry.folder / _SOURCE_FILES).read_text(errors="surrogateescape").splitlines()

    @property
    def build_requirements(self) -> list[str]:
        """The build requirements that are known before the build."""
        if not self.builder.installs_build_requirements:
            return []
        return listed_requirements(self.planned.job, self.facts)

    def build_against(self, wheels: Sequence[NeededWheel]) -> None:
        if wheels:
            self._workspace = replace(self._workspace, needed_wheels=tuple(wheels))
            self._build_request = None

    @property
    def build_request(self) -> object:
        if not self._build_request:
            self._build_request = self.builder.request(self.workspace, self.located, self.facts)
        return self._build_request

    @property
    def repair_request(self) -> official.OfficialRequest | repairing.RepairRequest:
        if self.builder.is_official:
            laid_over = self.builder.laid_over(self.workspace, self.facts)
            return official.request_for(self.planned.job, self.build_request, laid_over)
        ignored = functools.partial(ignored_contents, self.cache, self.located)
        return repairing.request_for(self.workspace, self.facts, self.build_request, ignored)

    def _preflight(self) -> None:
        if self._has_had_preflight:
            return
        self._has_had_preflight = True
        job = self.planned.job
        if self.builder.compiles and job.recipe.compile:
            cost = job.recipe.compile.cost
            self.cache.reporter.note(f"{job.name} will be compiled from {job.origin}, which takes {cost}")
        if self.builder.why_compiled:
            self.cache.reporter.note(f"{job.name} needs the compile: {self.builder.why_compiled}")
        stop_if_fatal(job.name, self.builder.preflight(self._workspace), self.cache.reporter)

    def _lay_out(self, out: Path) -> SourceFacts:
        try:
            facts = self.builder.lay_out(self.cache, self._workspace, self.located)
        except PatchMisfit as misfit:  # report it together with every other reason
            problems = self.builder.check_tree(self._workspace, None)
            if any(problem.fatal for problem in problems):
                problems.append(Problem(str(misfit), misfit.next_step, of_host=False))
                stop_if_fatal(self.planned.job.name, problems, self.cache.reporter)
            raise
        self._is_laid_out = True
        (out / _SOURCE_FILES).write_text("\n".join(self._workspace.source_files()), errors="surrogateescape")
        return facts

    def _read_source(self, *, needs_tree: bool) -> Entry[SourceFacts]:
        def outdated_by(facts: SourceFacts) -> list[str]:
            return ["the tree"] if needs_tree or facts.is_provisional else []

        return self.cache.get_or_make("prepare", self._request, SourceFacts, self._lay_out, outdated_by=outdated_by)

    def lay_out_tree(self) -> None:
        """Put the patched source into the working tree, unless this run has done so."""
        if self._is_laid_out:
            return
        before = self.facts
        self._entry = self._read_source(needs_tree=True)
        if (self.facts.tree, self.facts.source) != (before.tree, before.source):  # such as by a tag that was fetched
            raise SourceChanged(self._workspace.tree)

    def get_ready_to_build(self) -> None:
        """Lay out the tree, and report every known reason why it cannot be built here."""
        if self._is_ready_to_build:
            return
        self._is_ready_to_build = True
        name = self.planned.job.name
        self._preflight()
        self.lay_out_tree()
        stop_if_fatal(name, self.builder.check_tree(self._workspace, self.facts), self.cache.reporter)
        for warning in self.builder.warnings_before_build(self.build_request):
            self.cache.reporter.warn(f"{name}: {warning}")

    def will_build(self) -> bool:
        build = self.build_request
        if self.cache.has("repair", self.repair_request):
            return False
        if not self.cache.has("build", build):
            return True
        return self.builder.links_to_its_tree and not self.workspace.holds_build(key_of(build))


def _prepare_once(
    planned: PlannedWheel, cache: StepCache, options: BuildOptions, in_set: Collection[str]
) -> PreparedWheel:
    prepared = PreparedWheel(planned, cache, options)
    waits_for_needs = requirements_on(in_set, prepared.build_requirements, planned.job.target)
    if not waits_for_needs and prepared.will_build():
        prepared.get_ready_to_build()
    for warning in prepared.located.warnings:
        cache.reporter.remark(f"{planned.job.name}: {warning}")
    return prepared


def prepare(
    planned: PlannedWheel, cache: StepCache, options: BuildOptions, in_set: Collection[str] = ()
) -> PreparedWheel:
    """Prepare a wheel of the set `in_set`. If a file is saved between hashing and copying, both are done again."""
    for _ in range(_RETRIES):
        with contextlib.suppress(SourceChanged):
            return _prepare_once(planned, cache, options, in_set)
    return _prepare_once(planned, cache, options, in_set)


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
