"""Run git, and ask it about a repository on this machine."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version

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
_SETTINGS = {"gc.auto": "0", "advice.detachedHead": "false", "core.hooksPath": os.devnull}
# Without these, the user's own git setup would change the files of a pinned commit, or break its clone.
_NEUTRAL_VARIABLES = {"GIT_TEMPLATE_DIR": "", "GIT_DEFAULT_HASH": "sha1", "GIT_ATTR_NOSYSTEM": "1"}
_NEUTRAL_SETTINGS = {
    "core.autocrlf": "false",
    "core.eol": "lf",
    "core.symlinks": "true",
    "core.abbrev": "auto",
    "core.attributesFile": os.devnull,
    "core.excludesFile": os.devnull,
    "core.fsmonitor": "",
    "clone.defaultRemoteName": "origin",
    "submodule.recurse": "false",
}


def as_options(settings: Iterable[tuple[str, str]]) -> list[str]:
    return [word for key, value in settings for word in ("-c", f"{key}={value}")]


def git(
    runner: Runner,
    folder: Path,
    *arguments: str | Path,
    check: bool = True,
    timeout: float | None = None,
    as_user: bool = False,
) -> Process:
    """Run git. The user's logins and URL rules always apply; their rules for files apply only with `as_user`."""
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    env.update(_VARIABLES)
    settings = dict(_SETTINGS)
    if not as_user:
        env.update(_NEUTRAL_VARIABLES)
        settings.update(_NEUTRAL_SETTINGS)
    command = ["git", *as_options(settings.items()), *arguments]
    return runner.run(command, cwd=folder, env=env, check=check, timeout=timeout)


def apply(runner: Runner, folder: Path, diff: bytes, *options: str) -> Process:
    """Run `git apply` as if no repository were around the folder. Inside a repository, it skips paths silently."""
    with tempfile.NamedTemporaryFile(suffix=".patch") as file:
        file.write(diff)
        file.flush()
        command = [f"--git-dir={os.devnull}", "apply", "--whitespace=nowarn", *options, file.name]
        return git(runner, folder, *command, check=False)


def ask(folder: Path, *arguments: str) -> str | None:
    """Return git's output, or None if git fails."""
    process = git(Runner(), folder, *arguments, check=False)
    if not process.ok:
        return None
    return process.stdout.rstrip("\n")


def filters_off(folder: Path) -> list[tuple[str, str]]:
    """Return the settings that turn off each content filter that the user has set up."""
    keys = ask(folder, "config", "--name-only", "--get-regexp", r"^filter\..*\.") or ""
    settings = []
    for name in sorted({key.rpartition(".")[0] for key in keys.splitlines()}):
        settings += [(f"{name}.{command}", "") for command in ("smudge", "clean", "process")]
        settings.append((f"{name}.required", "false"))
    return settings


def nearest_tag(folder: Path) -> str:
    """Return the nearest tag with a digit in its name, or an empty string."""
    return ask(folder, "describe", "--tags", "--abbrev=0", "--match=*[0-9]*") or ""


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
    """Return the version of the nearest tag, dev tags included, and whether HEAD is that tag."""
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
    """Return the highest version among `tags` whose commit is in this history, and whether it is `commit` itself."""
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
