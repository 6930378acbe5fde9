"""Run git, and ask it about a repository on this machine."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version

from tt_wheels.system.files import digest_of
from tt_wheels.system.process import Process, Runner

COMMIT = re.compile(r"[0-9a-f]{7,40}")
# A hook or a rebase exports these, and they would aim every call at the caller's repository.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` must not rewrite a user's index
    "GIT_LFS_SKIP_SMUDGE": "1",
    "LC_ALL": "C",
}
_SETTINGS = ("-c", "core.autocrlf=false", "-c", "gc.auto=0", "-c", "advice.detachedHead=false")


def git(
    runner: Runner, folder: Path, *arguments: str | Path, check: bool = True, timeout: float | None = None
) -> Process:
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    env.update(_VARIABLES)
    return runner.run(["git", *_SETTINGS, *arguments], cwd=folder, env=env, check=check, timeout=timeout)


def apply(runner: Runner, folder: Path, diff: bytes, *options: str) -> Process:
    """`git apply`, blind to any repository around the folder: inside one, it skips paths in silence."""
    with tempfile.NamedTemporaryFile(suffix=".patch") as file:
        file.write(diff)
        file.flush()
        command = [f"--git-dir={os.devnull}", "apply", "--whitespace=nowarn", *options, file.name]
        return git(runner, folder, *command, check=False)


def ask(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails."""
    process = git(Runner(), folder, *arguments, check=False)
    if not process.ok:
        return None
    return process.stdout.rstrip("\n")


def tags_state(folder: Path) -> str:
    """Return a digest of all tags and of HEAD's place among them. Quick, since no history is listed."""
    return digest_of([ask(folder, "for-each-ref", "refs/tags"), ask(folder, "describe", "--tags", "--always")])


def history_of(folder: Path) -> dict[str, str]:
    """Return what git tells a build about HEAD. Tags of other branches have no part in it."""
    questions = {
        "commit": ["rev-parse", "HEAD"],
        "tags": ["for-each-ref", "--merged=HEAD", "refs/tags"],
        "depth": ["rev-list", "--count", "HEAD"],
    }
    return {name: digest_of(ask(folder, *question)) for name, question in questions.items()}


def is_full_commit(ref: str) -> bool:
    return len(ref) == 40 and bool(COMMIT.fullmatch(ref))


def _version_of(tag: str, tag_pattern: str) -> Version | None:
    prefix, _, suffix = tag_pattern.partition("{version}")
    if not tag.startswith(prefix):
        return None
    try:
        return Version(tag.removeprefix(prefix).removesuffix(suffix))
    except InvalidVersion:
        return None


def nearest_version(folder: Path, tag_pattern: str) -> tuple[str | None, bool]:
    """The version of the nearest tag, and whether HEAD is that tag. Unlike some projects, it counts dev tags."""
    prefix, _, _ = tag_pattern.partition("{version}")
    described = ask(folder, "describe", "--tags", "--long", f"--match={prefix}[0-9]*")
    if not described:
        return None, False
    tag, distance, _ = described.rsplit("-", 2)
    version = _version_of(tag, tag_pattern)
    if not version:
        return None, False
    return version.public, distance == "0"


def version_by_tags(folder: Path, commit: str, tags: Mapping[str, str], tag_pattern: str) -> tuple[str | None, bool]:
    """The same from another repository's tags: the highest whose commit is in this one's history."""
    history = set((ask(folder, "rev-list", commit) or "").split())
    reached = []
    for tag, tagged in tags.items():
        version = _version_of(tag, tag_pattern)
        if version and tagged in history:
            reached.append((version, tagged == commit))
    if not reached:
        return None, False
    version, is_exact = max(reached)
    return version.public, is_exact
