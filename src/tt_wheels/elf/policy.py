"""The rules of manylinux and musllinux. Only this module imports auditwheel, which has no public API.

auditwheel is imported at first use, because a warm build never needs it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.elf.reader import CPUS, Elf
from tt_wheels.errors import BadInput

if TYPE_CHECKING:
    from auditwheel.policy import Policy as Policy


_LEGACY_NAMES = {
    "manylinux1": "manylinux_2_5",
    "manylinux2010": "manylinux_2_12",
    "manylinux2014": "manylinux_2_17",
}
_LAST_GLIBC_MINOR = 999
"""Limits the work for a tag with an absurd glibc version."""
_LINUX_TAG = re.compile(r"(?:(?P<family>manylinux|musllinux)_(?P<major>\d+)_(?P<minor>\d+)|linux)_(?P<cpu>.+)")


@dataclass(frozen=True)
class System:
    """A kind of Linux machine. Each has its own series of policies."""

    family: str
    """manylinux or musllinux."""
    cpu: str

    @property
    def is_musl(self) -> bool:
        return self.family == "musllinux"


@functools.cache
def host() -> System:
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc

    return System(Libc.detect().tag_prefix, Architecture.detect().value)


def host_arch() -> str:
    return host().cpu


def _parse(platform: str) -> re.Match[str] | None:
    prefix, _, rest = platform.partition("_")
    return _LINUX_TAG.fullmatch(f"{_LEGACY_NAMES.get(prefix, prefix)}_{rest}")


def system_of(platform: str) -> System | None:
    """Return the system that a tag is for, or None if it is not Linux. Plain `linux` is given the host's libc."""
    found = _parse(platform)
    if not found:
        return None
    return System(found["family"] or host().family, found["cpu"])


def is_for_this_host(platform: str) -> bool:
    return platform == "any" or system_of(platform) == host()


def oldest_libc(platform: str) -> tuple[int, int] | None:
    """Return the oldest libc that a platform tag promises to run on, or None if it promises nothing."""
    found = _parse(platform)
    if not found or not found["family"]:
        return None
    return int(found["major"]), int(found["minor"])


@functools.cache
def _policies(system: System) -> list[Policy]:
    """Return the system's policies, from the most portable down to plain `linux`."""
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    arch = Architecture(system.cpu)
    if not system.is_musl:
        return list(WheelPolicies(libc=Libc.GLIBC, arch=arch))[::-1]
    # musl's symbols have no versions, so only the host that built a file can name an older musl.
    release = None if system == host() else "musllinux_1_2"
    return list(WheelPolicies(libc=Libc.MUSL, arch=arch, musl_policy=release))[::-1]


def has_policies(system: System) -> bool:
    return system.cpu in CPUS and system != System("musllinux", "ppc64")


def linux() -> Policy:
    return _policies(host())[-1]


def most_lenient(system: System | None = None) -> Policy:
    return _policies(system or host())[-2]


def by_name(name: str) -> Policy:
    for policy in _policies(host()):
        if name == policy.name or name in policy.aliases:
            return policy
    known = ", ".join(policy.name for policy in _policies(host()))
    raise BadInput(f"{name} is no platform for this machine", f"Choose auto, or one of {known}.")


def promised_by(platform: str) -> Policy | None:
    """Return the policy that a tag promises, or None if it promises nothing that can be checked.

    PEP 600 lets a tag name any glibc. A tag between two policies may use the symbols of its own glibc, and otherwise
    follows the older policy.
    """
    system = system_of(platform)
    libc = oldest_libc(platform)
    if not system or not libc or not has_policies(system):
        return None
    if system.is_musl:
        return replace(most_lenient(system), name=platform, aliases=())
    base, *newer = _policies(system)[:-1]
    for policy in newer:
        if (oldest_libc(policy.name) or libc) <= libc:
            base = policy
    versions = {**base.symbol_versions, "GLIBC": _glibc_versions(base, libc)}
    return replace(base, name=platform, aliases=(), symbol_versions=versions)


def _glibc_versions(base: Policy, glibc: tuple[int, int]) -> frozenset[str]:
    """Return the symbol versions that this release of glibc has."""
    major, minor = glibc
    versions = {f"{major}.{earlier}" for earlier in range(min(minor, _LAST_GLIBC_MINOR) + 1)}
    for version in base.symbol_versions["GLIBC"]:
        numbers = tuple(map(int, re.findall(r"\d+", version)))
        if numbers[:2] <= glibc:  # a name, such as ABI_DT_RELR, has no numbers and stays
            versions.add(version)
    return frozenset(versions)


def is_libpython(library: str) -> bool:
    from auditwheel.lddtree import LIBPYTHON_RE

    return bool(LIBPYTHON_RE.match(library))


def _is_loader(library: str, policy: Policy) -> bool:
    if policy.name.startswith("musllinux"):  # musl's loader is its libc, and answers to these too
        return library == "libc.so" or library.startswith("ld-musl-")
    return "ld-linux" in library or library.startswith("ld64.so.")


def host_supplies(library: str, policy: Policy | None = None) -> bool:
    policy = policy or most_lenient()
    return _is_loader(library, policy) or library in policy.whitelist


def banned_symbols(elf: Elf, library: str, policy: Policy) -> list[str]:
    return sorted(policy.blacklist.get(library, frozenset()) & elf.imports.keys())


def loader_folders() -> tuple[list[Path], list[Path]]:
    """Return the folders of LD_LIBRARY_PATH, and the system's library folders."""
    from auditwheel.lddtree import load_ld_paths
    from auditwheel.libc import Libc

    paths = load_ld_paths(Libc.detect())
    return list(map(Path, paths["env"])), list(map(Path, paths["conf"]))


def _symbol_with(elf: Elf, version: str) -> str:
    for symbol, wanted in elf.imports.items():
        if wanted == version:
            return symbol
    return ""


def _violations(name: str, elf: Elf, policy: Policy, provided: Callable[[str], bool]) -> Iterator[str]:
    if elf.beyond_baseline_cpu:
        yield f"{name} needs more than the baseline CPU"
    if "PyFPE_jbuf" in elf.imports:
        yield f"{name} needs PyFPE_jbuf"
    for library in elf.needed:
        if provided(library) or _is_loader(library, policy):
            continue
        if library not in policy.whitelist:
            yield f"{name} needs {library}"
        for symbol in banned_symbols(elf, library, policy):
            yield f"{name} needs {symbol} from {library}"
        for version in elf.versions.get(library, ()):
            family, _, number = version.partition("_")
            allowed = policy.symbol_versions.get(family)
            if allowed is not None and number not in allowed:
                yield f"{name} needs {_symbol_with(elf, version)}@{version} from {library}"


def _severity(violation: str) -> tuple[bool, bool, list[int]]:
    """Return a sort key. A violation of every policy is the worst, and then the newest glibc symbol."""
    version = re.search(r"@(\w+?)_([\d.]+) from ", violation)
    if not version:
        return True, False, []
    return False, version[1] == "GLIBC", [int(part) for part in version[2].split(".")]


def violation(binaries: Mapping[str, Elf], policy: Policy, provided: Callable[[str], bool]) -> str | None:
    """Return the worst reason why the binaries miss a policy. `provided` tells which libraries are not the host's."""
    if policy.name.startswith("linux_"):
        return None
    found: list[str] = []
    for name, elf in binaries.items():
        found += _violations(name, elf, policy, provided)
    return max(found, key=_severity, default=None)


def best_policy(
    binaries: Mapping[str, Elf], provided: Callable[[str], bool], system: System | None = None
) -> tuple[Policy, str | None]:
    """Return the most portable policy that the binaries follow, and the reason that rules out a better policy."""
    reason = None
    for policy in _policies(system or host()):
        found = violation(binaries, policy, provided)
        if found is None:
            break
        reason = found
    return policy, reason


def is_true(platform: str, binaries: Mapping[str, Elf], provided: Callable[[str], bool]) -> bool:
    """Tell whether a tag promises a policy, and the binaries follow that policy."""
    promised = promised_by(platform)
    return promised is not None and violation(binaries, promised, provided) is None
