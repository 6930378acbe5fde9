"""`tt-wheels bisect`: find the first commit of a source at which the set fails its smoke test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tt_wheels import api, arguments
from tt_wheels.build.history import Commit, Suspects, find_commit, merge_bases
from tt_wheels.errors import BadInput, Failed
from tt_wheels.levels import LADDER, Level
from tt_wheels.network import git_remote
from tt_wheels.recipe import origins
from tt_wheels.recipe.job import Origin
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.records import LevelResult
from tt_wheels.source import clone
from tt_wheels.system import git
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.redact import quote_password, redact
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import failures, verdict


@dataclass(frozen=True)
class Bisection:
    first_bad: Commit
    failure: LevelResult
    skipped: dict[str, str]
    """Each commit that could not be judged, with the reason."""
    also_possible: list[Commit]
    """The skipped commits right before `first_bad`, which may have brought the fault."""
    builds: int


@dataclass(frozen=True)
class _Repository:
    url: str
    history: Path
    """A folder in which git can list the commits."""
    subdirectory: str
    place: str = ""
    """The path to the source from the top of a larger checkout."""


def _origin(recipes: Recipes, name: str, typed_sources: Sequence[str]) -> Origin:
    source_name = name if name in recipes.sources else recipes.source_of(name)
    typed = origins.assignments(recipes, typed_sources, "--source")
    place = typed.get(name, typed.get(source_name))
    if place:
        return origins.parse_source(place)
    source = recipes.sources[source_name]
    if source.path:
        return Origin("path", source.path)
    url = source.git or source.upstream
    if not url:
        raise BadInput(f"{name} is not in git", f"Name its repository with --source {name}=URL.")
    return Origin("git", quote_password(url))


def _open_repository(origin: Origin, scratch: Path, reporter: Reporter) -> _Repository:
    """The user's checkout is only read. Each commit is built from a clone of our own."""
    folder = Path(origin.location)
    if not folder.exists():
        with reporter.step(f"list the commits of {redact(origin.location)}") as runner:
            git_remote.clone_history(runner, origin.location, scratch / "history")
        return _Repository(origin.location, scratch / "history", origin.subdirectory)
    prefix = git.ask(folder, "rev-parse", "--show-prefix") if folder.is_dir() else None
    if prefix is None:
        raise BadInput(f"{folder} is not a git checkout", "Name a repository with --source.")
    top = Path(git.ask(folder, "rev-parse", "--show-toplevel") or folder)
    return _Repository(top.as_uri(), top, origin.subdirectory, prefix)


class _Builds:
    """Builds the set at one commit after another, in a wheelhouse of its own."""

    def __init__(
        self, name: str, repository: _Repository, scratch: Path, options: Mapping[str, Any], reporter: Reporter
    ) -> None:
        self._name = name
        self._repository = repository
        self._scratch = scratch
        self._options = options
        self._reporter = reporter
        self.count = 0

    def _source_at(self, commit: Commit) -> str:
        if not self._repository.place:
            return f"{self._repository.url}@{commit.sha}"
        # Patches and `subdirectory` start at the source's folder, which no git URL can name.
        checkout = self._scratch / "checkout"
        with self._reporter.step(f"check out {commit.sha[:12]}") as runner:
            clone.check_out(runner, checkout, clone.Wanted(self._repository.url, commit.sha, folders=[], history=True))
        folder = checkout / self._repository.place
        if not folder.is_dir():
            raise Failed(f"{commit} has no folder {self._repository.place}")
        return str(folder)

    def _build(self, commit: Commit, **more: Any) -> api.BuildResult:
        place = self._source_at(commit)
        if self._repository.subdirectory:
            place += f"#subdirectory={self._repository.subdirectory}"
        sources = [*self._options["sources"], f"{self._name}={place}"]
        options = {**self._options, "sources": sources, **more}
        return api.build(self._scratch / "wheelhouse", **options, _reporter=self._reporter)

    def state_cost(self, bad: Commit, suspects: Suspects) -> None:
        builds = 2 + math.ceil(math.log2(len(suspects)))
        self._reporter.note(f"{len(suspects)} commits are suspect. That takes about {builds} builds, with both ends")
        for wheel in self._build(bad, dry_run=True).plan:
            if wheel.compile_time and (bad.sha in wheel.source or str(self._scratch) in wheel.source):
                self._reporter.note(
                    f"each build compiles {wheel.name}. The first takes {wheel.compile_time}; "
                    "later ones compile what the step changes"
                )
            elif wheel.compile_time:
                self._reporter.note(f"{wheel.name} is compiled at most once, which takes {wheel.compile_time}")

    def levels_at(self, commit: Commit, up_to: Level) -> list[LevelResult]:
        self.count += 1
        self._reporter.note(f"build {self.count}: {commit}")
        levels = list(self._build(commit, up_to=up_to, strict=True).levels.values())
        failures.raise_fault(levels)
        return levels

    def levels_at_end(self, commit: Commit, up_to: Level) -> list[LevelResult]:
        try:
            return self.levels_at(commit, up_to)
        except Failed as error:
            error.next_step = f"{error.next_step} Both ends must build, and {commit} does not.".strip()
            raise


def _failure_to_find(levels: list[LevelResult], bad: Commit, required: Sequence[Level], logs: Path) -> LevelResult:
    """Return the lowest required level that has failed or, if there is none, the lowest that has failed."""
    failed = failures.failed_levels(verdict.objections(levels, required))
    if failed:
        return max(failed, key=lambda result: result.level in required)
    failures.demand(levels, required, logs)
    raise Failed(f"the set does not fail at {bad}", "Name a commit that fails, or a higher level with --require.")


def _result_of(levels: list[LevelResult], level: Level) -> LevelResult:
    return next(result for result in levels if result.level == level)


def _check_good_end(levels: list[LevelResult], good: Commit, level: Level, logs: Path) -> None:
    if _result_of(levels, level).status != "passed":
        error = Failed(f"the set does not pass {level} at {good} either", "Name an older commit as the good one.")
        error.excerpt = failures.explained(failures.failed_levels(levels), logs).excerpt
        raise error


def _narrow_down(
    suspects: Suspects, failure: LevelResult, builds: _Builds, repository: _Repository, reporter: Reporter
) -> Bisection:
    def commit_of(sha: str) -> Commit:
        return find_commit(repository.history, sha, redact(repository.url))

    skipped = {}
    while sha := suspects.next_to_try():
        try:
            result = _result_of(builds.levels_at(commit_of(sha), failure.level), failure.level)
        except (Failed, BadInput) as error:
            result = LevelResult(level=failure.level, status="not run", reason=str(error).partition("\n")[0])
        if result.status == "passed":
            suspects.passed(sha)
        elif result.status == "failed":
            suspects.failed(sha)
            failure = result
        else:
            suspects.skipped(sha)
            skipped[sha] = result.reason
        reporter.note(f"{sha[:12]}: {result.level} {result.status}")
    also_possible = list(map(commit_of, suspects.others()))
    return Bisection(commit_of(suspects.first_bad), failure, skipped, also_possible, builds.count)


@explaining_errors()
def bisect(source: str, good_ref: str, bad_ref: str, options: Mapping[str, Any], reporter: Reporter) -> Bisection:
    """`options` are arguments of `api.build`."""
    recipes = arguments.load_recipes(reporter, options["recipes"], shipped_recipes=options["shipped_recipes"])
    name = known_name(source, recipes.movable_names(), "source or recipe")
    origin = _origin(recipes, name, options["sources"])
    others = origins.assignments(recipes, options["sources"], "--source")
    others.pop(name, None)
    options = {**options, "sources": arguments.as_texts(others)}
    required = options["require"]
    up_to = max(required, key=LADDER.index, default=options["up_to"])

    with scratch_folder() as scratch:
        repository = _open_repository(origin, scratch, reporter)
        good = find_commit(repository.history, good_ref, redact(origin.location))
        bad = find_commit(repository.history, bad_ref, redact(origin.location))
        bases = [find_commit(repository.history, sha, "") for sha in merge_bases(repository.history, good, bad)]
        if bases != [good]:
            reporter.note(f"{good} is on a side branch, so the good end is the merge base, {bases[0]}")
        suspects = Suspects(repository.history, good, bad)
        builds = _Builds(name, repository, scratch, options, reporter)
        builds.state_cost(bad, suspects)
        failure = _failure_to_find(builds.levels_at_end(bad, up_to), bad, required, reporter.logs)
        for base in bases:
            _check_good_end(builds.levels_at_end(base, failure.level), base, failure.level, reporter.logs)
        return _narrow_down(suspects, failure, builds, repository, reporter)
