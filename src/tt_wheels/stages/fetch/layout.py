"""Put a source's files, unpatched, into a working tree."""

import os
import shutil
from pathlib import Path

from tt_wheels.host import git
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import digest_of, emptied
from tt_wheels.host.process import Runner
from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceRecord
from tt_wheels.stages.fetch import mirror
from tt_wheels.stages.fetch.located import LocatedSource, used_files, used_folders
from tt_wheels.stages.fetch.version import with_version


def _clone(runner: Runner, cache: StageCache, job: Job, record: SourceRecord, whole: bool) -> tuple[Path, str]:
    """A cached clone that stands at the commit, and that commit's full name."""
    folders = used_folders(job)
    history = whole or not record.version or not job.recipe.tree
    clone = cache.folder / "clones" / digest_of([record.location, folders, history, whole])[:16]
    url = job.origin.location
    commit = git.check_out(runner, url, record.commit or "", clone, folders=folders, history=history, whole=whole)
    os.utime(clone)
    return clone, commit


def _give_history(runner: Runner, repository: Path, commit: str, tree: Path) -> None:
    """Builds run `git describe` and `git ls-files`, and some refuse a worktree, so the tree gets a real clone."""
    spare = emptied(tree.with_name(f"{tree.name}.clone"))
    git.git(runner, spare, "clone", "--quiet", "--no-checkout", "--", repository, ".")
    shutil.rmtree(tree / ".git", ignore_errors=True)
    (spare / ".git").rename(tree / ".git")
    spare.rmdir()
    git.git(runner, tree, "update-ref", "--no-deref", "HEAD", commit)
    git.git(runner, tree, "read-tree", commit)


def lay_out(
    runner: Runner, cache: StageCache, job: Job, located: LocatedSource, tree: Path, *, whole: bool
) -> SourceRecord:
    """Files in `tree` that no source put there stay. A `whole` clone has every blob and all history."""
    record = located.record
    if located.archive:
        unpack = ["tar", "--extract", "--strip-components=1", "--no-same-owner", "--no-same-permissions"]
        runner.run([*unpack, "--file", located.archive], cwd=tree)
        return with_version(job, record, tree)
    pristine = Path(job.origin.location)
    if record.kind == "git":
        pristine, commit = _clone(runner, cache, job, record, whole)
        record = with_version(job, record.model_copy(update={"commit": commit}), pristine)
    patched: list[str] = []
    for patch in job.patches:
        patched += patch.files
    mirror.mirror(pristine, used_files(job, pristine), tree, also_owned=patched)
    if record.commit and not job.recipe.tree and (pristine / ".git").exists():
        _give_history(runner, pristine, record.commit, tree)
    os.utime(tree)
    return record
