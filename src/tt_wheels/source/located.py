"""Identify a source's present state, as far as that can be done without copying it.

This needs no network for a release, a tag or a commit that was seen before.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tt_wheels.errors import BadInput, Error
from tt_wheels.network import git_remote, index
from tt_wheels.network.settings import resolver_inputs
from tt_wheels.recipe.job import Job, Origin
from tt_wheels.records import SourceRecord
from tt_wheels.source import git_state
from tt_wheels.source.copying import SourceChanged
from tt_wheels.source.file_hashes import FileHashes
from tt_wheels.source.file_stat import mtime_of
from tt_wheels.source.listing import Listing, Selection, is_tracked, licence_files, list_folder, pathspecs
from tt_wheels.source.omissions import omissions, printable, unused_globs
from tt_wheels.source.version import with_version
from tt_wheels.system import git
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.files import digest_of, sha256_of
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target
from tt_wheels.system.redact import redact

_WARNINGS = "warnings.txt"
# make and Cython decide by the files' times whether to generate a file again.
_COMPARE_TIMES = ("Makefile", "makefile", "Makefile.in", ".mk", ".pyx")


@dataclass(frozen=True)
class LocatedSource:
    record: SourceRecord
    archive: Path | None = None
    warnings: Sequence[str] = ()
    tags: str | None = None
    """A digest of a git host's tags, if they were asked for."""
    repositories: dict[str, git_state.GitState] = field(default_factory=dict)
    """The checkout and the submodules of a local folder, by their place in it."""
    ignored: Sequence[str] = ()
    """The files of a local folder that git ignores, and that its build gets all the same."""
    order_of_times: str = ""
    """A digest of the order in which a local folder's files were written, if its build may compare their times."""


@dataclass(frozen=True)
class _DownloadRequest:
    project: str
    version: str
    binary: bool
    sha256: str | None
    target: Target | None
    indexes: str | None
    """Without a hash, the target and the indexes decide which file is taken."""


@dataclass(frozen=True)
class _RefRequest:
    url: str
    ref: str


def used_paths(job: Job, folder: Path) -> list[str]:
    """Return the parts of the source that the recipe uses, or nothing if it uses all."""
    if not job.recipe.tree:
        return []
    return [*job.recipe.tree.folders, *licence_files(folder)]


def file_hashes_of(cache: StepCache) -> FileHashes:
    return FileHashes(cache.folder / "work/hashes/files.json")


def ignored_contents(cache: StepCache, located: LocatedSource) -> dict[str, str]:
    """Return the sha256 of each ignored file."""
    states = file_hashes_of(cache).states() if located.ignored else {}
    return {name: states[name][0] for name in located.ignored if isinstance(states.get(name), tuple)}


def runs_a_build(job: Job) -> bool:
    """Tell whether the source's own code makes the wheel. Otherwise we only pack its files."""
    return not job.recipe.tree and not job.recipe.archive


def keeps_times(job: Job) -> bool:
    """Tell whether the copy of a folder has the user's file times. An old time would hide a change from Ninja."""
    return runs_a_build(job) and not job.recipe.compile


def place_in_checkout(job: Job) -> str:
    """Return the path to a source's folder from the top of a larger checkout, with a closing slash, or "".

    Such a checkout is copied whole, since the build may ask git or read `../README.md`.
    """
    folder = Path(job.origin.location)
    if job.origin.kind != "path" or not runs_a_build(job) or not folder.is_dir():
        return ""
    if (folder / ".git").exists() or not is_tracked(folder):
        return ""
    return git.ask(folder, "rev-parse", "--show-prefix") or ""


def folder_above(folder: Path, place: str) -> Path:
    """Return the folder from which `place` leads to `folder`."""
    return [folder, *folder.parents][place.count("/")]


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
    """Describe a source from its pin, or from a local folder's tags and metadata. Nothing is hashed or fetched."""
    record = _record_of(job.origin)
    folder = Path(job.origin.location)
    if record.kind != "path" or not folder.is_dir():
        return record
    if not record.version and (folder / ".git").exists():
        record = record.model_copy(update={"commit": git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")})
    return with_version(job, record, folder)


def download_release(cache: StepCache, job: Job, *, binary: bool) -> LocatedSource:
    origin = job.origin
    kind = "the official wheel" if binary else "the sdist"

    def download(folder: Path) -> tuple[str, str]:
        with cache.reporter.step(f"{job.name}: download {kind} of {origin.version}") as runner:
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


def _look_up(cache: StepCache, name: str, origin: Origin) -> tuple[str, bool]:
    """Return the commit, and whether the ref can move."""
    ref = origin.ref or "HEAD"
    if git.is_full_commit(ref):
        return ref, False

    def look_up(_: Path) -> tuple[str, bool]:
        with cache.reporter.step(f"{name}: look up {origin}") as runner:
            return git_remote.look_up(runner, origin.location, ref)

    request = _RefRequest(redact(origin.location), ref)
    stored = cache.get("ref", request, tuple[str, bool])
    if stored and not stored.record[1]:
        return stored.record
    return cache.make("ref", request, tuple[str, bool], look_up).record


def commit_of(cache: StepCache, name: str, origin: Origin) -> str:
    return _look_up(cache, name, origin)[0]


def _locate_commit(cache: StepCache, job: Job, record: SourceRecord) -> LocatedSource:
    commit, can_move = _look_up(cache, job.name, job.origin)
    tags = None
    if can_move or not job.origin.is_remote:  # a pinned commit on another host must not need the network
        with contextlib.suppress(Error):  # the clone may have the commit all the same
            tags = digest_of(git_remote.list_tags(Runner(), job.origin.location))
    return LocatedSource(record.model_copy(update={"commit": commit}), tags=tags)


def _is_dirty(listing: Listing, selection: Selection) -> bool:
    if listing.has_untracked:
        return True
    paths = pathspecs(selection.only or [selection.project or "."], selection.outputs)
    status = ["status", "--porcelain", "--untracked-files=no", "--", *paths]
    return bool(git.git(Runner(), listing.folder, *status, as_user=True).stdout)


def _order_of_times(job: Job, listing: Listing) -> str:
    """Digest the order of the files' times. Most builds never compare times, and there a `touch` must cost nothing."""
    if not keeps_times(job):
        return ""
    if not any(name.endswith(_COMPARE_TIMES) and not name.startswith(("doc/", "docs/")) for name in listing.files):
        return ""
    by_time: dict[float, list[str]] = {}
    for name, packed in listing.files.items():
        by_time.setdefault(mtime_of(packed), []).append(name)
    return digest_of([sorted(by_time[mtime]) for mtime in sorted(by_time)])


def _names_inside(folder: Path, paths: Sequence[Path]) -> list[str]:
    names = []
    for path in map(Path.resolve, paths):
        if folder in path.parents:
            names.append(path.relative_to(folder).as_posix())
    return names


def _unseen_checkout(job: Job, listing: Listing) -> list[str]:
    """Warn of a new folder in a checkout. An unpacked sdist or an ignored folder has no use for that checkout."""
    folder = listing.folder
    if "" in listing.repositories or not runs_a_build(job) or "PKG-INFO" in listing.files:
        return []
    top = git.ask(folder, "rev-parse", "--show-toplevel")
    if not top or git.git(Runner(), folder, "check-ignore", ".", check=False, as_user=True).ok:
        return []
    return [f"git tracks no file of {printable(str(folder))}, so it is built as a folder without git; `git add` it"]


def _selection(job: Job, folder: Path, outputs: Sequence[Path]) -> Selection:
    place = place_in_checkout(job)
    return Selection(
        only=used_paths(job, folder),
        project=place,
        outputs=_names_inside(folder_above(folder, place), outputs),
        # A compile makes its own output, and a `tree` recipe would ship whatever a run of the models left.
        with_ignored=not job.recipe.compile and not job.recipe.tree,
        unused=unused_globs(job),
    )


def listed_files(job: Job, outputs: Sequence[Path]) -> list[str]:
    """Return the files that a build would take from a local checkout, without reading them."""
    folder = Path(job.origin.location).resolve()
    return list(list_folder(folder, _selection(job, folder, [cache_root(), *outputs])).files)


def _locate_folder(cache: StepCache, job: Job, folder: Path, outputs: Sequence[Path]) -> LocatedSource:
    selection = _selection(job, folder, [cache.root, *outputs])
    place = selection.project
    top = folder_above(folder, place)
    listed_at = time.time()
    try:
        listing = list_folder(top, selection)
        digest = file_hashes_of(cache).update(listing, listed_at)
    except FileNotFoundError as error:
        raise SourceChanged(Path(error.filename)) from None
    state: dict[str, object] = {"sha256": digest}
    # Only now, so that a file which is saved in between can never pass for part of a clean commit.
    if "" in listing.repositories:
        state["commit"] = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")
        state["dirty"] = _is_dirty(listing, selection)
    return LocatedSource(
        with_version(job, _record_of(job.origin).model_copy(update=state), folder),
        warnings=[*omissions(job, listing, place), *_unseen_checkout(job, listing)],
        repositories={name: git_state.of_checkout(top / name) for name in listing.repositories},
        ignored=listing.ignored,
        order_of_times=_order_of_times(job, listing),
    )


def locate(cache: StepCache, job: Job, outputs: Sequence[Path]) -> LocatedSource:
    """Identify the job's source. `outputs` are the folders that this run writes to, which never count as source."""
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
