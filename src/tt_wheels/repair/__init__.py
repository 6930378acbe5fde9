"""Make a Linux wheel portable: vendor the libraries that it needs, and point its files to them through $ORIGIN."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tt_wheels.elf import policy
from tt_wheels.errors import Failed
from tt_wheels.repair import licences, patchelf, scripts
from tt_wheels.repair.plan import Node, RepairPlan
from tt_wheels.repair.search import HostLoader
from tt_wheels.system.globs import matches_any
from tt_wheels.system.parallel import on_all_cores
from tt_wheels.system.process import Runner
from tt_wheels.wheel import metadata, needed, sbom
from tt_wheels.wheel.archive import Member, Wheel
from tt_wheels.wheel.binaries import Binaries, foreign_extensions
from tt_wheels.wheel.loader import without_optional_cpu_marks


@dataclass(frozen=True)
class Options:
    plat: str = "auto"
    only_plat: bool = False
    exclude: Sequence[str] = ()
    lib_dirs: Sequence[Path] = ()
    add_libs: Sequence[str] = ()
    disable_isa_ext_check: bool = False
    needed_wheels: Sequence[Path] = ()
    """The wheels that this wheel was built against. Their libraries are pointed to, and never vendored."""


@dataclass(frozen=True)
class Repaired:
    vendored: list[sbom.Vendored]
    warnings: list[str]
    searched: Collection[Path] = ()
    """Each path of this machine at which a library was looked for."""
    linked_wheels: list[str] = field(default_factory=list)
    """The canonical names of the needed wheels that the repaired files point into."""


def repair(runner: Runner, wheel: Wheel, options: Options) -> Repaired:
    """Repair the open wheel in place. A wheel with no ELF file for this host is not changed, whatever its tag."""
    plan = make_plan(wheel, options)
    repaired = apply(runner, plan, options)
    unused = unused_excludes(options, plan.names_asked_for())
    return Repaired(repaired.vendored, repaired.warnings + unused, plan.loader.searched, repaired.linked_wheels)


def make_plan(wheel: Wheel, options: Options) -> RepairPlan:
    _check_is_for_this_host(wheel)
    target = _requested_policy(options)
    if not target or target is policy.linux():
        target = policy.most_lenient()
    loader = HostLoader(
        Binaries(wheel), target, options.lib_dirs, options.exclude, options.add_libs, options.needed_wheels
    )
    plan = RepairPlan(loader)
    plan.resolve()
    return plan


def apply(runner: Runner, plan: RepairPlan, options: Options) -> Repaired:
    plan.raise_if_refused()
    if not plan.nodes:
        return Repaired([], [])
    metadata.set_platforms(plan.wheel, platforms(plan, options))
    _store(runner, plan.wheel, plan.nodes)
    scripts.add_launchers(plan)
    vendored = _record_origins(plan)
    unlicensed = [library.origin for library in vendored if not library.licence_files]
    warnings = [f"no licence text was found for {origin}" for origin in unlicensed]
    return Repaired(vendored, warnings + plan_warnings(plan), linked_wheels=_record_links(plan))


def _record_links(plan: RepairPlan) -> list[str]:
    """Note in the wheel which needed wheels it points into, and return their names."""
    folders: dict[str, list[str]] = {}
    for node in plan.in_needed_wheels:
        assert node.file.project
        folders.setdefault(node.file.project, []).extend(plan.folders_for(node))
    if folders:
        needed.record_links(plan.wheel, folders)
    return sorted(folders)


def _requested_policy(options: Options) -> policy.Policy | None:
    if options.plat == "auto":
        return None
    return policy.by_name(options.plat)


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


def _store(runner: Runner, wheel: Wheel, nodes: Sequence[Node]) -> None:
    """Put the new and the changed files into the wheel. Equal copies share one run of patchelf."""
    copies: dict[tuple[Path, tuple[str, ...]], list[Node]] = {}
    for node in nodes:
        arguments = patchelf.arguments_for(node)
        if arguments or node.member != node.file.name:
            content = node.file.outside or wheel.on_disk(node.file.name)
            copies.setdefault((content, arguments), []).append(node)

    def patched(job: tuple[Path, tuple[str, ...]]) -> Member:
        content, arguments = job
        if not arguments:
            return Member.of_file(content)
        target = wheel.scratch_file()
        patchelf.patch(runner, copies[job][0], content, target)
        return Member.of_file(target)

    for equal_nodes, member in zip(copies.values(), on_all_cores(patched, list(copies)), strict=True):
        for node in equal_nodes:
            executable = node.member != node.file.name or wheel.members[node.member].executable
            wheel.members[node.member] = replace(member, executable=executable)


def platforms(plan: RepairPlan, options: Options) -> list[str]:
    """Return the platform tags of the repaired wheel. A tag that the wheel has already stays if it is true."""
    wheel = plan.wheel
    own = {tag.platform for tag in wheel.tags}
    if not plan.nodes:
        return sorted(own)
    binaries = plan.repaired_binaries()
    if options.disable_isa_ext_check:
        binaries.ignore_cpu_marks()
    elves = without_optional_cpu_marks(binaries)
    shipped: set[str] = set()
    for node in plan.nodes:
        shipped.update(node.renamed.get(name, name) for name, binding in node.bindings.items() if binding.targets)

    def provided(library: str) -> bool:
        if library in shipped or matches_any(posixpath.basename(library), options.exclude):
            return True
        return policy.is_libpython(library)

    true = {platform for platform in own if policy.is_true(platform, elves, provided)}
    asked = _requested_policy(options)
    if true == own and not asked:
        return sorted(own)
    best, reason = policy.best_policy(elves, provided)
    fix = f"Build it on an older system, or use --plat {best.name}."
    if any(elf.beyond_baseline_cpu for elf in elves.values()):
        fix = "Build it for the baseline CPU, or use --disable-isa-ext-check if every user has the newer one."
    if not asked and best is policy.linux():
        raise Failed(f"{wheel.filename} fits no manylinux policy: {reason}", fix)
    if not asked:
        return sorted({best.name, *best.aliases, *true})
    if missed := policy.violation(elves, asked, provided):
        raise Failed(f"{wheel.filename} cannot be {asked.name}: {reason or missed}", fix)
    names = {asked.name, *asked.aliases}
    if not options.only_plat:
        names |= {best.name, *best.aliases, *true}
    return sorted(names)


def _record_origins(plan: RepairPlan) -> list[sbom.Vendored]:
    """Add each vendored library's licence texts to the wheel, and name it in the wheel's SBOM."""
    wheel = plan.wheel
    origins = {node.file.outside.resolve(): node for node in plan.nodes if node.file.outside}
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
            purl=found.purl,
        )
        vendored.append(library)
    if vendored:
        sbom.add_vendored(wheel, vendored)
    return vendored


def plan_warnings(plan: RepairPlan) -> list[str]:
    warnings = [*plan.warnings, *scripts.warnings(plan)]
    for node in plan.nodes:
        outcome = "the link was removed" if node.dropped else "the host must supply it"
        for name in map(posixpath.basename, node.file.elf.needed):
            if policy.is_libpython(name):
                warnings.append(f"{node.member} links {name}, which is never vendored; {outcome}")
    return warnings


def unused_excludes(options: Options, asked_for: set[str]) -> list[str]:
    warnings = []
    for glob in options.exclude:
        if not any(matches_any(name, [glob]) for name in asked_for):
            warnings.append(f"--exclude {glob} matches no library that is needed")
    return warnings
