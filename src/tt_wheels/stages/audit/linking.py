"""What is wrong with a wheel's ELF files."""

import re
from collections.abc import Iterator, Sequence

from tt_wheels.globs import matches_any
from tt_wheels.records import Finding
from tt_wheels.wheel import policy
from tt_wheels.wheel.binaries import ORIGIN, Binaries, foreign_extensions
from tt_wheels.wheel.elf import is_extension, python_minor


def _fault(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message)


def _warning(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message, severity="warning")


def _libraries(binaries: Binaries, name: str, exclude: Sequence[str]) -> Iterator[Finding]:
    elf = binaries[name]
    folders = binaries.search_folders(name)
    if not elf.runpath:  # it then inherits the DT_RPATH of whatever loads it
        folders += [
            folder for other in binaries if not binaries[other].runpath for folder in binaries.search_folders(other)
        ]
    for library in elf.needed:
        if policy.host_supplies(library) or matches_any(library, exclude) or binaries.find(library, folders):
            continue
        if policy.is_libpython(library):
            report = _warning if elf.is_program else _fault
            yield report("libpython", name, f"{name} links {library}, which many Pythons lack")
        elif binaries.called(library):
            yield _fault("missing-library", library, f"{name} needs {library}, and no RPATH leads to the wheel's copy")
        else:
            yield _fault(
                "missing-library", library, f"{name} needs {library}, which is neither shipped nor on every host"
            )


def _python_version(binaries: Binaries, name: str) -> Iterator[Finding]:
    wheel = binaries.wheel
    tagged = {f"3.{found[1]}" for tag in wheel.tags if (found := re.match(r"cp3(\d+)", tag.abi))}
    if tagged and is_extension(wheel.on_disk(name), name) and not name.endswith(".abi3.so"):
        minor = python_minor(wheel.on_disk(name), name)
        if minor and minor not in tagged:
            yield _fault(
                "python-version", name, f"{name} was compiled for Python {minor}, and the tag says {min(tagged)}"
            )


def linking_findings(binaries: Binaries, exclude: Sequence[str]) -> Iterator[Finding]:
    for name in foreign_extensions(binaries.wheel):
        yield _fault("foreign-extension", name, f"{name} is an extension for another CPU than {policy.host_arch()}")
    for name, elf in binaries.items():
        yield from _libraries(binaries, name, exclude)
        yield from _python_version(binaries, name)
        for entry in elf.search_path:
            if not ORIGIN.match(entry):
                yield _fault("stray-rpath", name, f"{name} searches {entry or 'the current folder'}, outside the wheel")
            elif not binaries.leads_somewhere(name, entry) and not any(matches_any(n, exclude) for n in elf.needed):
                yield _warning("stray-rpath", name, f"{name} searches {entry}, where the wheel has no library")
        if not elf.aligned:
            yield _fault("misaligned", name, f"{name} has a misaligned segment, and will not load")
        if elf.static_tls and not elf.is_program:
            yield _warning("static-tls", name, f"{name} uses static TLS, and may fail to load late in a process")
        if elf.executable_stack and not elf.is_program:
            yield _warning("executable-stack", name, f"{name} asks for an executable stack, which hosts may refuse")
    for group in binaries.duplicates():
        yield _warning("duplicate", group[0], f"{len(group)} identical copies: {', '.join(group)}")
