"""The builder of the overlay route, and the cached step that chooses between it and a compile."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels import source as sources
from tt_wheels.builders.base import Builder, LaidOver
from tt_wheels.builders.official import DownloadedWheel, OfficialBuilder
from tt_wheels.builders.overlay import changes, choice
from tt_wheels.builders.overlay.choice import Layer, NeedsCompile
from tt_wheels.builders.workspace import Workspace
from tt_wheels.errors import Failed
from tt_wheels.recipe.job import Job
from tt_wheels.records import Overlaid, RawWheel, Record, SourceFacts, SourceRecord
from tt_wheels.source import LocatedSource, SourceChanged
from tt_wheels.source.version import with_upstream_version, with_version
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter


class OverlayBuilder(Builder[DownloadedWheel]):
    label = "overlay"
    is_official = True
    links_to_its_tree = False
    work_folder = "work/overlay"

    def __init__(self, layer: Layer, official: LocatedSource | None = None) -> None:
        """A dry run has no `official`."""
        self._layer = layer
        self._official = official

    def takes(self, job: Job, asked: str | None) -> bool:
        return False  # only the tree can tell, so the builder that would compile it hands it over

    def clear_tree(self, workspace: Workspace) -> None:
        """The copy stays, so that the next edit writes one file."""
        workspace.top.mkdir(parents=True, exist_ok=True)

    def tidy(self, workspace: Workspace) -> None:
        return

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> DownloadedWheel:
        assert self._official
        return OfficialBuilder().request(workspace, self._official, facts)

    def build(self, reporter: Reporter, request: DownloadedWheel, out: Path) -> RawWheel:
        return OfficialBuilder().build(reporter, request, out)

    def laid_over(self, workspace: Workspace, facts: SourceFacts) -> LaidOver:
        release = self._layer.release
        assert self._official and release.version and release.commit and self._official.record.sha256
        record = Overlaid(release=release.version, commit=release.commit, sha256=self._official.record.sha256)
        return LaidOver(record, self._layer.members, workspace.folders, facts.tree)

    def steps(self, workspace: Workspace) -> list[str]:
        release = self._layer.release.version
        files = [f"lay {name} over it, if it ships that file" for name in self._layer.members]
        return [*super().steps(workspace), f"take the official wheel of {release}", *files]

    def described(self, source: SourceRecord) -> str:
        return f"official binary of {self._layer.release.version}"


class _Choice(Record):
    layer: Layer | None = None
    why_compiled: str = ""
    is_provisional: bool = False


@dataclass(frozen=True)
class _ChoiceRequest:
    job: Job
    source: LocatedSource
    code: str


def _check_can_be_compared(job: Job) -> None:
    if job.own_build_key:
        raise NeedsCompile(job.own_build_key)
    is_checkout = job.origin.kind == "git" or (Path(job.origin.location) / ".git").exists()
    if not is_checkout or job.origin.subdirectory:
        raise NeedsCompile("it is not the top of a git checkout, so it cannot be compared with a release")


def _layer_of(
    runner: Runner, cache: StepCache, job: Job, record: SourceRecord, folder: Path, uncommitted: Collection[str]
) -> Layer:
    record, _ = with_upstream_version(runner, job, with_version(job, record, folder), folder)
    release = choice.find_release(cache, job, choice.release_version(job, record.version))
    tree = choice.differences(job, folder, release, uncommitted)
    members = choice.members_to_replace(job, release, tree)
    try:
        official = choice.download(cache, job, release)
    except Failed as error:
        if release.sha256:  # the pinned file is gone, or has changed
            raise
        raise NeedsCompile(str(error), is_provisional=True) from None
    assert official.archive
    layer = Layer(release=release, members=members)
    choice.check_against_wheel(job, layer, tree, official.archive)
    return layer


def _find_layer(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, outputs: Sequence[Path]) -> Layer:
    _check_can_be_compared(job)
    if job.origin.kind == "git":
        with sources.checked_out(runner, cache, job, located) as clone:
            return _layer_of(runner, cache, job, located.record, clone, [])
    folder = Path(job.origin.location)
    if not located.record.commit:
        raise NeedsCompile("it has no commit, so it cannot be compared with a release")
    uncommitted = changes.uncommitted(folder, sources.listed_files(job, outputs))
    layer = _layer_of(runner, cache, job, located.record, folder, uncommitted)
    if sources.locate(cache, job, outputs).record != located.record:
        raise SourceChanged(folder)
    return layer


def overlay_for(cache: StepCache, job: Job, located: LocatedSource, outputs: Sequence[Path]) -> OverlayBuilder:
    """Return the builder that lays this source over its release, or raise `NeedsCompile`."""

    def choose(_: Path) -> _Choice:
        with cache.reporter.step(f"{job.name}: compare {job.origin} with its release") as runner:
            try:
                return _Choice(layer=_find_layer(runner, cache, job, located, outputs))
            except NeedsCompile as reason:
                return _Choice(why_compiled=str(reason), is_provisional=reason.is_provisional)

    request = _ChoiceRequest(job, located, code_digest())
    entry = cache.get("route", request, _Choice)
    if not entry or entry.record.is_provisional:
        entry = cache.make("route", request, _Choice, choose)
    chosen = entry.record
    if not chosen.layer:
        raise NeedsCompile(chosen.why_compiled)
    return OverlayBuilder(chosen.layer, choice.download(cache, job, chosen.layer.release))


def foreseen_overlay(job: Job, outputs: Sequence[Path]) -> OverlayBuilder:
    """The same for a dry run, from a local checkout alone. Its own tag stands in for upstream's."""
    _check_can_be_compared(job)
    record = sources.quick_record(job)
    folder = Path(job.origin.location)
    if job.origin.kind != "path":
        raise NeedsCompile("only the fetched tree can tell whether one will do")
    version = choice.release_version(job, record.version)
    release = choice.pinned_release(job, version)
    if not release.commit:
        release = release.model_copy(update={"commit": job.source.tag.replace("{version}", version)})
    tree = choice.differences(job, folder, release, changes.uncommitted(folder, sources.listed_files(job, outputs)))
    return OverlayBuilder(Layer(release=release, members=choice.members_to_replace(job, release, tree)))
