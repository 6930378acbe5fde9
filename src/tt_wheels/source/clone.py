"""Keep one blobless clone of each repository, which all its recipes share."""

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tt_wheels.errors import Failed
from tt_wheels.network import git_remote
from tt_wheels.system import git
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import digest_of, emptied
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact

_UNKNOWN_COMMIT = re.compile(r"not\sour\sref|find\sremote\sref|unadvertised\sobject")
_DUMB_TRANSPORT = re.compile(r"dumb\shttp\stransport")


@dataclass(frozen=True)
class Wanted:
    url: str
    commit: str
    """It may be abbreviated."""
    folders: Sequence[str]
    """If given, only these folders and the top folder's files are checked out, and no submodule."""
    history: bool
    unused_submodules: Sequence[str] = ()
    """Globs of the submodules that are not fetched."""
    tags: str | None = None
    """A digest of the tags that the clone must have, if they are known."""


def _login_settings(url: str) -> list[str]:
    """Return the options that add the URL's login. The clone does not store it, so each fetch needs them."""
    if redact(url) == url:
        return []
    private = urlsplit(url)
    public = urlsplit(redact(url))
    # For the whole host, since submodules with relative URLs need it too.
    return ["-c", f"url.{private.scheme}://{private.netloc}/.insteadOf={public.scheme}://{public.netloc}/"]


def _run_checkout(runner: Runner, clone: Path, url: str, *arguments: str) -> None:
    """Run a command that writes files, and may have to fetch them."""
    settings = [*_login_settings(url), *git.as_options(git.filters_off(clone))]
    process = git.git(runner, clone, *settings, *arguments, check=False)
    if not process.ok:
        raise git_remote.failure(process, url)


def _has_commit(clone: Path, wanted: Wanted) -> bool:
    if wanted.history and wanted.tags and wanted.tags != digest_of(git_remote.list_tags(Runner(), str(clone))):
        return False
    if git.ask(clone, "for-each-ref", f"refs/with-history/{wanted.commit}*"):
        return True
    return not wanted.history and bool(git.ask(clone, "for-each-ref", f"refs/fetched/{wanted.commit}*"))


def _is_dumb_http_host(runner: Runner, clone: Path, url: str) -> bool:
    """Tell whether the host speaks only git's "dumb" HTTP, on which a blobless fetch never ends."""
    real_url = git.ask(clone, "ls-remote", "--get-url") or url
    if not real_url.startswith(("http://", "https://")):
        return False
    with tempfile.TemporaryDirectory() as scratch:
        git.git(runner, Path(scratch), "init", "--quiet")
        trial = ["fetch", "--depth=1", "--filter=tree:0", "--", redact(url), "HEAD"]
        process = git.git(runner, Path(scratch), *_login_settings(url), *trial, check=False)
    return bool(_DUMB_TRANSPORT.search(process.output))


def _fetch(runner: Runner, clone: Path, wanted: Wanted) -> None:
    git_remote.list_refs(runner, wanted.url, "HEAD")  # a fetch has no deadline, so check that the host answers
    is_full = git.is_full_commit(wanted.commit)
    is_shallow = (clone / ".git/shallow").exists()
    has_history = bool(git.ask(clone, "for-each-ref", "--count=1", "refs/with-history"))
    sends_everything = _is_dumb_http_host(runner, clone, wanted.url)
    with_history = wanted.history or has_history or sends_everything or not is_full

    options = ["--no-tags", "--depth=1"]
    if with_history:
        options = ["--prune", "--force"]
    if with_history and is_shallow:
        options.append("--unshallow")
    if not sends_everything:
        options.append("--filter=blob:none")
    refspec = wanted.commit if is_full else "+refs/heads/*:refs/remotes/origin/*"
    command = ["fetch", "--no-recurse-submodules", *options, "origin", refspec]
    if with_history:
        command.append("refs/tags/*:refs/tags/*")
    process = git.git(runner, clone, *_login_settings(wanted.url), *command, check=False)
    if not process.ok and _UNKNOWN_COMMIT.search(process.output) and wanted.commit in process.output:
        raise git_remote.no_such_ref(wanted.url, wanted.commit)
    if not process.ok:
        raise git_remote.failure(process, wanted.url)

    commit = git.ask(clone, "rev-parse", "--verify", "--quiet", f"{wanted.commit}^{{commit}}")
    if not commit:
        raise git_remote.no_such_ref(wanted.url, wanted.commit)
    kind = "with-history" if with_history else "fetched"
    git.git(runner, clone, "update-ref", f"refs/{kind}/{commit}", commit)


def _choose_folders(runner: Runner, clone: Path, folders: Sequence[str]) -> None:
    """Limit the next checkout to the folders. `git sparse-checkout` would first fetch the last commit's files."""
    names = [posixpath.normpath(folder) for folder in folders]
    patterns = ["/*"]
    if names and "." not in names:
        patterns.append("!/*/")
        for name in names:
            escaped = re.sub(r"[][*?\\]", r"\\\g<0>", name)
            patterns.append(f"/{escaped}")
    (clone / ".git/info").mkdir(exist_ok=True)
    (clone / ".git/info/sparse-checkout").write_text("\n".join([*patterns, ""]))
    git.git(runner, clone, "config", "core.sparseCheckout", "true")
    git.git(runner, clone, "config", "core.sparseCheckoutCone", "false")


def _submodule_settings(url: str) -> list[str]:
    """Return the options that fetch submodules by the same protocol as their parent."""
    if url.startswith(("/", "file:")):
        return ["-c", "protocol.file.allow=always"]
    host = re.match(r"https://(?:[^/@]*@)?([^/]+)", url)
    if not host:
        return []
    rule = f"url.https://{host[1]}/.insteadOf"
    return ["-c", f"{rule}=git@{host[1]}:", "-c", f"{rule}=ssh://git@{host[1]}/"]


def _update_submodules(runner: Runner, clone: Path, wanted: Wanted) -> None:
    git.git(runner, clone, "submodule", "sync", "--recursive")
    settings = _submodule_settings(git.ask(clone, "ls-remote", "--get-url") or wanted.url)
    update = ["submodule", "update", "--init", "--recursive", "--force"]
    unused = [f":(exclude){glob}" for glob in wanted.unused_submodules]
    _run_checkout(runner, clone, wanted.url, *settings, *update, "--", *unused)


def _fetch_if_missing(runner: Runner, clone: Path, wanted: Wanted) -> None:
    clone.mkdir(parents=True, exist_ok=True)
    for stale in clone.glob(".git/**/*.lock"):  # left by a killed git; our own lock keeps others out
        stale.unlink()
    git.git(runner, clone, "init", "--quiet")
    git.git(runner, clone, "config", "remote.origin.url", redact(wanted.url))
    if not _has_commit(clone, wanted):
        _fetch(runner, clone, wanted)


def check_out(runner: Runner, clone: Path, wanted: Wanted) -> None:
    _fetch_if_missing(runner, clone, wanted)
    _choose_folders(runner, clone, wanted.folders)
    _run_checkout(runner, clone, wanted.url, "checkout", "--quiet", "--force", "--detach", wanted.commit)
    # git exits with 0 from a checkout in which it could not read a file's object.
    missing = git.git(runner, clone, "ls-files", "--deleted").stdout.splitlines()
    if missing:
        raise Failed(f"{redact(wanted.url)} is missing the git object of {missing[0]}", "Run `git fsck` there.")
    if not wanted.folders and (clone / ".gitmodules").exists():
        _update_submodules(runner, clone, wanted)


def _is_damaged(clone: Path) -> bool:
    """Tell whether the clone is damaged. fsck accepts missing objects in a blobless clone, so refs are checked too."""
    if not all(os.access(folder, os.W_OK) for folder, _, _ in os.walk(clone)):
        return True
    if git.ask(clone, "for-each-ref") is None:
        return True
    return git.ask(clone, "fsck", "--no-dangling") is None


@contextlib.contextmanager
def _shared_clone(
    runner: Runner, cache: StepCache, wanted: Wanted, fill: Callable[[Runner, Path, Wanted], None]
) -> Iterator[Path]:
    repository = redact(wanted.url).rstrip("/").removesuffix(".git")
    # No recipe's name has an underscore.
    shared = StepCache(cache.root, f"git_{digest_of(repository)[:12]}", cache.reporter)
    clone = shared.folder / "git/clone"
    with shared.locked():
        is_reused = clone.exists()
        try:
            fill(runner, clone, wanted)
        except (Failed, PermissionError):
            if not is_reused or not _is_damaged(clone):
                raise
            cache.reporter.warn(f"{cache.name}: the cached clone of {repository} is damaged, and is fetched again")
            fill(runner, emptied(clone), wanted)
        os.utime(clone)
        yield clone


def checked_out(runner: Runner, cache: StepCache, wanted: Wanted) -> contextlib.AbstractContextManager[Path]:
    """Yield the clone, checked out at the wanted commit. No other run uses it during the block."""
    return _shared_clone(runner, cache, wanted, check_out)


@dataclass(frozen=True)
class CommitFiles:
    """The regular files of one commit. Each is fetched only when it is read."""

    runner: Runner
    clone: Path
    wanted: Wanted

    def names(self) -> list[str]:
        rows = git.git(Runner(), self.clone, "ls-tree", "-r", "-z", self.wanted.commit).stdout.split("\0")
        return [row.partition("\t")[2] for row in rows if row.startswith("100")]

    def read(self, name: str) -> bytes:
        self.runner.write(f"reading {name}\n")
        return self.output("cat-file", "blob", f"{self.wanted.commit}:{name}")

    def output(self, *arguments: str) -> bytes:
        """Run a command that may have to fetch files."""
        process = git.git(Runner(), self.clone, *_login_settings(self.wanted.url), *arguments, check=False)
        if not process.ok:
            raise git_remote.failure(process, self.wanted.url)
        return process.stdout.encode(errors="surrogateescape")


@contextlib.contextmanager
def commit_files(
    runner: Runner, cache: StepCache, url: str, commit: str, *, history: bool = False
) -> Iterator[CommitFiles]:
    wanted = Wanted(url, commit, folders=[], history=history)
    with _shared_clone(runner, cache, wanted, _fetch_if_missing) as clone:
        yield CommitFiles(runner, clone, wanted)


def fetch_history(runner: Runner, cache: StepCache, url: str, commit: str) -> None:
    with commit_files(runner, cache, url, commit, history=True):
        pass
