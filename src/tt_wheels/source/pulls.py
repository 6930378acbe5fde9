"""Fetch a pull request's own changes, and tell whether a source has them already."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.network import git_remote
from tt_wheels.recipe.job import Origin, Pull
from tt_wheels.source import clone
from tt_wheels.source.located import commit_of
from tt_wheels.system import git
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import write_whole
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact

_DIFF = "pull.diff"
# Without these, the user's git settings would shape the diff.
_DIFF_OPTIONS = ("diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-renames", "--no-ext-diff")


@dataclass(frozen=True)
class FetchedPull:
    pull: Pull
    diffs: dict[str, bytes]
    """The diff of each file."""


@dataclass(frozen=True)
class _DiffRequest:
    url: str
    number: int
    commit: str
    target: str | None
    code: str


def _merge_base(folder: Path, commit: str, target: str) -> str | None:
    """Return where the commit left the target branch, even if it has been merged into that branch since."""
    if git.ask(folder, "merge-base", "--is-ancestor", commit, target) is None:
        return git.ask(folder, "merge-base", commit, target)
    later = set((git.ask(folder, "rev-list", "--ancestry-path", f"{commit}..{target}") or "").split())
    mainline = (git.ask(folder, "rev-list", "--first-parent", f"{commit}..{target}") or "").split()
    merges = [each for each in mainline if each in later]
    if not merges:
        return None
    base = git.ask(folder, "merge-base", commit, f"{merges[-1]}^")
    return None if base == commit else base


def _fetch_diff(runner: Runner, cache: StepCache, url: str, request: _DiffRequest, out: Path) -> tuple[str, list[str]]:
    """Write the diff, and return its base and its files. Only an open pull request tells its target branch."""
    target = request.target or git_remote.look_up(runner, url, "HEAD")[0]
    clone.fetch_history(runner, cache, url, target)
    if request.target:
        target += "^"  # the first parent of the host's trial merge
    with clone.commit_files(runner, cache, url, request.commit, history=True) as files:
        base = _merge_base(files.clone, request.commit, target)
        if not base:
            raise Failed(
                f"pull request {request.number} of {request.url} has no merge base apart from its own commits",
                f"Pin a commit that has it, such as {request.commit}.",
            )
        (out / _DIFF).write_bytes(files.output(*_DIFF_OPTIONS, base, request.commit))
        return base, _changed_files(files.clone, base, request.commit)


def _changed_files(folder: Path, before: str, after: str) -> list[str]:
    names = git.ask(folder, "diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after) or ""
    return names.split("\0")[:-1]


def _by_file(diff: bytes, names: Sequence[str]) -> dict[str, bytes]:
    parts: dict[bytes, bytes] = {}
    for part in re.split(rb"(?m)^(?=diff --git )", diff)[1:]:
        header = part.partition(b"\n")[0]  # a file that becomes a link has two parts
        parts[header] = parts.get(header, b"") + part
    return dict(zip(names, parts.values(), strict=True))


def fetch_pull(cache: StepCache, url: str, number: int) -> FetchedPull:
    """Look the pull request up, as it may have moved, and return its changes against its merge base."""
    head = f"refs/pull/{number}/head"
    merge = f"refs/pull/{number}/merge"
    title = f"{cache.name}: fetch pull request {number} of {redact(url)}"
    with cache.reporter.step(title) as runner:
        refs = git_remote.list_refs(runner, url, head, merge)
        if head not in refs:
            raise Failed(f"{redact(url)} has no pull request {number}", "Check the number, and that it is no issue's.")
        request = _DiffRequest(redact(url), number, refs[head], refs.get(merge), code_digest())
        entry = cache.get_or_make(
            "pull", request, tuple[str, list[str]], lambda out: _fetch_diff(runner, cache, url, request, out)
        )
    base, names = entry.record
    diffs = _by_file((entry.folder / _DIFF).read_bytes(), names)
    return FetchedPull(Pull(number, redact(url), refs[head], base), diffs)


def _is_in_history(fetched: FetchedPull, folder: Path, commit: str) -> bool:
    """Look for the pull request's commit, or for a squashed commit that has its number and its files."""
    if fetched.pull.commit in (git.ask(folder, "rev-list", commit) or "").split():
        return True
    named = git.ask(folder, "rev-list", "--fixed-strings", f"--grep=(#{fetched.pull.number})", commit) or ""
    return any(set(_changed_files(folder, f"{each}^", each)) == fetched.diffs.keys() for each in named.split())


def _still_applies(fetched: FetchedPull, names: Sequence[str], read: Callable[[str], bytes]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        for name in fetched.diffs.keys() & names:
            write_whole(Path(scratch, name), read(name))
        return git.apply(Runner(), Path(scratch), b"".join(fetched.diffs.values()), "--check").ok


def is_in_source(cache: StepCache, fetched: FetchedPull, origin: Origin) -> bool:
    """Tell whether the pull request was merged before the source's commit, and not reverted."""
    if origin.kind == "path":
        folder = Path(origin.location)
        if not (folder / ".git").exists() or not _is_in_history(fetched, folder, "HEAD"):
            return False
        present = [name for name in fetched.diffs if (folder / name).is_file()]
        return not _still_applies(fetched, present, lambda name: (folder / name).read_bytes())
    if origin.kind != "git":
        return False
    commit = commit_of(cache, cache.name, origin)
    runner = cache.reporter.runner(f"{cache.name}: look for pull request {fetched.pull.number}")
    with clone.commit_files(runner, cache, origin.location, commit, history=True) as files:
        return _is_in_history(fetched, files.clone, commit) and not _still_applies(fetched, files.names(), files.read)
