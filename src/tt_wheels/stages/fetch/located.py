"""What a source is now, as far as that is known without its tree.

This needs no network for a release, a tag or a commit that was seen before.
"""

from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.host import git, index
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import sha256_of
from tt_wheels.host.process import Runner
from tt_wheels.host.redact import redact
from tt_wheels.recipe.job import Job, Origin
from tt_wheels.recipe.licences import licence_files
from tt_wheels.records import SourceRecord
from tt_wheels.stages.fetch import mirror
from tt_wheels.stages.fetch.version import with_version


@dataclass(frozen=True)
class LocatedSource:
    record: SourceRecord
    archive: Path | None = None


def used_folders(job: Job) -> list[str]:
    """Empty if the whole source is used."""
    if job.recipe.tree:
        return job.recipe.tree.folders
    return []


def used_files(job: Job, folder: Path) -> list[str]:
    names = mirror.list_files(folder, used_folders(job))
    if job.recipe.tree:
        return sorted({*names, *licence_files(folder)})
    return names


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
            file = index.find_release(runner, job.target, origin.location, origin.version or "", binary=binary)
            pinned = index.Download(file.url, origin.sha256 or file.sha256)
            return file.filename, index.download(runner, pinned, folder)

    inputs = {"project": origin.location, "version": origin.version, "sha256": origin.sha256, "wheel": binary}
    if binary and not origin.sha256:  # a hash names one file, and a version only one for each Python
        inputs["python"] = job.target.python
    entry = cache.get_or_make("download", inputs, tuple[str, str], download)
    name, sha256 = entry.record
    return LocatedSource(_record_of(origin).model_copy(update={"sha256": sha256}), entry.folder / name)


def _commit_of(cache: StageCache, job: Job) -> str:
    origin = job.origin
    ref = origin.ref or "HEAD"
    if git.is_full_commit(ref):
        return ref

    def look_up(_: Path) -> tuple[str, bool]:
        with cache.reporter.step(f"{job.name}: look up {origin}") as runner:
            return git.look_up(runner, origin.location, ref)

    def outdated_by(answer: tuple[str, bool]) -> list[str]:
        _, can_move = answer
        return [ref] if can_move else []

    inputs = {"url": redact(origin.location), "ref": origin.ref}
    commit, _ = cache.get_or_make("ref", inputs, tuple[str, bool], look_up, outdated_by=outdated_by).record
    return commit


def _state_of_folder(job: Job, folder: Path) -> dict[str, object]:
    if (folder / ".git").exists():
        opened = git.git(Runner(), folder, "rev-parse", check=False)
        if not opened.ok:
            raise opened.failure(f"git cannot read {folder}, so its commit is unknown.")
    state: dict[str, object] = {"sha256": mirror.digest(folder, used_files(job, folder))}
    if git.ask(folder, "ls-files", "--", *used_folders(job)):
        used = ["."]
        if job.recipe.tree:
            used = [*used_folders(job), *licence_files(folder)]
        state["commit"] = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")
        state["dirty"] = bool(git.ask(folder, "status", "--porcelain", "--", *used))
    return state


def locate(cache: StageCache, job: Job) -> LocatedSource:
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
    record = record.model_copy(update=_state_of_folder(job, path))
    return LocatedSource(with_version(job, record, path))
