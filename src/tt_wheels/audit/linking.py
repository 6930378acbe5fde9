"""Find mistakes in how a wheel's ELF files were linked."""

from collections.abc import Iterator, Sequence

from tt_wheels.audit.findings import fault, warning
from tt_wheels.audit.other_wheels import OtherWheels
from tt_wheels.elf.reader import Elf
from tt_wheels.records import Finding
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.binaries import Binaries, follow


def _search_path(binaries: Binaries, name: str, exclude: Sequence[str], others: OtherWheels) -> Iterator[Finding]:
    elf = binaries[name]
    has_excluded = any(matches_any(library, exclude) for library in elf.needed)
    for entry in elf.search_path:
        folder = follow(name, entry)
        if folder is None:
            message = f"{name} searches {entry or 'the current folder'}, outside the wheel"
            yield fault("stray-rpath", name, message)
            continue
        if has_excluded or binaries.leads_somewhere(name, entry):
            continue
        if not others.may_own(folder) and not others.have_libraries_in(folder):
            yield warning("stray-rpath", name, f"{name} searches {entry}, where the wheel has no library")


def _loading(name: str, elf: Elf) -> Iterator[Finding]:
    if not elf.aligned:
        yield fault("misaligned", name, f"{name} has a misaligned segment, and will not load")
    if elf.is_program:
        return
    if elf.static_tls:
        yield warning("static-tls", name, f"{name} uses static TLS, and may fail to load late in a process")
    if elf.executable_stack:
        yield warning("executable-stack", name, f"{name} asks for an executable stack, which hosts may refuse")


def linking_findings(binaries: Binaries, exclude: Sequence[str], others: OtherWheels) -> Iterator[Finding]:
    for name, elf in binaries.items():
        yield from _search_path(binaries, name, exclude, others)
        yield from _loading(name, elf)
    for group in binaries.duplicates():
        yield warning("duplicate", group[0], f"{len(group)} identical copies: {', '.join(group)}")
