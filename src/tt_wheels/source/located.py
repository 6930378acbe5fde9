"""What a source is now, as far as that is known without its tree.

This needs no network for a release, a tag or a commit that was seen before.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.errors import BadInput, Error
from tt_wheels.network import git_remote, index
from tt_wheels.network.settings import resolver_inputs
from tt_wheels.recipe.job import Job, Origin
from tt_wheels.records import SourceRecord
from tt_wheels.source.file_hashes import FileHashes
from tt_wheels.source.listing import Listing, licence_files, list_folder, pathspecs
from tt_wheels.source.mirror import SourceChanged
from tt_wheels.source.version import with_version
from tt_wheels.system import git
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import digest_of, sha256_of
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target
from tt_wheels.system.redact import redact

_WARNINGS = "warnings.txt"


@dataclass(frozen=True)
class LocatedSource:
    record: SourceRecord
    archive: Path | None = None
    warnings: Sequence[str] = ()
    tags: str | None = None
    """A digest of the repository's tags, if they were looked at."""


@dataclass(frozen=True)
class _DownloadRequest:
    project: str
    version: str
    binary: bool
    sha256: str | None
    target: Target | None
    indexes: str | None
    """Without a hash, the target and the indexes decide which file it is."""


@dataclass(frozen=True)
class _RefRequest:
    url: str
    ref: str


def used_paths(job: Job, folder: Path) -> list[str]:
    """Empty if the whole source is used."""
    if not job.recipe.tree:
        return []
    return [*job.recipe.tree.folders, *licence_files(folder)]


def file_hashes_of(cache: StepCache) -> FileHashes:
    return FileHashes(cache.folder / "work/ledger/files.json")


def omissions(job: Job, listing: Listing) -> list[str]:
    """A warning for each part of the source that the copy does not have, unless the recipe has no use for it."""
    unused = list(job.recipe.ignores)
    if job.recipe.tree:
        unused += job.recipe.tree.exclude
    warnings = []
    for name in listing.empty_submodules:
        if not matches_any(f"{name}/", unused):
            warnings.append(
                f"the submodule {name} is empty, so none of its files is in the wheel; "
                "build a checkout in which `git submodule update --init --recursive` was run"
            )
    for name in listing.unfollowed_links:
        warnings.append(
            f"what the link {name} leads to is not copied: it may be left out, and its changes are not seen"
        )
    return warnings


def _record_of(origin: Origin) -> SourceRecord:
    return SourceRecord(
        kind=origin.kind,
        location=redact(origin.location),
        ref=origin.ref,
        subdirectory=origin.subdirectory,
        version=origin.version,
        exact=bool(origin.version) and not origin.is_past_version,
    )


def quick_record(job: Job) -> SourceRecord:
    """Return what the pin, or a local folder's tags and metadata, say of a source. Nothing is hashed or fetched."""
    record = _record_of(job.origin)
    folder = Path(job.origin.location)
    if record.kind != "path" or not folder.is_dir():
        return record
    if not record.version and (folder / ".git").exists():
        record = record.model_copy(update={"commit": git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")})
    return with_version(job, record, folder)


def download_release(cache: StepCache, job: Job, *, binary: bool) -> LocatedSource:
    origin = job.origin
    what = "the official wheel" if binary else "the sdist"

    def download(folder: Path) -> tuple[str, str]:
        with cache.reporter.step(f"{job.name}: download {what} of {origin.version}") as runner:
            release = index.find_release(runner, job.target, origin.location, origin.version or "", binary=binary)
            (folder / _WARNINGS).write_text("\n".join(release.warnings))
            return index.fetch(runner, release, folder, binary=binary, sha256=origin.sha256)

    request = _DownloadRequest(origin.location, origin.version or "", binary, origin.sha256, target=None, indexes=None)
    if not origin.sha256:
        request = replace(request, target=job.target, indexes=resolver_inputs()["indexes"])
    entry = cache.get_or_make("download", request, tuple[str, str], download)
    if (entry.folder / _WARNINGS).exists():
        for warning in (entry.folder / _WARNINGS).read_text().splitlines():
            cache.reporter.warn(f"{job.name}: {warning}")
    name, sha256 = entry.record
    return LocatedSource(_record_of(origin).model_copy(update={"sha256": sha256}), entry.folder / name)


def _commit_of(cache: StepCache, job: Job) -> tuple[str, bool]:
    """Return the commit, and whether the ref can move."""
    origin = job.origin
    ref = origin.ref or "HEAD"
    if git.is_full_commit(ref):
        return ref, False

    def look_up(_: Path) -> tuple[str, bool]:
        with cache.reporter.step(f"{job.name}: look up {origin}") as runner:
            return git_remote.look_up(runner, origin.location, ref)

    def outdated_by(answer: tuple[str, bool]) -> list[str]:
        _, can_move = answer
        return [ref] if can_move else []

    request = _RefRequest(redact(origin.location), ref)
    return cache.get_or_make("ref", request, tuple[str, bool], look_up, outdated_by=outdated_by).record


def _locate_commit(cache: StepCache, job: Job, record: SourceRecord) -> LocatedSource:
    commit, can_move = _commit_of(cache, job)
    tags = None
    if can_move or not job.origin.is_remote:  # a pinned commit on another host must not need the network
        with contextlib.suppress(Error):  # the clone may have the commit all the same
            tags = digest_of(git_remote.list_tags(Runner(), job.origin.location))
    return LocatedSource(record.model_copy(update={"commit": commit}), tags=tags)


def _is_dirty(listing: Listing, paths: Sequence[str]) -> bool:
    if listing.has_untracked:
        return True
    return bool(git.git(Runner(), listing.folder, "status", "--porcelain", "--untracked-files=no", "--", *paths).stdout)


def _names_inside(folder: Path, paths: Sequence[Path]) -> list[str]:
    names = []
    for path in map(Path.resolve, paths):
        if folder in path.parents:
            names.append(path.relative_to(folder).as_posix())
    return names


def _locate_folder(cache: StepCache, job: Job, folder: Path, outputs: Sequence[Path]) -> LocatedSource:
    used = used_paths(job, folder)
    left_out = _names_inside(folder, [cache.root, *outputs])
    listed_at = time.time()
    try:
        listing = list_folder(folder, used, left_out)
        digest = file_hashes_of(cache).update(listing, listed_at)
    except FileNotFoundError as error:
        raise SourceChanged(Path(error.filename)) from None
    state: dict[str, object] = {"sha256": digest}
    tags = None
    # Only now, so that a file which is saved in between can never pass for part of a clean commit.
    if listing.repositories:
        state["commit"] = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")
        state["dirty"] = _is_dirty(listing, pathspecs(used or ["."], left_out))
        tags = git.tags_state(folder)
    record = _record_of(job.origin).model_copy(update=state)
    return LocatedSource(with_version(job, record, folder), warnings=omissions(job, listing), tags=tags)


def locate(cache: StepCache, job: Job, outputs: Sequence[Path]) -> LocatedSource:
    """`outputs` are folders that we write to. They are no part of a source that they lie in."""
    record = _record_of(job.origin)
    if record.kind == "index":
        return download_release(cache, job, binary=False)
    if record.kind == "git":
        return _locate_commit(cache, job, record)
    path = Path(job.origin.location)
    if path.is_file():
        return LocatedSource(record.model_copy(update={"sha256": sha256_of(path)}), path)
    if not path.is_dir():
        raise BadInput(f"the source of {job.name}, {path}, does not exist", "Check `path` in its recipe.")
    return _locate_folder(cache, job, path.resolve(), outputs)
