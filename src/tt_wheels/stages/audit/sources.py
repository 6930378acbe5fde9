"""Find run-time sources that a wheel's libraries name, but that are missing from it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from tt_wheels.globs import matches_any
from tt_wheels.recipe.model import NamedSources
from tt_wheels.records import Finding
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.elf import mapped

_INCLUDE = re.compile(rb'(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')
_FILE_NAME_END = re.compile(rb"\.[a-z]{1,4}\0")
_LONGEST_PATH = 512


class _Files:
    """Finds a header under any include folder, since only the compiled code lists them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_basename = defaultdict(list)
        for name in names:
            self._by_basename[posixpath.basename(name)].append(name)

    def ending_in(self, path: str) -> list[str]:
        tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(path))
        candidates = self._by_basename[posixpath.basename(tail)]
        return [name for name in candidates if f"/{name}".endswith(f"/{tail}")]


def _named(binaries: Binaries, pattern: str) -> dict[str, str]:
    """Each path, with the first library that names it."""
    whole = re.compile(b"(?<![\\w./-])(?:" + pattern.encode() + b")\\Z")
    named: dict[str, str] = {}
    for library in binaries:
        with mapped(binaries.wheel.on_disk(library)) as data:
            # Searching for the ends of strings is the fast way.
            ends = [found.end() - 1 for found in _FILE_NAME_END.finditer(data)]
            for end in ends:
                text = data[max(end - _LONGEST_PATH, 0) : end].rpartition(b"\0")[2]
                if path := whole.search(text):
                    named.setdefault(path[0].decode(errors="replace"), library)
    return named


def _missing_headers(wheel: Wheel, sources: list[str], generated: list[str]) -> dict[str, str]:
    """Follow the includes. Each header that is not shipped, with the first file that needs it."""
    shipped = _Files(wheel.members)
    missing: dict[str, str] = {}
    queue = list(sources)
    seen = set(sources)
    for member in queue:
        for include in _INCLUDE.findall(wheel.read(member)):
            header = include.decode(errors="replace")
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(member), header))
            candidates = [beside] if beside in wheel.members else shipped.ending_in(header)
            if not candidates and not matches_any(header, generated):
                missing.setdefault(header, member)
            for name in candidates:
                if name not in seen:
                    seen.add(name)
                    queue.append(name)
    return missing


def missing_sources(binaries: Binaries, rules: NamedSources, checkout: Collection[str] | None) -> Iterator[Finding]:
    """A missing file is a fault only if the checkout is known to have it: some names are dead."""
    wheel = binaries.wheel
    sources = []
    missing = {}
    for path, library in _named(binaries, rules.pattern).items():
        member = posixpath.join(rules.root, path)
        if member in wheel.members:
            sources.append(member)
        else:
            missing[path] = library
    for header, member in _missing_headers(wheel, sources, rules.generated).items():
        missing.setdefault(header, member)
    available = _Files(checkout or ())
    for path, needed_by in sorted(missing.items()):
        yield Finding(
            code="missing-source",
            subject=path,
            message=f"{path} is not in the wheel; {needed_by} needs it",
            severity="fault" if available.ending_in(path) else "warning",
        )
