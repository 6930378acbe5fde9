"""Tell whether a tree already has a diff's change.

A diff that fits in reverse does not prove that: its new lines may also occur elsewhere in the file.
"""

import re
from pathlib import Path

from tt_wheels.patching.line_ends import is_result_of, read_file
from tt_wheels.recipe.diffs import Diff, FileDiff, Hunk, split_lines

_HEADING = re.compile(rb"[A-Za-z_$]")
"""Git takes a line that starts like this for the start of a function."""


def lines_of(path: Path) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in split_lines(read_file(path))]


def occurs_at(lines: list[bytes], block: list[bytes], start: int) -> bool:
    return lines[start : start + len(block)] == block


def _nearest_place(lines: list[bytes], block: list[bytes], start: int) -> int | None:
    if not block:
        return None
    places = [place for place in range(len(lines)) if occurs_at(lines, block, place)]
    return min(places, key=lambda place: abs(place - start), default=None)


def _is_in_its_place(file: FileDiff, path: Path) -> bool:
    if is_result_of(file, read_file(path)):
        return True
    lines = lines_of(path)
    for hunk in file.hunks:
        if not occurs_at(lines, hunk.new, hunk.new_start) or occurs_at(lines, hunk.old, hunk.new_start):
            return False
    return True


def is_surely_applied(diff: Diff, tree: Path) -> bool:
    """Tell whether each file is the diff's known result, or has each change at the stated line.

    This decides for a diff that fits both forwards and in reverse.
    """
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
    # The lines that it removes may still be at the place that the hunk gives.
    stated = lines[hunk.new_start : hunk.new_start + len(hunk.old)]
    gone = set(removed) - set(hunk.new)
    return _is_in_another_function(hunk, lines, place) or (bool(gone) and gone <= set(stated))


def lookalikes(diff: Diff, tree: Path) -> list[str]:
    """Return the places of the hunks whose new lines are found only somewhere else in their file.

    This decides for a diff that fits only in reverse.
    """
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
