"""Apply a diff whole, or change nothing and name the part that does not fit."""

import re
from pathlib import Path

from tt_wheels.errors import PatchMisfit
from tt_wheels.patching import line_ends, presence
from tt_wheels.recipe.diffs import Diff, FileDiff
from tt_wheels.system import git
from tt_wheels.system.process import Runner

_HINTS = {
    "No such file": "paths start at the top of the source, after a/ and b/",
    "binary patch": "make it with `git diff --binary`",
}


def _has_unanchored_hunk(file: FileDiff, tree: Path) -> bool:
    """Tell whether a hunk has no context and is not at the end of its file, where git would apply it."""
    if file.creates:
        return False
    lines = presence.lines_of(tree / file.old_name)
    for hunk in file.hunks:
        if hunk.side(b" "):
            continue
        ends_early = hunk.old_start + len(hunk.old) < len(lines)
        if ends_early and presence.occurs_at(lines, hunk.old, hunk.old_start):
            return True
    return False


def _lost_parts(diff: Diff, tree: Path) -> list[str]:
    """Describe each part of the diff that git would skip or misplace, while still reporting success."""
    parts = list(diff.lost_parts)
    for file in diff.files:
        if file.is_submodule:
            parts.append(f"it moves the submodule {file.name}, which no patch can do; pin a commit that has it")
        elif file.has_no_prefix and not diff.git_options:
            parts.append(f"the path of {file.name} has no a/ and b/, unlike the others")
        elif file.doubtful_prefix and (tree / file.doubtful_prefix).is_dir():
            parts.append(f"the new file {file.doubtful_prefix}/{file.name} needs b/ before its path")
    return parts


def _why_not(text: bytes, options: list[str], tree: Path, output: str) -> str:
    trimmed = re.sub(rb"(?m)[ \t]+$", b"", text)
    if git.apply(Runner(), tree, trimmed, *options, "--ignore-whitespace", "--check").ok:
        return "it differs from the tree in white space or line ends alone; make it again with `git diff`"
    cause = "; ".join(line.removeprefix("error: ") for line in output.splitlines())
    for sign, hint in _HINTS.items():
        if sign in output:
            cause += f" ({hint})"
    return cause


def _is_applied_already(diff: Diff, text: bytes, tree: Path) -> bool:
    if not git.apply(Runner(), tree, text, *diff.git_options, "--reverse", "--check").ok:
        return False
    if git.apply(Runner(), tree, text, *diff.git_options, "--check").ok:
        return presence.is_surely_applied(diff, tree)
    places = presence.lookalikes(diff, tree)
    if places:
        raise PatchMisfit(f"it does not fit at {', '.join(places)}, though its new lines occur elsewhere in that file")
    return True


def _set_modes(diff: Diff, tree: Path) -> None:
    """Set the modes that the diff gives. Git ignores them when it checks whether a diff is applied already."""
    for file in diff.files:
        path = tree / file.name
        if path.is_symlink() or not path.is_file():
            continue
        mode = path.stat().st_mode
        if file.new_mode == b"100755":
            path.chmod(mode | (mode & 0o444) >> 2)
        elif file.new_mode == b"100644":
            path.chmod(mode & ~0o111)


def apply_diff(runner: Runner, diff: Diff, tree: Path) -> None:
    lost = _lost_parts(diff, tree)
    if lost:
        raise PatchMisfit("; ".join(lost))
    for file in diff.files:
        is_done = line_ends.is_result_of(file, line_ends.read_file(tree / file.name))
        if not is_done and _has_unanchored_hunk(file, tree):
            raise PatchMisfit(f"a hunk for {file.name} has no lines of context; make the diff without -U0")

    text = line_ends.fitted_to(tree, diff)
    if _is_applied_already(diff, text, tree):
        _set_modes(diff, tree)
        return
    process = git.apply(runner, tree, text, *diff.git_options)
    if not process.ok:
        raise PatchMisfit(_why_not(text, diff.git_options, tree, process.output))
    for file in diff.files:
        line_ends.restore_crlf(tree / file.name, file)
