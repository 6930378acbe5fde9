"""Judge whether every Python that a wheel's tags promise can import the wheel's extensions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from tt_wheels.audit.findings import fault, warning
from tt_wheels.elf import policy
from tt_wheels.elf.policy import System
from tt_wheels.elf.reader import is_extension, python_minor
from tt_wheels.records import Finding
from tt_wheels.wheel.binaries import Binaries, installed_path

_MINORS = range(2, 40)
"""The minor versions that stand for every Python 3, past and future."""
_FIRST_MINOR_TO_NAME_MUSL = 11
_INTERPRETER = re.compile(r"(?P<kind>cp|pp|py)3(?P<minor>\d*)")
_SUFFIX = re.compile(
    r"(\.abi3|\.(?P<kind>cpython-|pypy)3(?P<minor>\d+)(?P<flags>[a-z]*)(-pp\d+)?"
    r"(-(?P<cpu>\w+)-linux-(?P<libc>gnu|musl)\w*)?)?\.so$"
)
_CPUS_IN_SUFFIXES = {"i386": "i686", "arm": "armv7l", "powerpc64le": "ppc64le", "powerpc64": "ppc64"}


@dataclass(frozen=True, order=True)
class _Python:
    minor: int
    is_pypy: bool = False
    is_free_threaded: bool = False

    def __str__(self) -> str:
        if self.is_pypy:
            return f"PyPy 3.{self.minor}"
        if self.is_free_threaded:
            return f"Python 3.{self.minor}t"
        return f"Python 3.{self.minor}"


@dataclass(frozen=True)
class _Extension:
    """An extension module, with the Python, CPU and libc in its file name. None means that the name is silent."""

    member: str
    python: _Python | None
    cpu: str | None
    libc: str | None

    def obstacle(self, python: _Python, system: System) -> str | None:
        """Return the reason why this Python cannot import the extension, or None if it can."""
        if self.python and self.python != python:
            return f"is for {self.python} only, and the tag promises {python}"
        if self.cpu and self.cpu != system.cpu:
            return f"is named for {self.cpu}, so Python on {system.cpu} does not find it"
        if self.libc == "musl" and not system.is_musl:
            return "is named for musl, so Python on glibc does not find it"
        names_musl = python.minor >= _FIRST_MINOR_TO_NAME_MUSL and not python.is_pypy
        if self.libc == "gnu" and system.is_musl and names_musl:
            return "is named for glibc, so Python on musl does not find it"
        return None


def _allowed_minors(requires_python: str) -> list[int]:
    try:
        specifier = SpecifierSet(requires_python)
    except InvalidSpecifier:  # pip ignores it too
        return list(_MINORS)
    return [minor for minor in _MINORS if f"3.{minor}.0" in specifier or f"3.{minor}.99" in specifier]


def _promised_by(tag: Tag, allowed_minors: list[int]) -> list[_Python]:
    found = _INTERPRETER.fullmatch(tag.interpreter)
    if not found:
        return []
    is_pypy = found["kind"] == "pp"
    oldest = int(found["minor"] or 0)
    is_open_ended = found["kind"] == "py" or tag.abi == "abi3" or not found["minor"]
    if is_open_ended:
        return [_Python(minor, is_pypy) for minor in allowed_minors if minor >= oldest]
    is_free_threaded = bool(re.fullmatch(r"cp\d+td?", tag.abi))
    return [_Python(oldest, is_pypy, is_free_threaded)]


def _named_extension(member: str, suffix: re.Match[str]) -> _Extension:
    python = None
    if suffix["kind"]:
        python = _Python(int(suffix["minor"]), suffix["kind"] == "pypy", "t" in suffix["flags"])
    cpu = _CPUS_IN_SUFFIXES.get(suffix["cpu"], suffix["cpu"])
    return _Extension(member, python, cpu, suffix["libc"])


def _modules(binaries: Binaries) -> dict[str, list[_Extension]]:
    """Return the files that can supply each module, by the module's installed path without a suffix."""
    wheel = binaries.wheel
    # Such a wheel may hold a library that is named as an extension, and that ctypes opens.
    claims_no_abi = all(tag.abi == "none" for tag in wheel.tags)
    modules = defaultdict(list)
    for member, elf in binaries.items():
        path = installed_path(member)
        suffix = _SUFFIX.search(path)
        if not suffix or not is_extension(wheel.on_disk(member), member):
            continue
        if claims_no_abi and not elf.has_module_init:
            continue
        modules[path[: suffix.start()]].append(_named_extension(member, suffix))
    return modules


def _compiled_for_another(binaries: Binaries, extension: _Extension) -> Iterator[Finding]:
    """Yield a fault if the extension's bytes name another Python than the tag does. The file may have been renamed."""
    member = extension.member
    tagged = set()
    for tag in binaries.wheel.tags:
        if found := re.match(r"cp3(\d+)", tag.abi):
            tagged.add(f"3.{found[1]}")
    if not tagged or member.endswith(".abi3.so"):
        return
    minor = python_minor(binaries.wheel.on_disk(member), member)
    if extension.python and minor == f"3.{extension.python.minor}":  # its name is judged already
        return
    if minor and minor not in tagged:
        message = f"{member} was compiled for Python {minor}, and the tag says {min(tagged)}"
        yield fault("python-version", member, message)


def _example(pythons: list[_Python], extension: _Extension) -> _Python:
    """Return the Python to name in a message: the nearest to the extension's, which says more than 3.2 does."""
    if not extension.python:
        return pythons[0]
    minor = extension.python.minor
    return min(pythons, key=lambda python: abs(python.minor - minor))


def _unimportable(
    extensions: list[_Extension], pythons: list[_Python], system: System, has_fallback: bool
) -> Iterator[Finding]:
    used = set()
    left_out = []
    for python in pythons:
        fitting = [each for each in extensions if not each.obstacle(python, system)]
        used.update(fitting)
        if not fitting:
            left_out.append(python)
    # Where the source is shipped too, the extension only has to speed up one of the Pythons.
    if left_out and not (has_fallback and used):
        extension = extensions[-1]
        message = f"{extension.member} {extension.obstacle(_example(left_out, extension), system)}"
        yield fault("python-version", extension.member, message)
        return
    for extension in extensions:
        if extension not in used:
            message = f"{extension.member} is imported by no Python that the tag promises"
            yield warning("python-version", extension.member, message)


def python_findings(binaries: Binaries, system: System, requires_python: str) -> Iterator[Finding]:
    modules = _modules(binaries)
    if not modules:
        return
    wheel = binaries.wheel
    allowed_minors = _allowed_minors(requires_python)
    promised = set()
    for tag in wheel.tags:
        if policy.system_of(tag.platform) in (system, None):
            promised.update(_promised_by(tag, allowed_minors))
    installed = set(map(installed_path, wheel.members))
    for module, extensions in modules.items():
        if promised:
            yield from _unimportable(extensions, sorted(promised), system, f"{module}.py" in installed)
        for extension in extensions:
            yield from _compiled_for_another(binaries, extension)


def unjudged_abi(binaries: Binaries) -> Iterator[str]:
    if any(tag.abi == "abi3" for tag in binaries.wheel.tags):
        yield "whether its extensions keep to the stable ABI: abi3audit checks that"
