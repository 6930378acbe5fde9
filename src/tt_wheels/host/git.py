"""What the pipeline asks of git."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from tt_wheels.errors import Failed, Unreachable
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.redact import redact

COMMIT = re.compile(r"[0-9a-f]{7,40}")
_OFFLINE = re.compile(
    r"Could not resolve \w+|Failed to connect|Couldn't connect|Connection (refused|reset|timed out)"
    r"|Network is unreachable|No route to host|CONNECT tunnel failed|from proxy after CONNECT|returned error: 5"
)
_UNKNOWN_REF = re.compile(r"not our ref|couldn't find remote ref|unadvertised object")
_ANSWER_SECONDS = 30
_REF_HINT = "Check the pin or the @REF; `git ls-remote URL` lists branches and tags."
# A hook or a rebase exports these, and they would aim every call at the caller's repository.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(
    runner: Runner, folder: Path, *arguments: str | Path, check: bool = True, timeout: float | None = None
) -> Process:
    env = {k: v for k, v in os.environ.items() if k not in _DROPPED} | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",  # `git status` must not rewrite a user's index
        "GIT_LFS_SKIP_SMUDGE": "1",
        "LC_ALL": "C",
    }
    settings = ["-c", "core.autocrlf=false", "-c", "gc.auto=0", "-c", "advice.detachedHead=false"]
    return runner.run(["git", *settings, *arguments], cwd=folder, env=env, check=check, timeout=timeout)


def apply(runner: Runner, folder: Path, diff: bytes, *options: str) -> Process:
    """`git apply`, blind to any repository around the folder: inside one, it skips paths in silence."""
    with tempfile.NamedTemporaryFile(suffix=".patch") as file:
        file.write(diff)
        file.flush()
        command = [f"--git-dir={os.devnull}", "apply", "--whitespace=nowarn", *options, file.name]
        return git(runner, folder, *command, check=False)


def ask(folder: Path, *arguments: str) -> str | None:
    process = git(Runner(), folder, *arguments, check=False)
    return process.stdout.rstrip("\n") if process.ok else None


def nearest_version(folder: Path, tag_pattern: str) -> tuple[str | None, bool]:
    """The version of the nearest tag, and whether HEAD is that tag. Unlike some projects, it counts dev tags."""
    prefix, _, suffix = tag_pattern.partition("{version}")
    tag, distance, _ = (ask(folder, "describe", "--tags", "--long", f"--match={prefix}[0-9]*") or "--").rsplit("-", 2)
    try:
        return Version(tag.removeprefix(prefix).removesuffix(suffix)).public, distance == "0"
    except InvalidVersion:
        return None, False


def _remote(runner: Runner, folder: Path, url: str, ref: str, *arguments: str, timeout: float | None = None) -> str:
    process = git(runner, folder, *arguments, check=False, timeout=timeout)
    if process.ok:
        return process.stdout
    if cause := _OFFLINE.search(process.output) or process.timed_out:
        raise Unreachable(f"{redact(url)} cannot be reached ({'no answer' if cause is True else cause[0]})")
    if _UNKNOWN_REF.search(process.output):
        raise Failed(f"{redact(url)} has no ref {ref}", _REF_HINT)
    raise process.failure(f"Check that `git ls-remote {redact(url)}` works without a prompt.")


def is_full_commit(ref: str) -> bool:
    return len(ref) == 40 and bool(COMMIT.fullmatch(ref))


def look_up(runner: Runner, url: str, ref: str) -> tuple[str, bool]:
    """The commit that a ref names, which may be a short one, and whether the ref can move."""
    names = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref]
    listing = _remote(runner, Path.cwd(), url, ref, "ls-remote", "--", url, *names, timeout=_ANSWER_SECONDS)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in names:
        if name in commits:
            return commits[name], not name.startswith("refs/tags/")
    if COMMIT.fullmatch(ref):
        return ref, False
    raise Failed(f"{redact(url)} has no ref {ref}", _REF_HINT)


def check_out(
    runner: Runner, url: str, commit: str, clone: Path, *, folders: Sequence[str], history: bool, whole: bool
) -> str:
    """Bring a cached clone to a commit, and return its full name.

    Only a `whole` clone has every blob and its submodules.
    """
    clone.mkdir(parents=True, exist_ok=True)
    for stale in clone.glob(".git/**/*.lock"):  # left by a killed git; the shelf's lock keeps others out
        stale.unlink()
    git(runner, clone, "init", "--quiet")
    git(runner, clone, "config", "remote.origin.url", url)
    if folders:
        # git 2.34 takes `set --cone` for a pattern, and then leaves out the files of the top folder.
        git(runner, clone, "sparse-checkout", "init", "--cone")
        git(runner, clone, "sparse-checkout", "set", "--", *folders)
    if not ask(clone, "for-each-ref", f"refs/fetched/{commit}*"):
        # A fetch can have no deadline, so first see that the host answers.
        _remote(runner, clone, url, commit, "ls-remote", "origin", "HEAD", timeout=_ANSWER_SECONDS)
        wanted = f"{commit}:refs/fetched/{commit}" if len(commit) == 40 else "+refs/heads/*:refs/remotes/origin/*"
        depth = ["--tags", "--force"] if history or len(commit) < 40 else ["--no-tags", "--depth=1"]
        blobs = [] if whole else ["--filter=blob:none"]
        _remote(runner, clone, url, commit, "fetch", "--no-recurse-submodules", *depth, *blobs, "origin", wanted)
    full = ask(clone, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
    if not full:
        raise Failed(f"{redact(url)} has no ref {commit}", _REF_HINT)
    git(runner, clone, "update-ref", f"refs/fetched/{full}", full)
    _remote(runner, clone, url, commit, "checkout", "--quiet", "--force", "--detach", full)
    if not folders and (clone / ".gitmodules").exists():
        git(runner, clone, "submodule", "sync", "--recursive")
        _remote(
            runner,
            clone,
            url,
            commit,
            *_submodule_settings(ask(clone, "ls-remote", "--get-url") or url),
            "submodule",
            "update",
            "--init",
            "--recursive",
            "--force",
        )
    return full


def _submodule_settings(url: str) -> list[str]:
    """Reach submodules in the way that reached their parent."""
    if url.startswith(("/", "file:")):
        return ["-c", "protocol.file.allow=always"]
    if host := re.match(r"https://(?:[^/@]*@)?([^/]+)", url):
        rule = f"url.https://{host[1]}/.insteadOf"
        return ["-c", f"{rule}=git@{host[1]}:", "-c", f"{rule}=ssh://git@{host[1]}/"]
    return []
