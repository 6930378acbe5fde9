"""Make a Linux wheel portable: vendor its outside libraries, and bind to them by $ORIGIN."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.globs import matches_any
from tt_wheels.host.process import Runner
from tt_wheels.stages.repair import licences, patchelf
from tt_wheels.stages.repair.plan import Node, Plan
from tt_wheels.wheel import metadata, policy, sbom
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries, foreign_extensions, installed_path
from tt_wheels.wheel.elf import Elf

_LAUNCHER = """\
#!python
import os
import sys
from importlib.metadata import distribution

os.execv(distribution({project!r}).locate_file({member!r}), sys.argv)
"""


@dataclass(frozen=True)
class Options:
    plat: str = "auto"
    only_plat: bool = False
    exclude: Sequence[str] = ()
    lib_dirs: Sequence[Path] = ()
    add_libs: Sequence[str] = ()


@dataclass(frozen=True)
class Repaired:
    vendored: list[sbom.Vendored]
    warnings: list[str]


def repair(runner: Runner, wheel: Wheel, options: Options) -> Repaired:
    """A wheel with no ELF file for this host is left as it is, whatever its tag."""
    _check_is_for_this_host(wheel)
    asked = None
    if options.plat != "auto":
        asked = policy.by_name(options.plat)
    binaries = Binaries(wheel)
    if not binaries and not options.add_libs:
        return Repaired([], [])
    target = policy.most_lenient()
    if asked and asked is not policy.linux():
        target = asked
    plan = Plan(binaries, target, options.lib_dirs, options.exclude)
    plan.resolve(options.add_libs)

    final = {}
    for node in plan.nodes.values():
        member = _place(wheel, node)
        final[member] = _store(runner, wheel, node, member, plan.rpath(node, member))

    metadata.set_platforms(wheel, _platforms(wheel, plan, final, asked, options))
    vendored = _record_origins(wheel, plan)
    return Repaired(vendored, _warnings(plan, vendored))


def _check_is_for_this_host(wheel: Wheel) -> None:
    if foreign := ", ".join(foreign_extensions(wheel)):
        raise Failed(
            f"{wheel.filename}: {foreign} is an extension for another CPU than {policy.host_arch()}",
            "Remove it from the wheel, or repair the wheel on a machine of its kind.",
        )
    platforms = sorted(tag.platform for tag in wheel.tags)
    if not any(map(policy.is_for_this_host, platforms)):
        newest = policy.most_lenient().name
        raise Failed(
            f"{wheel.filename} is for {platforms[0]}, and this machine makes {newest} and older",
            "Repair it on a Linux machine of its kind.",
        )


def _install_root(member: str) -> str:
    path = installed_path(member)
    if path.startswith("/"):
        return path.split("/")[1]
    return "site-packages"


def _place(wheel: Wheel, node: Node) -> str:
    """The member name under which the file can reach its libraries by a relative path."""
    root = _install_root(node.member)
    apart = [bound for bound in node.links.values() if _install_root(bound) != root]
    if not apart:
        return node.member
    library_roots = set(map(_install_root, node.links.values()))
    if root == "scripts" and library_roots == {"site-packages"}:
        moved = f"{wheel.name}.scripts/{posixpath.basename(node.member)}"
        launcher = _LAUNCHER.format(project=wheel.name, member=moved)
        wheel.put(moved, wheel.on_disk(node.member), executable=True)
        wheel.put(node.member, launcher.encode(), executable=True)
        return moved
    raise Failed(
        f"{wheel.filename}: {node.member} needs {apart[0]}, and the way between them depends on the installer",
        "Put both into the package itself, not under .data/data.",
    )


def _store(runner: Runner, wheel: Wheel, node: Node, member: str, rpath: list[str]) -> Elf:
    """Put the file into the wheel, patched if it must be, and return what it now says."""
    source = node.outside or wheel.on_disk(member)
    target = wheel.scratch_file()
    patched = patchelf.patch(runner, node, rpath, source, target)
    if patched and node.outside:
        wheel.put(member, target, executable=True)
    elif patched:
        wheel.put(member, target)
    elif node.outside:
        wheel.put(member, source, executable=True)
    return patched or node.elf


def _platforms(
    wheel: Wheel, plan: Plan, final: dict[str, Elf], asked: policy.Policy | None, options: Options
) -> list[str]:
    shipped: set[str] = set()
    for node in plan.nodes.values():
        shipped.update(map(posixpath.basename, node.links.values()))

    def provided(library: str) -> bool:
        if library in shipped or matches_any(library, options.exclude):
            return True
        return policy.is_libpython(library)

    best, reason = policy.best_policy(final, provided)
    if not asked:
        if best is policy.linux():
            raise Failed(
                f"{wheel.filename} fits no manylinux policy: {reason}",
                f"Build it on an older system for the baseline CPU, or use --plat {best.name}.",
            )
        return sorted([best.name, *best.aliases])
    if missed := policy.violation(final, asked, provided):
        raise Failed(
            f"{wheel.filename} cannot be {asked.name}: {reason or missed}",
            f"Build it on an older system, or use --plat {best.name}.",
        )
    names = {asked.name, *asked.aliases}
    if not options.only_plat:
        names |= {best.name, *best.aliases}
    return sorted(names)


def _record_origins(wheel: Wheel, plan: Plan) -> list[sbom.Vendored]:
    """Add each vendored library's licence texts to the wheel, and name it in the wheel's SBOM."""
    origins = {node.outside.resolve(): node for node in plan.nodes.values() if node.outside}
    vendored = []
    for path, found in licences.trace(list(origins)).items():
        folder = f"licenses/vendored/{found.package or path.name}"
        texts = {f"{folder}/{text.name}": text for text in found.texts}
        for name, text in texts.items():
            wheel.put(f"{wheel.dist_info}/{name}", text)
        library = sbom.Vendored(
            member=origins[path].member,
            origin=str(path),
            sha256=origins[path].sha256,
            package=found.package,
            version=found.version,
            licence_files=tuple(texts),
        )
        vendored.append(library)
    if vendored:
        sbom.add_vendored(wheel, vendored)
    return vendored


def _warnings(plan: Plan, vendored: list[sbom.Vendored]) -> list[str]:
    warnings = []
    for library in vendored:
        if not library.licence_files:
            warnings.append(f"no licence text was found for {library.origin}")
    for node in plan.nodes.values():
        outcome = "the link was removed" if node.dropped else "the host must supply it"
        for name in map(posixpath.basename, node.elf.needed):
            if policy.is_libpython(name):
                warnings.append(f"{node.member} links {name}, which is never vendored; {outcome}")
    return warnings
