"""Trace the run-time sources that a wheel's libraries name, and the headers that those include."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tt_wheels.elf.reader import mapped
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries

_INCLUDE = re.compile(rb'(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')
_FILE_NAME_END = re.compile(rb"\.[a-z]{1,4}\0")
_LONGEST_PATH = 512


@dataclass(frozen=True)
class Gap:
    """A file that a library or an include names, and that is not in the wheel."""

    name: str
    """The path as the library or the include spells it."""
    needed_by: str
    fillers: dict[str, str]
    """The members that would supply the file, each with its path in the checkout. Empty if the checkout lacks it."""


class Files:
    """Finds a header under any folder, because only the compiled code knows the include folders."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_basename = defaultdict(list)
        for name in names:
            self._by_basename[posixpath.basename(name)].append(name)

    def ending_in(self, path: str) -> list[str]:
        tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(path))
        candidates = self._by_basename[posixpath.basename(tail)]
        return [name for name in candidates if f"/{name}".endswith(f"/{tail}")]


def named_paths(binaries: Binaries, pattern: str) -> dict[str, str]:
    """Return each source path that matches the pattern, with the first library that names it."""
    whole = re.compile(b"(?<![\\w./-])(?:" + pattern.encode() + b")\\Z")
    named: dict[str, str] = {}
    for library in binaries:
        with mapped(binaries.wheel.on_disk(library)) as data:
            # Searching for the ends of strings is much faster than for the whole pattern.
            ends = [found.end() - 1 for found in _FILE_NAME_END.finditer(data)]
            for end in ends:
                text = data[max(end - _LONGEST_PATH, 0) : end].rpartition(b"\0")[2]
                path = whole.search(text)
                if path:
                    named.setdefault(path[0].decode(errors="replace"), library)
    return named


class Tracer:
    """Finds a wheel's gaps. The wheel's folder `root` is taken to mirror the top of the checkout."""

    def __init__(
        self, wheel: Wheel, named: dict[str, str], *, root: str, generated: Sequence[str], checkout: Iterable[str]
    ) -> None:
        self._wheel = wheel
        self._named = named
        self._root = root
        self._generated = generated
        self._shipped = Files(wheel.members)
        self._checkout = Files(checkout)
        self._top_folders = {path.partition("/")[0] for path in named}
        self._seen: set[str] = set()

    def gaps(self) -> list[Gap]:
        """Return all the gaps that the wheel has now."""
        gaps = []
        sources = []
        for path, library in self._named.items():
            member = posixpath.normpath(posixpath.join(self._root, path))
            if member in self._wheel.members:
                sources.append(member)
            else:
                gaps.append(Gap(path, library, self._at_the_same_place(member)))
        return gaps + self.gaps_behind(sources)

    def gaps_behind(self, members: Iterable[str]) -> list[Gap]:
        """Return the gaps among the includes of these members. A file that was followed before is skipped."""
        gaps = []
        queue = list(members)
        for member in queue:
            if member in self._seen:
                continue
            self._seen.add(member)
            for include in _INCLUDE.findall(self._wheel.read(member)):
                header = include.decode(errors="replace")
                shipped, fillers = self._find_header(header, member)
                queue += shipped
                if not shipped and not matches_any(header, self._generated):
                    gaps.append(Gap(header, member, fillers))
        return gaps

    def _find_header(self, header: str, includer: str) -> tuple[list[str], dict[str, str]]:
        """Return the members that can be this header or, if there are none, the checkout's files that can.

        As in a compiler, a file beside the includer comes first.
        """
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), header))
        if beside in self._wheel.members:
            return [beside], {}
        fillers = self._at_the_same_place(beside)
        if fillers:
            return [], fillers
        shipped = self._shipped.ending_in(header)
        if shipped:
            return shipped, {}
        for name in self._checkout.ending_in(header):
            if name.partition("/")[0] in self._top_folders:  # not a file of that name among the tests or the models
                fillers[posixpath.join(self._root, name)] = name
        return [], fillers

    def _at_the_same_place(self, member: str) -> dict[str, str]:
        """Map the member to its file in the checkout. A deeper file, as in `src/`, counts if it is the only match."""
        start = posixpath.join(self._root, "")
        if not member.startswith(start) or member.startswith(("/", "../")):
            return {}
        path = member.removeprefix(start)
        found = self._checkout.ending_in(path)
        if path in found:
            return {member: path}
        if len(found) == 1:
            return {member: found[0]}
        return {}
