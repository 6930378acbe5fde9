"""The base class of the builders. Each builder owns its preflight, its build request and its working tree."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from tt_wheels import patching
from tt_wheels import source as sources
from tt_wheels.builders.workspace import BuildOptions, Folders, Workspace
from tt_wheels.recipe.job import Job
from tt_wheels.records import Overlaid, RawWheel, SourceFacts, SourceRecord, TreeState
from tt_wheels.source import git_state
from tt_wheels.source.requirements import read_facts
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import emptied
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.reporter import Reporter

Request = TypeVar("Request")


@dataclass(frozen=True)
class Problem:
    """A finding of the preflight."""

    cause: str
    fix: str
    fatal: bool = True
    of_host: bool = True

    def __str__(self) -> str:
        return f"{self.cause}: {self.fix}"


@dataclass(frozen=True)
class LaidOver:
    """The files of a working tree that go into an official wheel."""

    release: Overlaid
    members: dict[str, str]
    """The place in the wheel of each file."""
    folders: Folders
    source: TreeState


def build_version(source: SourceRecord) -> str | None:
    is_development = source.dirty or not source.exact
    if source.version and source.commit and is_development:
        return f"{source.version}+g{source.commit[:7]}"
    return source.version


class Builder(abc.ABC, Generic[Request]):
    label = "source"
    """The name of its route, in the manifest and on the command line."""
    is_official = False
    """Its wheel is upstream's finished release: it is not repaired, and its faults only warn."""
    compiles = False
    """It may take hours and every core."""
    links_to_its_tree = True
    """Repair may have to take libraries from the working tree."""
    installs_build_requirements = False
    """It makes the build environment itself, and so can put wheels of the set there."""
    work_folder = "work/tree"
    """Where the source is copied to, in the recipe's part of the cache."""
    why_compiled = ""
    """Why an overlay would not do for the source at hand."""

    @abc.abstractmethod
    def takes(self, job: Job, asked: str | None) -> bool:
        """Tell whether this builder makes the job's wheel. `asked` is the label that the user chose, if any."""

    @abc.abstractmethod
    def request(self, workspace: Workspace, located: sources.LocatedSource, facts: SourceFacts) -> Request:
        """Return all that the build may look at, as a frozen dataclass. Its hash is the build's cache key.

        If our own Python makes the wheel's bytes, the request must hold `code_digest()`. If another program does,
        it must hold that program's command, environment and tools instead.
        """

    @abc.abstractmethod
    def build(self, reporter: Reporter, request: Request, out: Path) -> RawWheel:
        """Put the raw wheel into `out`."""

    def recorded_tools(self, request: Request) -> dict[str, str]:
        """Return the tools and variables that the manifest names."""
        return {}

    def warnings_before_build(self, request: Request) -> list[str]:
        return []

    def warnings_after_build(self, workspace: Workspace, facts: SourceFacts, raw: RawWheel) -> list[str]:
        return []

    def adopt(self, job: Job) -> Job:
        """Return the job with the changes that this builder needs."""
        return job

    def settle(
        self, cache: StepCache, job: Job, located: sources.LocatedSource, outputs: Sequence[Path]
    ) -> "Builder[Any]":
        """Return the builder that goes on, now that the source is found."""
        return self

    def foresee(self, job: Job, outputs: Sequence[Path]) -> "Builder[Any]":
        """Return what `settle` is likely to return, without fetching or writing anything."""
        return self

    def laid_over(self, workspace: Workspace, facts: SourceFacts) -> LaidOver | None:
        return None

    def workspace(self, job: Job, folder: Path, options: BuildOptions) -> Workspace:
        place = sources.place_in_checkout(job)
        tree = folder / self.work_folder / place
        return Workspace(folder, tree, tree, job.origin.subdirectory, place, job, options)

    def locate(self, cache: StepCache, job: Job, outputs: Sequence[Path] = ()) -> sources.LocatedSource:
        return sources.locate(cache, job, outputs)

    def clear_tree(self, workspace: Workspace) -> None:
        """Remove the files that an earlier build left in the working tree."""
        workspace.forget_build()
        emptied(workspace.top)

    def tidy(self, workspace: Workspace) -> None:
        """Remove the working tree and the build environment, once the wheel is repaired."""
        workspace.remove_environment()
        workspace.forget_build()
        remove_tree(workspace.top)
        remove_tree(git_state.folder_of_nested(workspace.top))

    def confirm_source(self, cache: StepCache, workspace: Workspace, located: sources.LocatedSource) -> None:
        """Raise `SourceChanged` if the build read the user's own folder, and that folder has changed since."""
        return

    def lay_out(self, cache: StepCache, workspace: Workspace, located: sources.LocatedSource) -> SourceFacts:
        """Copy and patch the source, and read its version and requirements."""
        job = workspace.job
        with cache.reporter.step(f"{job.name}: fetch and patch {job.origin}") as runner:
            self.clear_tree(workspace)
            with patching.keeping_times(workspace.tree, job.patches):
                copied = sources.lay_out(runner, cache, job, located, workspace.top)
                source = copied.record
                results = patching.apply_all(runner, job.patches, workspace.tree, source.version)
            facts = read_facts(job, source, results, workspace.tree)
        update = {
            "tree": sources.tree_state(job, copied, workspace.tree),
            "warnings": [*copied.warnings, *facts.warnings],
            "is_provisional": copied.is_provisional,
        }
        return facts.model_copy(update=update)

    def check_host(self, workspace: Workspace) -> list[Problem]:
        """Return the problems that show without the source."""
        return []

    def check_checkout(self, workspace: Workspace) -> list[Problem]:
        """Return the problems of the user's own folder. It is `workspace.tree` here, and must not be changed."""
        return []

    def check_tree(self, workspace: Workspace, facts: SourceFacts | None) -> list[Problem]:
        """Return the problems of our patched copy. `facts` is None if a patch did not apply."""
        return []

    def preflight(self, workspace: Workspace) -> list[Problem]:
        """Return all problems that show before anything is copied or cloned."""
        problems = self.check_host(workspace)
        origin = workspace.job.origin
        if origin.kind == "path" and Path(origin.location).is_dir():
            problems += self.check_checkout(replace(workspace, tree=Path(origin.location)))
        # A warning is dropped if a fatal problem has the same fix.
        fatal_fixes = {problem.fix for problem in problems if problem.fatal}
        return [problem for problem in problems if problem.fatal or problem.fix not in fatal_fixes]

    def steps(self, workspace: Workspace) -> list[str]:
        """Return the steps that a dry run shows."""
        return [f"patch {each.name}" for each in workspace.job.patches]

    def described(self, source: SourceRecord) -> str:
        """Return how the wheel was made, in the words of the report and the page."""
        names = {"index": "built from the sdist", "git": "built from git", "path": "built from a local source"}
        return names[source.kind]
