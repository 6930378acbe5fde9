"""Find out what a source is now, and lay its files out in a tree of our own."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import parse_email
from packaging.version import InvalidVersion, Version

from tt_wheels.errors import BadInput
from tt_wheels.host import git, index
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import digest_of, emptied, sha256_of
from tt_wheels.host.process import Runner
from tt_wheels.host.pyproject import project_table
from tt_wheels.host.redact import redact
from tt_wheels.recipe.licences import licence_files
from tt_wheels.recipe.plan import Job
from tt_wheels.records import SourceRecord
from tt_wheels.stages.fetch import mirror


@dataclass(frozen=True)
class Found:
    """A source, as far as it is known without its tree."""

    record: SourceRecord
    archive: Path | None = None


def _folders(job: Job) -> list[str]:
    return job.recipe.tree.folders if job.recipe.tree else []


def _files(job: Job, folder: Path) -> list[str]:
    names = mirror.list_files(folder, _folders(job))
    if job.recipe.tree:
        names = sorted({*names, *licence_files(folder)})
    return names


def identify(shelf: StageCache, job: Job) -> Found:
    """Needs no network for a release, a tag or a commit that was seen before."""
    origin = job.origin
    record = SourceRecord(
        kind=origin.kind,
        location=redact(origin.location),
        ref=origin.ref,
        subdirectory=origin.subdirectory,
        version=origin.version,
        exact=bool(origin.version) and not origin.is_past_version,
    )
    if origin.kind == "index":
        archive, sha256 = _download(shelf, job)
        return Found(record.model_copy(update={"sha256": sha256}), archive)
    if origin.kind == "git" and git.is_full_commit(origin.ref or ""):
        return Found(record.model_copy(update={"commit": origin.ref}))
    if origin.kind == "git":

        def look_up(_: Path) -> tuple[str, bool]:
            with shelf.reporter.step(f"{job.name}: look up {origin}") as runner:
                return git.look_up(runner, origin.location, origin.ref or "HEAD")

        key = {"url": record.location, "ref": origin.ref}
        (commit, _), _ = shelf.stage("ref", key, tuple[str, bool], look_up, outdated_by=lambda r: ["ref"] * r[1])
        return Found(record.model_copy(update={"commit": commit}))
    path = Path(origin.location)
    if path.is_file():
        return Found(record.model_copy(update={"sha256": sha256_of(path)}), path)
    if not path.is_dir():
        raise BadInput(f"the source of {job.name}, {path}, does not exist", "Check `path` in its recipe.")
    if (path / ".git").exists() and not (opened := git.git(Runner(), path, "rev-parse", check=False)).ok:
        raise opened.failure(f"git cannot read {path}, so its commit is unknown.")
    state: dict[str, object] = {"sha256": mirror.digest(path, _files(job, path))}
    if git.ask(path, "ls-files", "--", *_folders(job)):
        state["commit"] = git.ask(path, "rev-parse", "--verify", "--quiet", "HEAD")
        used = [*_folders(job), *licence_files(path)] if job.recipe.tree else ["."]
        state["dirty"] = bool(git.ask(path, "status", "--porcelain", "--", *used))
    return Found(_with_version(job, record.model_copy(update=state), path))


def _download(shelf: StageCache, job: Job) -> tuple[Path, str]:
    origin, is_wheel = job.origin, job.route == "release"

    def make(folder: Path) -> tuple[str, str]:
        what = "the official wheel" if is_wheel else "the sdist"
        with shelf.reporter.step(f"{job.name}: download {what} of {origin.version}") as runner:
            file = index.find_release(runner, origin.location, origin.version or "", binary=is_wheel)
            return file.filename, index.download(runner, index.Download(file.url, origin.sha256 or file.sha256), folder)

    key = {"project": origin.location, "version": origin.version, "sha256": origin.sha256, "wheel": is_wheel}
    (name, sha256), folder = shelf.stage("download", key, tuple[str, str], make)
    return folder / name, sha256


def _stating(record: SourceRecord, version: object) -> SourceRecord:
    try:
        return record.model_copy(update={"version": Version(str(version)).public, "exact": True})
    except InvalidVersion:
        return record


def _with_version(job: Job, record: SourceRecord, folder: Path) -> SourceRecord:
    """Where the pin does not state the version, the tree does."""
    if record.version:
        return record
    if not (job.source.version or job.recipe.tree):  # nothing ties this source's versions to its tags
        return _stating(record, project_table(folder / record.subdirectory).get("version"))
    if (folder / "PKG-INFO").is_file():
        return _stating(record, parse_email((folder / "PKG-INFO").read_bytes())[0].get("version"))
    version, exact = git.nearest_version(folder, job.source.tag) if record.commit else (None, False)
    return record.model_copy(update={"version": version, "exact": exact})


def lay_out(runner: Runner, shelf: StageCache, job: Job, found: Found, tree: Path) -> SourceRecord:
    """Make `tree` hold the unpatched source. A compile's tree keeps its objects; any other starts empty."""
    record = found.record
    if job.route != "source" or not job.compiles:
        emptied(tree)
    tree.mkdir(parents=True, exist_ok=True)
    if found.archive:
        unpack = ["tar", "--extract", "--strip-components=1", "--no-same-owner", "--no-same-permissions"]
        runner.run([*unpack, "--file", found.archive], cwd=tree)
        return _with_version(job, record, tree)
    pristine = Path(job.origin.location)
    if record.kind == "git":
        history = job.compiles or not (record.version and job.recipe.tree)
        pristine = shelf.folder / "clones" / digest_of([record.location, _folders(job), history, job.compiles])[:16]
        commit = git.check_out(
            runner,
            job.origin.location,
            record.commit or "",
            pristine,
            folders=_folders(job),
            history=history,
            whole=job.compiles,
        )
        os.utime(pristine)
        record = _with_version(job, record.model_copy(update={"commit": commit}), pristine)
    patched = [name for patch in job.patches for name in patch.files]
    mirror.mirror(pristine, _files(job, pristine), tree, also_owned=patched)
    if record.commit and not job.recipe.tree and (pristine / ".git").exists():
        _give_history(runner, pristine, record.commit, tree)
    os.utime(tree)
    return record


def _give_history(runner: Runner, repository: Path, commit: str, tree: Path) -> None:
    """Builds run `git describe` and `git ls-files`, and some refuse a worktree, so the tree gets a real clone."""
    spare = emptied(tree.with_name(f"{tree.name}.clone"))
    git.git(runner, spare, "clone", "--quiet", "--no-checkout", "--", repository, ".")
    shutil.rmtree(tree / ".git", ignore_errors=True)
    (spare / ".git").rename(tree / ".git")
    spare.rmdir()
    git.git(runner, tree, "update-ref", "--no-deref", "HEAD", commit)
    git.git(runner, tree, "read-tree", commit)
