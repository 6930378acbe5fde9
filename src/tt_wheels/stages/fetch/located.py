"""What a source is now, as far as that is known without its tree.

This needs no network for a release, a tag or a commit that was seen before.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.globs import matches_any
from tt_wheels.host import git, git_remote, index
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import sha256_of
from tt_wheels.host.redact import redact
from tt_wheels.recipe.job import Job, Origin
from tt_wheels.recipe.licences import licence_files
from tt_wheels.records import SourceRecord
from tt_wheels.stages.fetch.ledger import Ledger
from tt_wheels.stages.fetch.listing import Listing, list_folder, pathspecs
from tt_wheels.stages.fetch.mirror import SourceChanged
from tt_wheels.stages.fetch.status import is_dirty
from tt_wheels.stages.fetch.version import with_version

_WARNINGS = "warnings.txt"


@dataclass(frozen=True)
class LocatedSource:
    record: SourceRecord
    archive: Path | None = None
    warnings: Sequence[str] = ()


def used_paths(job: Job, folder: Path) -> list[str]:
    """Empty if the whole source is used."""
    if not job.recipe.tree:
        return []
    return [*job.recipe.tree.folders, *licence_files(folder)]


def ledger_of(cache: StageCache) -> Ledger:
    return Ledger(cache.folder / "work/ledger/files.json")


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


def download_release(cache: StageCache, job: Job, *, binary: bool) -> LocatedSource:
    origin = job.origin
    what = "the official wheel" if binary else "the sdist"

    def download(folder: Path) -> tuple[str, str]:
        with cache.reporter.step(f"{job.name}: download {what} of {origin.version}") as runner:
            release = index.find_release(runner, job.target, origin.location, origin.version or "", binary=binary)
            (folder / _WARNINGS).write_text("\n".join(release.warnings))
            return index.fetch(runner, release, folder, binary=binary, sha256=origin.sha256)

    inputs = {"project": origin.location, "version": origin.version, "sha256": origin.sha256, "wheel": binary}
    if binary and not origin.sha256:  # a hash names one file, and a version only one for each Python
        inputs["python"] = job.target.python
    entry = cache.get_or_make("download", inputs, tuple[str, str], download)
    if (entry.folder / _WARNINGS).exists():
        for warning in (entry.folder / _WARNINGS).read_text().splitlines():
            cache.reporter.warn(f"{job.name}: {warning}")
    name, sha256 = entry.record
    return LocatedSource(_record_of(origin).model_copy(update={"sha256": sha256}), entry.folder / name)


def _commit_of(cache: StageCache, job: Job) -> str:
    origin = job.origin
    ref = origin.ref or "HEAD"
    if git.is_full_commit(ref):
        return ref

    def look_up(_: Path) -> tuple[str, bool]:
        with cache.reporter.step(f"{job.name}: look up {origin}") as runner:
            return git_remote.look_up(runner, origin.location, ref)

    def outdated_by(answer: tuple[str, bool]) -> list[str]:
        _, can_move = answer
        return [ref] if can_move else []

    inputs = {"url": redact(origin.location), "ref": origin.ref}
    commit, _ = cache.get_or_make("ref", inputs, tuple[str, bool], look_up, outdated_by=outdated_by).record
    return commit


def _names_inside(folder: Path, paths: Sequence[Path]) -> list[str]:
    names = []
    for path in map(Path.resolve, paths):
        if folder in path.parents:
            names.append(path.relative_to(folder).as_posix())
    return names


def _locate_folder(cache: StageCache, job: Job, folder: Path, outputs: Sequence[Path]) -> LocatedSource:
    used = used_paths(job, folder)
    left_out = _names_inside(folder, [cache.root, *outputs])
    listed_at = time.time()
    try:
        listing = list_folder(folder, used, left_out)
        summary = ledger_of(cache).update(listing, listed_at)
    except FileNotFoundError as error:
        raise SourceChanged(Path(error.filename)) from None
    state: dict[str, object] = {"sha256": summary.digest}
    # Only now, so that a file which is saved in between can never pass for part of a clean commit.
    if listing.repositories:
        state["commit"] = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")
        state["dirty"] = is_dirty(cache, listing, pathspecs(used or ["."], left_out), summary.all_stamps)
    record = _record_of(job.origin).model_copy(update=state)
    return LocatedSource(with_version(job, record, folder), warnings=omissions(job, listing))


def locate(cache: StageCache, job: Job, outputs: Sequence[Path]) -> LocatedSource:
    """`outputs` are folders that we write to. They are no part of a source that they lie in."""
    record = _record_of(job.origin)
    if record.kind == "index":
        return download_release(cache, job, binary=False)
    if record.kind == "git":
        return LocatedSource(record.model_copy(update={"commit": _commit_of(cache, job)}))
    path = Path(job.origin.location)
    if path.is_file():
        return LocatedSource(record.model_copy(update={"sha256": sha256_of(path)}), path)
    if not path.is_dir():
        raise BadInput(f"the source of {job.name}, {path}, does not exist", "Check `path` in its recipe.")
    return _locate_folder(cache, job, path.resolve(), outputs)
