"""Tell whether a tree has a diff's change already.

That the diff fits in reverse does not show it: its new lines may also stand elsewhere in the file.
"""

import re
from pathlib import Path

from tt_wheels.patching.line_ends import is_result_of, read_file
from tt_wheels.recipe.diffs import Diff, FileDiff, Hunk, split_lines

_HEADING = re.compile(rb"[A-Za-z_$]")
"""How git knows the line that starts a function."""


def lines_of(path: Path) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in split_lines(read_file(path))]


def stands_at(lines: list[bytes], block: list[bytes], start: int) -> bool:
    return lines[start : start + len(block)] == block


def _nearest_place(lines: list[bytes], block: list[bytes], start: int) -> int | None:
    if not block:
        return None
    places = [place for place in range(len(lines)) if stands_at(lines, block, place)]
    return min(places, key=lambda place: abs(place - start), default=None)


def _is_in_its_place(file: FileDiff, path: Path) -> bool:
    if is_result_of(file, read_file(path)):
        return True
    lines = lines_of(path)
    for hunk in file.hunks:
        if not stands_at(lines, hunk.new, hunk.new_start) or stands_at(lines, hunk.old, hunk.new_start):
            return False
    return True


def is_surely_there(diff: Diff, tree: Path) -> bool:
    """For a diff that fits both ways: is each file its known result, or each change at its very line?"""
    if not any(file.hunks for file in diff.files):
        return False
    return all(_is_in_its_place(file, tree / file.name) for file in diff.files)


def _is_in_another_function(hunk: Hunk, lines: list[bytes], place: int) -> bool:
    if not hunk.heading or not any(line.startswith(hunk.heading) for line in lines):
        return False
    headings_above = list(filter(_HEADING.match, lines[:place]))
    return not headings_above or not headings_above[-1].startswith(hunk.heading)


def _is_a_lookalike(hunk: Hunk, lines: list[bytes]) -> bool:
    place = _nearest_place(lines, hunk.new, hunk.new_start)
    if place == hunk.new_start:
        return False
    removed = [line for line in hunk.side(b"-") if line.strip()]
    if place is None:
        return bool(removed) and set(removed) <= set(lines)
    # The lines that it removes may still stand where it says.
    stated = lines[hunk.new_start : hunk.new_start + len(hunk.old)]
    gone = set(removed) - set(hunk.new)
    return _is_in_another_function(hunk, lines, place) or (bool(gone) and gone <= set(stated))


def lookalikes(diff: Diff, tree: Path) -> list[str]:
    """For a diff that only fits in reverse: the hunks whose new lines were found in another place than theirs."""
    found = []
    names = [file.name for file in diff.files]
    for file in diff.files:
        # In a series, the hunks of one commit do not describe the last state of the file.
        if names.count(file.name) > 1 or is_result_of(file, read_file(tree / file.name)):
            continue
        lines = lines_of(tree / file.name)
        for hunk in file.hunks:
            if _is_a_lookalike(hunk, lines):
                found.append(f"{file.name}:{hunk.new_start + 1}")
    return found
