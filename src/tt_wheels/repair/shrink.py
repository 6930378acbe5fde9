"""Drop what a wheel runs without."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from tt_wheels.elf.reader import is_host_elf, is_loadable, well_formed
from tt_wheels.elf.strip import loaded_bytes, strip
from tt_wheels.errors import Failed
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries


def _copies_to_keep(binaries: Binaries, copies: list[str], needed: set[str]) -> list[str]:
    if asked_for := [name for name in copies if posixpath.basename(name) in needed]:
        return asked_for
    for name in copies:
        if posixpath.basename(name) == binaries[name].soname:
            return [name]
    return copies[:1]


def _drop_duplicates(wheel: Wheel) -> list[str]:
    """Of libx.so, libx.so.0 and libx.so.0.1 as equal copies in one folder, keep those needed."""
    binaries = Binaries(wheel)
    needed: set[str] = set()
    for elf in binaries.values():
        needed.update(elf.needed)
    dropped: set[str] = set()
    for group in binaries.duplicates():
        by_stem = defaultdict(list)
        for name in group:
            if ".so" in name:
                by_stem[name.rpartition(".so")[0]].append(name)
        for copies in by_stem.values():
            dropped |= set(copies) - set(_copies_to_keep(binaries, copies, needed))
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
    """Whether there was anything to strip."""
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
    """Say what was lost. Unless it is None, `slim` strips the wheel, and lists what goes too."""
    losses = []
    if duplicates and (copies := _drop_duplicates(wheel)):
        losses.append(f"the duplicates {', '.join(map(posixpath.basename, copies))}")
    if slim is not None:
        losses += _slim(wheel, slim)
    return losses
