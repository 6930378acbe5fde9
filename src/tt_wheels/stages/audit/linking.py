"""What is wrong with a wheel's ELF files."""

import re
from collections.abc import Iterator, Sequence

from tt_wheels.globs import matches_any
from tt_wheels.records import Finding
from tt_wheels.wheel import policy
from tt_wheels.wheel.binaries import ORIGIN, Binaries, foreign_extensions
from tt_wheels.wheel.elf import Elf, is_extension, python_minor
from tt_wheels.wheel.loader import Loader


def _fault(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message)


def _warning(code: str, subject: str, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message, severity="warning")


def _not_in_the_wheel(binaries: Binaries) -> dict[str, list[str]]:
    """For each member, the libraries that the loader must find elsewhere."""
    libraries: dict[str, list[str]] = {name: [] for name in binaries}
    for request, found in Loader(binaries).links():
        missing = libraries[request.asker.name]
        if request.is_required and not found.file and request.name not in missing:
            missing.append(request.name)
    return libraries


def _libraries(binaries: Binaries, name: str, libraries: list[str], exclude: Sequence[str]) -> Iterator[Finding]:
    elf = binaries[name]
    for library in libraries:
        if policy.host_supplies(library) or matches_any(library, exclude):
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
    not_in_the_wheel = _not_in_the_wheel(binaries)
    for name, elf in binaries.items():
        yield from _libraries(binaries, name, not_in_the_wheel[name], exclude)
        yield from _python_version(binaries, name)
        yield from _search_path(binaries, name, exclude)
        yield from _loading(name, elf)
    for group in binaries.duplicates():
        yield _warning("duplicate", group[0], f"{len(group)} identical copies: {', '.join(group)}")
