"""What manylinux allows. The only module that imports auditwheel, which has no public API.

It is imported at first use, since a warm build never asks.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.errors import BadInput
from tt_wheels.wheel.elf import Elf

if TYPE_CHECKING:
    from auditwheel.policy import Policy as Policy


@functools.cache
def _policies() -> list[Policy]:
    """From the most portable down to plain `linux`."""
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    return list(WheelPolicies(libc=Libc.detect(), arch=Architecture.detect()))[::-1]


def host_arch() -> str:
    return str(linux().name).removeprefix("linux_")


def linux() -> Policy:
    return _policies()[-1]


def most_lenient() -> Policy:
    return _policies()[-2]


def by_name(name: str) -> Policy:
    for policy in _policies():
        if name == policy.name or name in policy.aliases:
            return policy
    known = ", ".join(policy.name for policy in _policies())
    raise BadInput(f"{name} is no platform for this machine", f"Choose auto, or one of {known}.")


def is_for_this_host(platform: str) -> bool:
    family = most_lenient().name.partition("_")[0]  # manylinux or musllinux
    if platform == "any":
        return True
    return platform.startswith(("linux_", family)) and platform.endswith(host_arch())


def oldest_glibc(platform: str) -> tuple[int, int] | None:
    """The libc that a platform tag promises to run on; None if it promises nothing."""
    name = platform
    for policy in _policies():
        if platform in policy.aliases:
            name = policy.name
    found = re.match(r"(?:many|musl)linux_(\d+)_(\d+)_", name)
    if not found:
        return None
    return int(found[1]), int(found[2])


def is_libpython(library: str) -> bool:
    from auditwheel.lddtree import LIBPYTHON_RE

    return bool(LIBPYTHON_RE.match(library))


def _is_loader(library: str) -> bool:
    return "ld-linux" in library or library.startswith("ld64.so.")


def host_supplies(library: str, policy: Policy | None = None) -> bool:
    return _is_loader(library) or library in (policy or most_lenient()).whitelist


def banned_symbols(elf: Elf, library: str, policy: Policy) -> list[str]:
    return sorted(policy.blacklist.get(library, frozenset()) & elf.imports.keys())


def loader_folders() -> tuple[list[Path], list[Path]]:
    """The folders of LD_LIBRARY_PATH, and the system's own."""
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
        if provided(library) or _is_loader(library):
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
    """What no policy allows is the worst; then the newest glibc symbol."""
    version = re.search(r"@(\w+?)_([\d.]+) from ", violation)
    if not version:
        return True, False, []
    return False, version[1] == "GLIBC", [int(part) for part in version[2].split(".")]


def violation(binaries: Mapping[str, Elf], policy: Policy, provided: Callable[[str], bool]) -> str | None:
    """Why the binaries miss a policy. `provided` tells the libraries not asked of the host."""
    if policy is linux():
        return None
    found: list[str] = []
    for name, elf in binaries.items():
        found += _violations(name, elf, policy, provided)
    return max(found, key=_severity, default=None)


def best_policy(binaries: Mapping[str, Elf], provided: Callable[[str], bool]) -> tuple[Policy, str | None]:
    """The most portable policy that is met, and what rules out the next better one."""
    reason = None
    for policy in _policies():
        found = violation(binaries, policy, provided)
        if found is None:
            break
        reason = found
    return policy, reason
