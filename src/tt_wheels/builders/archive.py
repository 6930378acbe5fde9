"""Pack a binary release, such as a toolchain, as a wheel. Repair then vendors the libraries of its programs."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels import patching
from tt_wheels import source as sources
from tt_wheels.builders.base import Builder
from tt_wheels.builders.folders import put_file
from tt_wheels.builders.workspace import Workspace
from tt_wheels.errors import BadInput, Failed
from tt_wheels.network import download
from tt_wheels.recipe import model, shipped
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts, SourceRecord, TreeState
from tt_wheels.source.listing import licence_files
from tt_wheels.source.omissions import printable
from tt_wheels.system.cache.keys import code_digest, unkeyed
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.metadata import new_wheel

_LICENCE_TEXTS = shipped.RECIPES / "licences"
_RELEASE_NUMBER = re.compile(r"\d+(\.\d+)*")


@dataclass(frozen=True)
class _DownloadRequest:
    sha256: str
    url: str = unkeyed("the hash names the file")


@dataclass(frozen=True)
class ArchiveRequest:
    name: str
    version: str
    release: str
    summary: str
    rules: model.Archive
    source: TreeState
    tree: Path
    licence_texts: dict[str, bytes]
    code: str


def _rules(job: Job) -> model.Archive:
    assert job.recipe.archive
    return job.recipe.archive


def _download(cache: StepCache, job: Job) -> sources.LocatedSource:
    origin = job.origin
    if not origin.sha256:
        raise BadInput(f"{job.name} is {origin}, so it has no pin of its own", "Move that wheel's pin instead.")
    request = _DownloadRequest(origin.sha256, origin.location)

    def make(folder: Path) -> str:
        name = download.file_name(request.url)
        with cache.reporter.step(f"{job.name}: download {origin}") as runner:
            download.download(runner, request.url, folder / name, {"sha256": request.sha256})
        return name

    entry = cache.get_or_make("download", request, str, make)
    record = SourceRecord(kind="url", location=redact(origin.location), version=origin.version, sha256=origin.sha256)
    return sources.LocatedSource(record, entry.folder / entry.record)


def _printed_version(runner: Runner, job: Job, tree: Path) -> str:
    rules = _rules(job)
    program, *arguments = rules.version_command
    if not (tree / program).is_file():
        raise BadInput(f"{job.origin} has no {program}", f"Name a release archive of {job.name}, or its folder.")
    process = runner.run([tree / program, *arguments], check=False, timeout=60)
    if not process.ok:
        raise process.failure(
            "Take the archive for this CPU and distribution, and install the libraries that it links."
        )
    found = re.search(rules.version_pattern, process.stdout)
    if not found:
        first_line = process.stdout.partition("\n")[0]
        raise BadInput(
            f"{program} of {job.origin} prints `{first_line}`, which is no version of {job.name}",
            f"Name a release archive of {job.name}.",
        )
    return found[1]


def _checked_version(runner: Runner, job: Job, tree: Path) -> str:
    """Return the version that a local copy's own program prints, since that copy has no pinned hash."""
    printed = _printed_version(runner, job, tree)
    wanted = job.origin.version
    if wanted and printed != wanted:
        raise Failed(
            f"{job.origin} is {job.name} {printed}, and the set needs {wanted}", f"Name the archive of {wanted}."
        )
    return printed


def _as_release(source: SourceRecord, release: str) -> SourceRecord:
    """Return the record with the release's name as its ref. A name such as 1.2-topic is no version for a wheel."""
    number = _RELEASE_NUMBER.search(release)
    version = number[0] if number else "0"
    return source.model_copy(update={"ref": release, "version": version, "exact": True})


def _entries(folder: Path, top: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield all but the folders. A link to a folder is followed, unless it points outside or makes a loop."""
    above = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        target = Path(os.path.realpath(entry))
        if target.is_dir() and target.is_relative_to(top) and target not in above:
            yield from _entries(entry, top, above)
        else:
            yield entry


def _add_files(wheel: Wheel, top: Path, rules: model.Archive) -> list[str]:
    """Add the release's files to the wheel, and return warnings."""
    warnings = []
    for entry in _entries(top, top):
        name = entry.relative_to(top)
        target = Path(os.path.realpath(entry))
        if matches_any(str(name), rules.exclude):
            continue
        if target.is_file() and target.is_relative_to(top):
            put_file(wheel, str(rules.into / name), target)
        else:
            warnings.append(f"{printable(str(name))} is left out: it is a link that leads to no file of the archive")
    return warnings


def _licence_texts(job: Job) -> dict[str, bytes]:
    available = {text.stem: text for text in _LICENCE_TEXTS.glob("*.txt")}
    texts = {}
    for name in _rules(job).licences:
        if name not in available:
            raise BadInput(
                f"{job.name}: tt-wheels has no text of the licence {name}",
                f"In `licences`, choose from {', '.join(sorted(available))}.",
            )
        texts[available[name].name] = available[name].read_bytes()
    return texts


def _add_licences_and_source(wheel: Wheel, request: ArchiveRequest) -> None:
    rules = request.rules
    texts = dict(request.licence_texts)
    for name in licence_files(request.tree):
        texts[name] = (request.tree / name).read_bytes()
    fields = []
    if rules.licences:
        fields.append(f"License: {', '.join(rules.licences)}")
    for name, text in texts.items():
        wheel.put(f"{wheel.dist_info}/licenses/{name}", text)
        fields.append(f"License-File: {name}")
    if rules.source_code:
        url = rules.source_code.replace("{version}", request.release)
        fields.append(f"Project-URL: Source, {url}")
    metadata = f"{wheel.dist_info}/METADATA"
    lines = "".join(f"{field}\n" for field in fields)
    wheel.put(metadata, wheel.read(metadata) + lines.encode())


class ArchiveBuilder(Builder[ArchiveRequest]):
    label = "archive"
    links_to_its_tree = False

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.recipe.archive)

    def adopt(self, job: Job) -> Job:
        """Turn off --slim. It would strip the binaries for other CPUs, which a toolchain's linker needs."""
        return replace(job, slim=False)

    def locate(self, cache: StepCache, job: Job, outputs: Sequence[Path] = ()) -> sources.LocatedSource:
        if job.origin.kind == "url":
            return _download(cache, job)
        return super().locate(cache, job, outputs)

    def lay_out(self, cache: StepCache, workspace: Workspace, located: sources.LocatedSource) -> SourceFacts:
        job = workspace.job
        with cache.reporter.step(f"{job.name}: unpack {job.origin}") as runner:
            self.clear_tree(workspace)
            copied = sources.lay_out(runner, cache, job, located, workspace.tree)
            if job.origin.kind == "url":
                release = job.origin.version or ""
            else:
                release = _checked_version(runner, job, workspace.tree)
            source = _as_release(copied.record, release)
            results = patching.apply_all(runner, job.patches, workspace.tree, source.version)
        tree = sources.tree_state(job, copied, workspace.tree)
        return SourceFacts(source=source, tree=tree, patches=results, warnings=copied.warnings)

    def request(self, workspace: Workspace, located: sources.LocatedSource, facts: SourceFacts) -> ArchiveRequest:
        job = workspace.job
        return ArchiveRequest(
            name=job.name,
            version=facts.source.version or "0",
            release=facts.source.ref or "",
            summary=job.recipe.summary,
            rules=_rules(job),
            source=facts.tree,
            tree=workspace.tree,
            licence_texts=_licence_texts(job),
            code=code_digest(),
        )

    def build(self, reporter: Reporter, request: ArchiveRequest, out: Path) -> RawWheel:
        with (
            reporter.step(f"{request.name}: pack {request.rules.into}"),
            new_wheel(request.name, request.version, request.summary, []) as wheel,
        ):
            warnings = _add_files(wheel, request.tree.resolve(), request.rules)
            _add_licences_and_source(wheel, request)
            return RawWheel(file=wheel.save(out).name, warnings=warnings)

    def steps(self, workspace: Workspace) -> list[str]:
        return [*super().steps(workspace), f"pack into {_rules(workspace.job).into}"]

    def described(self, source: SourceRecord) -> str:
        if source.kind == "url":
            return "repacked from the binary release"
        return "repacked from local binaries"
