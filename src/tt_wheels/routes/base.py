"""What every route has. A route owns its preflight, its cache key and its working tree."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.host.cache import StageCache, remove_in_background
from tt_wheels.host.files import emptied
from tt_wheels.host.reporter import Reporter
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord
from tt_wheels.routes.workspace import BuildOptions, Workspace
from tt_wheels.stages import fetch, patch
from tt_wheels.stages.survey import survey


@dataclass(frozen=True)
class Problem:
    """Something that a preflight found."""

    what: str
    fix: str
    fatal: bool = True
    of_host: bool = True

    def __str__(self) -> str:
        return f"{self.what}: {self.fix}"


@dataclass(frozen=True)
class SourceTree:
    """A source that is patched and ready to build."""

    space: Workspace
    located: fetch.LocatedSource
    facts: SourceFacts


def _build_version(source: SourceRecord) -> str | None:
    is_development = source.dirty or not source.exact
    if source.version and source.commit and is_development:
        return f"{source.version}+g{source.commit[:7]}"
    return source.version


class Route(abc.ABC):
    label = "source"
    """Its name in the manifest, and for `asked`."""
    is_official = False
    """The wheel is someone else's finished one: it is not repaired, and its faults only warn."""
    compiles = False
    """It may take hours and every core."""
    links_to_its_tree = True
    """Repair may have to take libraries from the working tree."""
    code: tuple[str, ...] = ()
    """The modules, beside its own, that can change its raw wheel."""

    @abc.abstractmethod
    def takes(self, job: Job, asked: str | None) -> bool:
        """`asked` is the label that the user chose, if any."""

    @abc.abstractmethod
    def build(self, reporter: Reporter, tree: SourceTree, out: Path) -> RawWheel:
        """Put the raw wheel into `out`."""

    @abc.abstractmethod
    def inputs(self, space: Workspace) -> dict[str, object]:
        """What can change the raw wheel, beside the source, the patches, the tools and the code."""

    def tools(self, space: Workspace) -> dict[str, str]:
        """The versions of those that can leave their mark on the raw wheel."""
        return {}

    def variables(self, space: Workspace) -> dict[str, str]:
        """Those of the user's that steer the build, as the manifest may show them."""
        return {}

    def adopt(self, job: Job) -> Job:
        """The job as this route does it."""
        return job

    def workspace(self, job: Job, folder: Path, options: BuildOptions) -> Workspace:
        tree = folder / "work/tree"
        return Workspace(job, folder, options, tree=tree, compiled=tree)

    def locate(self, cache: StageCache, job: Job, outputs: Sequence[Path] = ()) -> fetch.LocatedSource:
        return fetch.locate(cache, job, outputs)

    def clear_tree(self, space: Workspace) -> None:
        """Remove what must not outlast an earlier build."""
        space.forget_build()
        emptied(space.tree)

    def tidy(self, space: Workspace) -> None:
        """Remove what a repaired wheel no longer needs."""
        space.remove_environment()
        space.forget_build()
        remove_in_background(space.tree)

    def confirm_source(self, cache: StageCache, tree: SourceTree) -> None:
        """After the build. A route that reads more than its own copy raises `SourceChanged` if that has changed."""
        return

    def lay_out(self, cache: StageCache, space: Workspace, located: fetch.LocatedSource) -> SourceTree:
        job = space.job
        with cache.reporter.step(f"{job.name}: fetch and patch {job.origin}") as runner:
            self.clear_tree(space)
            with patch.keeping_times(space.tree, job.patches):
                copied = fetch.lay_out(runner, cache, job, located, space.tree)
                source = copied.record
                results = patch.apply_all(runner, job.patches, space.tree, source.version)
            facts = survey(job, source, results, space.tree)
        warnings = [*copied.warnings, *facts.warnings]
        facts = facts.model_copy(update={"warnings": warnings, "is_provisional": copied.is_provisional})
        return SourceTree(replace(space, version=_build_version(facts.source)), located, facts)

    def check_host(self, space: Workspace) -> list[Problem]:
        """What can be told without the source."""
        return []

    def check_checkout(self, space: Workspace) -> list[Problem]:
        """What can be told from the user's own folder, which is `space.tree` here, and must not be changed."""
        return []

    def check_tree(self, space: Workspace, facts: SourceFacts | None) -> list[Problem]:
        """What can be told from our patched copy. There are no facts if a patch did not fit."""
        return []

    def preflight(self, space: Workspace) -> list[Problem]:
        """All that can be told before any copy or clone."""
        problems = self.check_host(space)
        origin = space.job.origin
        if origin.kind == "path" and Path(origin.location).is_dir():
            problems += self.check_checkout(replace(space, tree=Path(origin.location)))
        # The source may make certain what the host's check only suspected.
        certain = {problem.fix for problem in problems if problem.fatal}
        return [problem for problem in problems if problem.fatal or problem.fix not in certain]

    def steps(self, space: Workspace) -> list[str]:
        """For a dry run."""
        return [f"patch {each.name}" for each in space.job.patches]

    def described(self, source: SourceRecord) -> str:
        """For the report and the page."""
        names = {"index": "built from the sdist", "git": "built from git", "path": "built from a local source"}
        return names[source.kind]
