"""Drop what a wheel runs without."""

import posixpath
from collections.abc import Sequence

from tt_wheels.errors import Failed
from tt_wheels.globs import matches_any
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.elf import is_host_elf, is_loadable, well_formed
from tt_wheels.wheel.strip import loaded_bytes, strip


def _drop_duplicates(wheel: Wheel) -> list[str]:
    """Of libx.so, libx.so.0 and libx.so.0.1 as equal copies in one folder, keep the names that are needed."""
    binaries = Binaries(wheel)
    needed = {library for elf in binaries.values() for library in elf.needed}
    dropped = []
    for group in binaries.duplicates():
        for stem in {name.rpartition(".so")[0] for name in group if ".so" in name}:
            copies = [name for name in group if name.rpartition(".so")[0] == stem]
            by_soname = [name for name in copies if posixpath.basename(name) == binaries[name].soname]
            keep = [name for name in copies if posixpath.basename(name) in needed] or by_soname or copies[:1]
            dropped += [name for name in copies if name not in keep]
    for name in dropped:
        del wheel.members[name]
    return sorted(dropped)


def _slim(wheel: Wheel, patterns: Sequence[str]) -> list[str]:
    """Drop the matching files and all debug information."""
    dropped = [
        name
        for name, member in wheel.members.items()
        if matches_any(name, patterns) and not name.startswith(wheel.dist_info) and not is_host_elf(member.head)
    ]
    for name in dropped:
        del wheel.members[name]
    host = firmware = 0
    for name, member in list(wheel.members.items()):
        if not is_loadable(member.head):
            continue
        before = wheel.read(name)
        with well_formed(f"{wheel.filename}: {name}"):
            # Firmware keeps its symbols: kernels are linked against them at run time.
            after = strip(before, symbols=is_host_elf(member.head))
            if after is before:
                continue
            if loaded_bytes(after) != loaded_bytes(before):
                raise Failed(f"stripping would change the loaded bytes of {name}", "Leave out --slim.")
        wheel.put(name, after)
        host += is_host_elf(member.head)
        firmware += not is_host_elf(member.head)
    proof = "loaded bytes compared and unchanged"
    losses = {
        f"{len(dropped)} docs, tests and images": dropped,
        f"the symbols of {host} host binaries, so backtraces lack inner names ({proof})": host,
        f"the debug sections of {firmware} firmware files, which debuggers and triage tools read ({proof})": firmware,
    }
    return [text for text, happened in losses.items() if happened]


def shrink(wheel: Wheel, *, duplicates: bool, slim: Sequence[str] | None) -> list[str]:
    """Say what was lost. Unless it is None, `slim` strips the wheel, and lists the members that go too."""
    copies = _drop_duplicates(wheel) if duplicates else []
    lost = [f"the duplicates {', '.join(map(posixpath.basename, copies))}"] if copies else []
    return lost if slim is None else lost + _slim(wheel, slim)
