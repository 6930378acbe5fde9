"""Restore the line ends of a diff that an editor or a mail program has converted."""

import hashlib
import re
from pathlib import Path

from tt_wheels.recipe.diffs import Diff, FileDiff, Hunk

_CRLF = b"\r\n"
_LF = b"\n"


def read_file(path: Path) -> bytes:
    """Return a regular file's content. A symlink or a missing file gives no bytes."""
    if path.is_symlink() or not path.is_file():
        return b""
    return path.read_bytes()


def is_result_of(file: FileDiff, content: bytes) -> bool:
    """Tell whether the content is exactly the result that the diff's `index` line names."""
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return bool(file.new_blob) and blob.hexdigest().startswith(file.new_blob)


def _only_line_end(content: bytes) -> bytes | None:
    ends: set[bytes] = set(re.findall(rb"\r?\n", content))
    if len(ends) != 1:
        return None
    return ends.pop()


def _ended_lines(hunk: Hunk) -> dict[int, bytes]:
    """Return the hunk's lines by their position in the diff, without a line that is marked as having no line end."""
    lines: dict[int, bytes] = {}
    for position, line in enumerate(hunk.lines, hunk.position):
        if line.startswith(b"\\"):
            lines.pop(position - 1, None)
        else:
            lines[position] = line
    return lines


def fitted_to(tree: Path, diff: Diff) -> bytes:
    """Return the diff's text, with the line ends of each hunk changed to those of the file that it patches."""
    text = list(diff.lines)
    for file in diff.files:
        lines: dict[int, bytes] = {}
        for hunk in file.hunks:
            lines.update(_ended_lines(hunk))
        quoted = [line for line in lines.values() if not line.startswith(b"+")]
        wanted = _only_line_end(read_file(tree / file.old_name) or read_file(tree / file.name))
        if not wanted or _only_line_end(b"".join(quoted)) == wanted:
            continue
        for position, line in lines.items():
            text[position] = line.removesuffix(_LF).removesuffix(b"\r") + wanted
    return b"".join(text)


def restore_crlf(path: Path, file: FileDiff) -> None:
    """Give a new file its CRLF line ends back, if the diff's `index` line shows that it had them."""
    content = read_file(path)
    with_crlf = re.sub(rb"\r?\n", _CRLF, content)
    if with_crlf != content and is_result_of(file, with_crlf):
        path.write_bytes(with_crlf)
