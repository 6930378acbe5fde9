"""Make a Linux wheel portable: vendor its outside libraries, and bind every file to them by $ORIGIN."""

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
    if foreign := foreign_extensions(wheel):
        raise Failed(
            f"{wheel.filename}: {', '.join(foreign)} is an extension for another CPU than {policy.host_arch()}",
            "Remove it from the wheel, or repair the wheel on a machine of its kind.",
        )
    platforms = sorted({tag.platform for tag in wheel.tags})
    if not any(map(policy.is_for_this_host, platforms)):
        raise Failed(
            f"{wheel.filename} is for {platforms[0]}, and this machine makes {policy.most_lenient().name} and older",
            "Repair it on a Linux machine of its kind.",
        )
    asked = None if options.plat == "auto" else policy.by_name(options.plat)
    binaries = Binaries(wheel)
    if not binaries and not options.add_libs:
        return Repaired([], [])
    target = asked if asked and asked is not policy.linux() else policy.most_lenient()
    plan = Plan(binaries, target, options.lib_dirs, options.exclude)
    plan.resolve(options.add_libs)

    final: dict[str, Elf] = {}
    for node in plan.nodes.values():
        member = _place(wheel, node)
        source, patched = node.outside or wheel.on_disk(member), wheel.scratch_file()
        result = patchelf.patch(runner, node, plan.rpath(node, member), source, patched)
        if result or node.outside:
            wheel.put(member, patched if result else source, executable=True if node.outside else None)
        final[member] = result or node.elf

    metadata.set_platforms(wheel, _platforms(wheel, plan, final, asked, options))
    vendored = _record_origins(wheel, [node for node in plan.nodes.values() if node.outside])
    warnings = [f"no licence text was found for {v.origin}" for v in vendored if not v.licence_files]
    for node in plan.nodes.values():
        for library in filter(policy.is_libpython, map(posixpath.basename, node.elf.needed)):
            outcome = "the link was removed" if node.dropped else "the host must supply it"
            warnings.append(f"{node.member} links {library}, which is never vendored; {outcome}")
    return Repaired(vendored, warnings)


def _place(wheel: Wheel, node: Node) -> str:
    """The member name under which the file can reach its libraries by a relative path."""

    def root(member: str) -> str:
        path = installed_path(member)
        return path.split("/")[1] if path.startswith("/") else "site-packages"

    apart = [bound for bound in node.links.values() if root(bound) != root(node.member)]
    if not apart:
        return node.member
    if root(node.member) == "scripts" and all(root(bound) == "site-packages" for bound in node.links.values()):
        moved = f"{wheel.name}.scripts/{posixpath.basename(node.member)}"
        wheel.put(moved, wheel.on_disk(node.member), executable=True)
        wheel.put(node.member, _LAUNCHER.format(project=wheel.name, member=moved).encode(), executable=True)
        return moved
    raise Failed(
        f"{wheel.filename}: {node.member} needs {apart[0]}, and the way between them depends on the installer",
        "Put both into the package itself, not under .data/data.",
    )


def _platforms(
    wheel: Wheel, plan: Plan, final: dict[str, Elf], asked: policy.Policy | None, options: Options
) -> list[str]:
    shipped = {posixpath.basename(bound) for node in plan.nodes.values() for bound in node.links.values()}

    def provided(library: str) -> bool:
        return library in shipped or matches_any(library, options.exclude) or policy.is_libpython(library)

    best, reason = policy.best_policy(final, provided)
    if asked and (missed := policy.violation(final, asked, provided)):
        raise Failed(
            f"{wheel.filename} cannot be {asked.name}: {reason or missed}",
            f"Build it on an older system, or use --plat {best.name}.",
        )
    if not asked and best is policy.linux():
        raise Failed(
            f"{wheel.filename} fits no manylinux policy: {reason}",
            f"Build it on an older system for the baseline CPU, or use --plat {best.name}.",
        )
    chosen = [asked] if asked and options.only_plat else [best, asked or best]
    return sorted({name for item in chosen for name in (item.name, *item.aliases)})


def _record_origins(wheel: Wheel, nodes: list[Node]) -> list[sbom.Vendored]:
    origins = {node.outside.resolve(): node for node in nodes if node.outside}
    vendored = []
    for path, found in licences.trace(list(origins)).items():
        folder = f"licenses/vendored/{found.package or path.name}"
        texts = {f"{folder}/{text.name}": text for text in found.texts}
        for name, text in texts.items():
            wheel.put(f"{wheel.dist_info}/{name}", text)
        node = origins[path]
        vendored.append(sbom.Vendored(node.member, str(path), node.sha256, found.package, found.version, tuple(texts)))
    if vendored:
        sbom.add_vendored(wheel, vendored)
    return vendored
