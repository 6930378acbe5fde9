"""Give the copy of a checkout a repository that answers as the original does.

Builds run `git describe`, `git ls-files` and `git status`, and some refuse a linked worktree. So the copy of each
checkout and submodule gets a repository of its own, written from a `GitState`. That state is also in the cache's key.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.source.copying import SourceChanged
from tt_wheels.system import git
from tt_wheels.system.files import digest_of, link_or_copy
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact

# Other settings name the user's own folders, run programs, or hold logins.
_COPIED_SETTINGS = re.compile(
    r"core\.(filemode|autocrlf|eol|symlinks|ignorecase|abbrev|attributesfile|excludesfile)|extensions\.objectformat"
    r"|remote\..*\.(url|fetch)|branch\..*\.(remote|merge)|submodule\.(.*\.)?(url|active|ignore)"
)
_OWN_SETTINGS = [
    ("core.repositoryformatversion", "1"),
    ("core.bare", "false"),
    ("core.hookspath", os.devnull),
    ("core.fsmonitor", ""),
    ("gc.auto", "0"),
]
_COPIED_FILES = ("shallow", "info/exclude", "info/attributes")


@dataclass(frozen=True)
class GitState:
    """All that git's answers depend on, beside the files and the objects."""

    head: str
    """The text of the file HEAD."""
    refs: str
    """A line for each ref, as in the file packed-refs."""
    index: str
    """A digest of the staged files, without their times."""
    settings: list[tuple[str, str]]
    files: dict[str, bytes]
    """Small files of the `.git` folder."""
    user_rules: list[bytes]
    """The user's global attributes and ignore rules."""
    pointer: str
    """Where a submodule's `.git` file says that its repository is. Otherwise empty."""


def _output(folder: Path, *arguments: str, as_user: bool = False) -> str:
    return git.git(Runner(), folder, *arguments, as_user=as_user).stdout


def _git_paths(folder: Path, *names: str) -> list[Path]:
    """Return where git keeps these files. A submodule and a linked worktree keep them outside their folder."""
    options = [word for name in names for word in ("--git-path", name)]
    return [folder / line for line in _output(folder, "rev-parse", *options).splitlines()]


def _settings(folder: Path, *, as_user: bool) -> list[tuple[str, str]]:
    settings = []
    for entry in _output(folder, "config", "--list", "-z", as_user=as_user).split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        if _COPIED_SETTINGS.fullmatch(key):
            settings.append((key, redact(value) if has_value else "true"))
    return settings


def _user_rules(folder: Path, settings: dict[str, str]) -> list[bytes]:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git")
    rules = []
    for key, name in (("core.attributesfile", "attributes"), ("core.excludesfile", "ignore")):
        file = folder / os.path.expanduser(settings.get(key, default / name))  # noqa: PTH111 (it never raises)
        rules.append(file.read_bytes() if os.access(file, os.R_OK) and file.is_file() else b"")
    return rules


def _pointer(file: Path) -> str:
    if not file.is_file():
        return ""
    return os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip()


def _read(folder: Path, refs: list[str], *, as_user: bool) -> GitState:
    branch = git.ask(folder, "symbolic-ref", "--quiet", "HEAD")
    paths = dict(zip(_COPIED_FILES, _git_paths(folder, *_COPIED_FILES), strict=True))
    settings = _settings(folder, as_user=as_user)
    return GitState(
        head=f"ref: {branch}\n" if branch else _output(folder, "rev-parse", "HEAD"),
        refs=_output(folder, "for-each-ref", "--format=%(objectname) %(refname)", *refs),
        index=digest_of(_output(folder, "ls-files", "--stage", "-v", "-z")),
        settings=settings,
        files={name: path.read_bytes() for name, path in paths.items() if path.is_file()},
        user_rules=_user_rules(folder, dict(settings)),
        pointer=_pointer(folder / ".git"),
    )


def of_checkout(folder: Path) -> GitState:
    """Return the state of a user's own checkout."""
    return _read(folder, ["refs/heads", "refs/remotes", "refs/tags", "refs/replace"], as_user=True)


def of_commit(clone: Path) -> GitState:
    """Return the state of one commit of our clone. Other branches and the user's git settings have no part in it."""
    state = _read(clone, ["--merged=HEAD", "refs/tags"], as_user=False)
    # The clone's settings of branches and submodules are left over from whichever commits were built before.
    settings = {key: value for key, value in state.settings if key.startswith(("core.", "remote.origin.url"))}
    settings["submodule.active"] = "."
    head = _output(clone, "rev-parse", "HEAD")
    return replace(state, head=head, settings=sorted([*settings.items(), *git.filters_off(clone)]))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _config_text(settings: list[tuple[str, str]]) -> str:
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _link_objects(objects: Path, target: Path) -> None:
    """Hard-link the objects, since a container cannot reach the user's folder."""
    target.mkdir()
    for parent, _, names in os.walk(objects):
        for name in names:
            file = Path(parent, name)
            link_or_copy(file, target / file.relative_to(objects))
    alternates = target / "info/alternates"
    if alternates.exists():  # its paths may be relative
        lines = [line for line in os.fsdecode(alternates.read_bytes()).splitlines() if not line.startswith("#")]
        alternates.unlink()
        alternates.write_bytes(os.fsencode("".join(f"{objects / line}\n" for line in lines if line)))


def _write_repository(original: Path, state: GitState, git_folder: Path) -> None:
    index, objects = _git_paths(original, "index", "objects")
    texts = {"HEAD": state.head, "packed-refs": state.refs, "config": _config_text([*state.settings, *_OWN_SETTINGS])}
    files = {**state.files, **{name: os.fsencode(text) for name, text in texts.items()}}
    for name in ("info", "refs/heads", "refs/tags"):
        (git_folder / name).mkdir(parents=True)
    try:
        for file in [*index.parent.glob("index"), *index.parent.glob("sharedindex.*")]:
            files[file.name] = file.read_bytes()
        _link_objects(objects, git_folder / "objects")
    except FileNotFoundError:  # `git gc` is at work there
        raise SourceChanged(objects) from None
    for name, content in files.items():
        (git_folder / name).write_bytes(content)


def folder_of_nested(top: Path) -> Path:
    """Return where the repositories of nested clones go, if the top folder is not in git."""
    return top.with_suffix(".git")


def _place_of(name: str, states: Mapping[str, GitState], top: Path) -> Path:
    """Return where a nested repository goes. Inside the sources, a backend that takes every file would ship it."""
    if "" not in states:
        return folder_of_nested(top) / digest_of(name)
    as_in_original = Path(os.path.normpath(top / name / states[name].pointer))
    if as_in_original.is_relative_to(top / ".git/modules"):
        return as_in_original
    return top / ".git/nested" / digest_of(name)


def write_copies(runner: Runner, original: Path, states: Mapping[str, GitState], top: Path) -> None:
    """Give `top`, which has the files of `original` already, a repository at each of the named places."""
    for name in sorted(states, reverse=True):  # a checkout looks into its submodules, so they come first
        git_folder = top / ".git"
        if name:
            git_folder = _place_of(name, states, top)
            (top / name).mkdir(parents=True, exist_ok=True)
            (top / name / ".git").write_bytes(os.fsencode(f"gitdir: {os.path.relpath(git_folder, top / name)}\n"))
        _write_repository(original / name, states[name], git_folder)
        # The index still describes the original's inodes, so `git diff-index` would call every file changed.
        git.git(runner, top / name, "update-index", "-q", "--unmerged", "--refresh", check=False, as_user=True)
