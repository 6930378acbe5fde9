"""Take the official wheel from the index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels import source as fetch
from tt_wheels.builders.base import Builder
from tt_wheels.builders.workspace import Workspace
from tt_wheels.recipe.job import Job, Origin
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata


@dataclass(frozen=True)
class DownloadedWheel:
    file: Path
    sha256: str | None


class OfficialBuilder(Builder[DownloadedWheel]):
    label = "release"
    is_official = True
    links_to_its_tree = False

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.official) and asked != "source"

    def adopt(self, job: Job) -> Job:
        assert job.official
        origin = Origin("index", job.name, version=job.official.version, sha256=job.official.sha256)
        return replace(job, origin=origin)

    def locate(self, cache: StepCache, job: Job, outputs: Sequence[Path] = ()) -> fetch.LocatedSource:
        return fetch.download_release(cache, job, binary=True)

    def lay_out(self, cache: StepCache, workspace: Workspace, located: fetch.LocatedSource) -> SourceFacts:
        assert located.archive
        return SourceFacts(source=located.record, requirements=requirements(read_metadata(located.archive)))

    def request(self, workspace: Workspace, located: fetch.LocatedSource, facts: SourceFacts) -> DownloadedWheel:
        assert located.archive
        return DownloadedWheel(located.archive, located.record.sha256)

    def build(self, reporter: Reporter, request: DownloadedWheel, out: Path) -> RawWheel:
        link_or_copy(request.file, out / request.file.name)
        return RawWheel(file=request.file.name)

    def steps(self, workspace: Workspace) -> list[str]:
        return []

    def described(self, source: SourceRecord) -> str:
        return "official binary"
