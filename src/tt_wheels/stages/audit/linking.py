"""What is wrong with a wheel's ELF files."""

import re
from collections.abc import Iterator, Sequence

from tt_wheels.globs import matches_any
from tt_wheels.records import Finding
from tt_wheels.wheel import policy
from tt_wheels.wheel.binaries import ORIGIN, Binaries, foreign_extensions
from tt_wheels.wheel.elf import Elf, is_extension, python_minor


def _fault(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message)


def _warning(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message, severity="warning")


def _libraries(binaries: Binaries, name: str, exclude: Sequence[str]) -> Iterator[Finding]:
    elf = binaries[name]
    folders = binaries.search_folders(name)
    if not elf.runpath:  # it then inherits the DT_RPATH of whatever loads it
        for other in binaries:
            if not binaries[other].runpath:
                folders += binaries.search_folders(other)
    for library in elf.needed:
        is_left_to_host = policy.host_supplies(library) or matches_any(library, exclude)
        if is_left_to_host or binaries.find(library, folders):
            continue
        if policy.is_libpython(library):
            report = _warning if elf.is_program else _fault
            message = f"{name} links {library}, which is missing from many Pythons"
            yield report("libpython", name, message)
        elif binaries.called(library):
            message = f"{name} needs {library}, and no RPATH leads to the wheel's copy"
            yield _fault("missing-library", library, message)
        else:
            message = f"{name} needs {library}, which is neither shipped nor on every host"
            yield _fault("missing-library", library, message)


def _python_version(binaries: Binaries, name: str) -> Iterator[Finding]:
    wheel = binaries.wheel
    tagged = set()
    for tag in wheel.tags:
        if found := re.match(r"cp3(\d+)", tag.abi):
            tagged.add(f"3.{found[1]}")
    if not tagged or name.endswith(".abi3.so") or not is_extension(wheel.on_disk(name), name):
        return
    minor = python_minor(wheel.on_disk(name), name)
    if minor and minor not in tagged:
        message = f"{name} was compiled for Python {minor}, and the tag says {min(tagged)}"
        yield _fault("python-version", name, message)


def _search_path(binaries: Binaries, name: str, exclude: Sequence[str]) -> Iterator[Finding]:
    elf = binaries[name]
    has_excluded = any(matches_any(library, exclude) for library in elf.needed)
    for entry in elf.search_path:
        if not ORIGIN.match(entry):
            message = f"{name} searches {entry or 'the current folder'}, outside the wheel"
            yield _fault("stray-rpath", name, message)
        elif not has_excluded and not binaries.leads_somewhere(name, entry):
            message = f"{name} searches {entry}, where the wheel has no library"
            yield _warning("stray-rpath", name, message)


def _loading(name: str, elf: Elf) -> Iterator[Finding]:
    if not elf.aligned:
        yield _fault("misaligned", name, f"{name} has a misaligned segment, and will not load")
    if elf.is_program:
        return
    if elf.static_tls:
        message = f"{name} uses static TLS, and may fail to load late in a process"
        yield _warning("static-tls", name, message)
    if elf.executable_stack:
        message = f"{name} asks for an executable stack, which hosts may refuse"
        yield _warning("executable-stack", name, message)


def linking_findings(binaries: Binaries, exclude: Sequence[str]) -> Iterator[Finding]:
    for name in foreign_extensions(binaries.wheel):
        message = f"{name} is an extension for another CPU than {policy.host_arch()}"
        yield _fault("foreign-extension", name, message)
    for name, elf in binaries.items():
        yield from _libraries(binaries, name, exclude)
        yield from _python_version(binaries, name)
        yield from _search_path(binaries, name, exclude)
        yield from _loading(name, elf)
    for group in binaries.duplicates():
        yield _warning("duplicate", group[0], f"{len(group)} identical copies: {', '.join(group)}")
