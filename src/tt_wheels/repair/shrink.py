"""Make a wheel smaller: drop duplicate libraries, debug information and the files that a recipe lists."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from tt_wheels.elf.reader import is_host_elf, is_loadable, well_formed
from tt_wheels.elf.strip import loaded_bytes, strip
from tt_wheels.errors import Failed
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries


def _aliases(binaries: Binaries) -> list[list[str]]:
    """Return the groups of equal copies in one folder, such as libx.so, libx.so.0 and libx.so.0.1."""
    groups = []
    for equal in binaries.duplicates():
        by_stem = defaultdict(list)
        for name in equal:
            if ".so" in name:
                by_stem[name.rpartition(".so")[0]].append(name)
        groups += [copies for copies in by_stem.values() if len(copies) > 1]
    return groups


def _mentioned(wheel: Wheel, copies: list[str]) -> set[str]:
    """Return the copies whose file name stands in another file, which may pass it to ctypes or `dlopen`."""
    patterns = {name: re.compile(re.escape(posixpath.basename(name).encode()) + rb"(?!\w|\.\d)") for name in copies}
    found = set()
    for name, member in wheel.members.items():
        if name.startswith(f"{wheel.dist_info}/"):
            continue
        content = wheel.read(name)
        for copy, pattern in patterns.items():
            if member.sha256 != wheel.members[copy].sha256 and pattern.search(content):
                found.add(copy)
    return found


def _copies_to_keep(binaries: Binaries, copies: list[str], mentioned: set[str]) -> set[str]:
    if asked_for := mentioned.intersection(copies):
        return asked_for
    # No file names the library, so its name is put together at run time: as libx.so, or as its soname.
    likely = {name for name in copies if name.endswith(".so") or posixpath.basename(name) == binaries[name].soname}
    return likely or {copies[0]}


def _drop_duplicates(wheel: Wheel) -> list[str]:
    """Drop the copies of a library under names that no file asks for, and return them."""
    binaries = Binaries(wheel)
    groups = _aliases(binaries)
    if not groups:
        return []
    mentioned = _mentioned(wheel, [name for copies in groups for name in copies])
    dropped: set[str] = set()
    for copies in groups:
        dropped |= set(copies) - _copies_to_keep(binaries, copies, mentioned)
    for name in dropped:
        del wheel.members[name]
    return sorted(dropped)


def _drop_matching(wheel: Wheel, patterns: Sequence[str]) -> int:
    count = 0
    for name, member in list(wheel.members.items()):
        is_essential = name.startswith(wheel.dist_info) or is_host_elf(member.head)
        if not is_essential and matches_any(name, patterns):
            del wheel.members[name]
            count += 1
    return count


def _strip_member(wheel: Wheel, name: str, *, symbols: bool) -> bool:
    """Strip the member, and tell whether it changed."""
    before = wheel.read(name)
    with well_formed(f"{wheel.filename}: {name}"):
        after = strip(before, symbols=symbols)
        if after is before:
            return False
        if loaded_bytes(after) != loaded_bytes(before):
            raise Failed(f"stripping would change the loaded bytes of {name}", "Leave out --slim.")
    wheel.put(name, after)
    return True


def _slim(wheel: Wheel, patterns: Sequence[str]) -> list[str]:
    """Drop the matching files and all debug information."""
    dropped = _drop_matching(wheel, patterns)
    host = 0
    firmware = 0
    for name, member in list(wheel.members.items()):
        if is_host_elf(member.head):
            if _strip_member(wheel, name, symbols=True):
                host += 1
        # Firmware keeps its symbols: kernels are linked against them at run time.
        elif is_loadable(member.head) and _strip_member(wheel, name, symbols=False):
            firmware += 1

    proof = "loaded bytes compared and unchanged"
    losses = []
    if dropped:
        losses.append(f"{dropped} docs, tests and images")
    if host:
        losses.append(f"the symbols of {host} host binaries, so inner names are missing from backtraces ({proof})")
    if firmware:
        losses.append(
            f"the debug sections of {firmware} firmware files, which debuggers and triage tools read ({proof})"
        )
    return losses


def shrink(wheel: Wheel, *, duplicates: bool, slim: Sequence[str] | None) -> list[str]:
    """Shrink the wheel, and return a phrase for each kind of thing that was dropped.

    Unless `slim` is None, the ELF files are stripped, and the members that match its globs are dropped.
    """
    losses = []
    if duplicates and (copies := _drop_duplicates(wheel)):
        losses.append(f"the duplicates {', '.join(map(posixpath.basename, copies))}")
    if slim is not None:
        losses += _slim(wheel, slim)
    return losses
