"""Decide which libraries to vendor, under which names, and how to patch each file. Nothing is changed here."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.elf.reader import Elf
from tt_wheels.errors import Failed
from tt_wheels.repair.hashed_names import HashedNames
from tt_wheels.repair.search import HostLoader
from tt_wheels.wheel.binaries import (
    HWCAPS,
    ORIGIN,
    Binaries,
    data_scheme,
    follow,
    in_site_packages,
    installed_folder,
    origin_entry,
)
from tt_wheels.wheel.loader import File, Found, Link, Loader, Need, Rule

_STANDARD_LOADERS = {
    "ld-linux-x86-64.so.2": "/lib64",
    "ld-linux.so.2": "/lib",
    "ld-linux-aarch64.so.1": "/lib",
    "ld-linux-armhf.so.3": "/lib",
    "ld-linux-riscv64-lp64d.so.1": "/lib",
    "ld-linux-loongarch-lp64d.so.1": "/lib64",
    "ld64.so.2": "/lib64",
}
"""The folder that holds each loader on every host."""


@dataclass
class Binding:
    """The library that one file gets when it asks for one name."""

    need: Need
    rule: Rule
    targets: list[Node] = field(default_factory=list)
    """There are several if the answer depends on which extension is imported."""

    @property
    def works_as_built(self) -> bool:
        """Tell whether the loader finds the targets in the installed wheel without any patch."""
        if self.rule is Rule.OWN_COPY:
            return False
        return not any(node.file.outside or node.file.project for node in self.targets)


@dataclass(eq=False)
class Node:
    """One ELF file of the repaired wheel."""

    file: File
    member: str
    after: Elf
    """The file after repair. If that equals the file before, the file keeps its bytes."""
    sha256: str = ""
    """The hash of a vendored library before it is patched."""
    bindings: dict[str, Binding] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)

    @property
    def is_moved(self) -> bool:
        return not self.file.outside and self.member != self.file.name


def _is_mpi_without_its_plugins(library: Path) -> bool:
    """Tell Open MPI as distributions build it from a build that has its message layer, ob1, linked in."""
    if not library.name.startswith("libmpi.so"):
        return False
    content = library.read_bytes()
    return b"ompi_mpi_init" in content and b"mca_pml_ob1_component" not in content


class RepairPlan:
    def __init__(self, loader: HostLoader) -> None:
        self.loader = loader
        self.wheel = loader.binaries.wheel
        self.libs_folder = f"{self.wheel.name}.libs"
        self.scripts_folder = f"{self.wheel.name}.scripts"
        self.nodes: list[Node] = []
        self.in_needed_wheels: list[Node] = []
        """The libraries that are left to needed wheels. They are targets, and never change."""
        self.refusals: list[Failed] = []
        self.warnings: list[str] = []
        self._node_of: dict[File, Node] = {}
        self._vendored: dict[str, Node] = {}
        self._kept_names: dict[File, str] = {}
        self._added: list[Found] = []
        self._missing: list[str] = []

    def resolve(self) -> None:
        links = self.loader.links()
        links += self._load_added(links)
        self._keep_names(links)
        for file in self.loader.files.values():
            self._add_node(Node(file, file.name, file.elf))
        names = HashedNames(links)
        for found in [*self._added, *(found for _, found in links)]:
            self._vendor(found, names)
            self._leave_to_needed_wheel(found)
        self._bind(links)
        self._bind_unshipped()
        if self._missing:
            self._refuse(
                "\n".join(dict.fromkeys(self._missing)),
                "Name the library's folder with --lib-dir, or leave it to the host with --exclude.",
            )
        for node in self.nodes:
            self._decide(node)
        if not self.refusals:
            self._check_by_loading()

    def raise_if_refused(self) -> None:
        if self.refusals:
            raise self.refusals[0]

    def names_asked_for(self) -> set[str]:
        names: set[str] = set()
        for node in self.nodes:
            names.update(map(posixpath.basename, node.bindings))
        return names

    def repaired_binaries(self) -> Binaries:
        return Binaries(self.wheel, planned={node.member: node.after for node in self.nodes})

    def _refuse(self, cause: str, next_step: str) -> None:
        self.refusals.append(Failed(f"{self.wheel.filename}: {cause}", next_step))

    def _load_added(self, links: Sequence[Link]) -> list[Link]:
        """Find the libraries of --add-lib that no file is seen to open, and return the links of those libraries."""
        opened = {request.name for request, found in links if request.need is Need.DLOPEN and found.file}
        more: list[Link] = []
        for library in self.loader.add_libs:
            name = posixpath.basename(library)
            if library in opened or f"{self.libs_folder}/{name}" in self.loader.binaries:
                continue
            found = self.loader.find_added(library)
            if found and found.file:
                self._keep_name(found.file, name)
                self._added.append(found)
                more += self.loader.links_of(found.file)
            else:
                places = self.loader.places_for_added(library)
                self._missing.append(self.loader.why_missing("--add-lib", library, places))
        return more

    def _keep_names(self, links: Sequence[Link]) -> None:
        """Mark the libraries that must keep their names. patchelf can rewrite DT_NEEDED, but no other request."""
        from_the_system = {found.file for _, found in links if found.rule is Rule.SYSTEM}
        for request, found in links:
            if request.need is Need.NEEDED or not found.file or not found.file.outside:
                continue
            is_a_guess = request.need is Need.DLOPEN and request.name not in self.loader.add_libs
            # Under its own name, a system library would replace the host's copy in the whole process.
            if is_a_guess and (found.file in from_the_system or found.file is request.asker):
                continue
            self._keep_name(found.file, posixpath.basename(request.name))
        needed = {found.file for _, found in links}
        for (_, name), file in self.loader.unshipped.items():
            if file in needed:
                self._kept_names.setdefault(file, name)

    def _keep_name(self, file: File, name: str) -> None:
        first = self._kept_names.setdefault(file, name)
        if name not in (first, file.elf.soname):
            self._refuse(
                f"{file.name} is opened both as {first} and as {name}, and a wheel cannot hold a link",
                "Use one name for it.",
            )

    def _add_node(self, node: Node) -> None:
        self.nodes.append(node)
        self._node_of[node.file] = node

    def _vendor(self, found: Found, names: HashedNames) -> None:
        file = found.file
        if not file or not file.outside or file in self._node_of:
            return
        if _is_mpi_without_its_plugins(file.outside):
            self._refuse(
                f"{file.outside} is an Open MPI that loads plugins from its own installation, so a copy cannot start",
                "Build without MPI, or leave it to the host: pass --exclude 'libmpi.so*', "
                'or set `exclude = ["libmpi.so*"]` in the recipe\'s repair table.',
            )
        name = self._kept_names.get(file)
        soname = file.elf.soname
        if not name:
            name = soname = names.name_of(file)
        self._vendor_as(file, f"{self.libs_folder}/{name}", soname, names.sha256(file))
        for variant in found.variants:
            assert variant.outside
            member = f"{self.libs_folder}/{HWCAPS}/{variant.outside.parent.name}/{name}"
            self._vendor_as(variant, member, soname, names.sha256(variant))

    def _leave_to_needed_wheel(self, found: Found) -> None:
        file = found.file
        if file and file.project and file not in self._node_of:
            self._node_of[file] = Node(file, file.name, file.elf)
            self.in_needed_wheels.append(self._node_of[file])

    def folders_for(self, target: Node) -> list[str]:
        """Return the folders that a file must search to load the target."""
        folders = [installed_folder(target.member)]
        if target.file.project:
            needed = self.loader.needed
            folders += needed.wheels.inherited_folders(needed.libraries[target.file])
        return folders

    def _vendor_as(self, file: File, member: str, soname: str | None, sha256: str) -> None:
        if member not in self._vendored:
            after = dataclasses.replace(file.elf, soname=soname)
            self._vendored[member] = Node(file, member, after, sha256)
            self._add_node(self._vendored[member])
        node = self._vendored[member]
        self._node_of[file] = node
        if node.sha256 != sha256:
            self._refuse(
                f"{node.file.name} and {file.name} differ, and both must keep their name",
                "Give them different names, or choose one with --lib-dir.",
            )

    def _bind(self, links: Sequence[Link]) -> None:
        for request, found in links:
            if found.rule is Rule.NOT_FOUND and not request.is_required:
                continue
            if found.rule is Rule.NOT_FOUND:
                places = self.loader.places(request)
                self._missing.append(self.loader.why_missing(request.asker.name, request.name, places))
            node = self._node_of[request.asker]
            target = self._node_of[found.file] if found.file else None
            if request.need is Need.DLOPEN and target and not _has_name(target, request.name):
                if target is not node:
                    self._warn_of_dlopen(request.asker, request.name, target.file)
                continue
            binding = node.bindings.setdefault(request.name, Binding(request.need, found.rule))
            if found.rule is Rule.OWN_COPY:
                binding.rule = found.rule
            if target and target not in binding.targets:
                binding.targets.append(target)

    def _bind_unshipped(self) -> None:
        for (asker, name), file in self.loader.unshipped.items():
            target = self._node_of.get(file)
            if target and _has_name(target, name):
                self._node_of[asker].bindings.setdefault(name, Binding(Need.DLOPEN, Rule.RPATH, [target]))
            else:
                self._warn_of_dlopen(asker, name, file)

    def _warn_of_dlopen(self, asker: File, name: str, file: File) -> None:
        warning = (
            f"{asker.name} may open {name} with dlopen, and the wheel will not hold {file.name} "
            f"under that name; use --add-lib {name} or --exclude {name}"
        )
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _decide(self, node: Node) -> None:
        elf = node.file.elf
        self._check_is_unambiguous(node)
        self._place(node)
        for name, binding in node.bindings.items():
            if binding.need is Need.NEEDED and binding.rule is Rule.PYTHON and not elf.is_program:
                node.dropped.append(name)  # the interpreter already holds these symbols
        node.after = dataclasses.replace(node.after, interpreter=self._interpreter(node))

        is_stray = not all(map(ORIGIN.match, elf.search_path))
        all_work = all(binding.works_as_built for binding in node.bindings.values())
        folders = []
        if node.file.outside or node.is_moved or is_stray or not all_work:
            folders = self._point_to_targets(node)
        if in_site_packages(node.member) and _may_open(node):
            for found in self._added:
                assert found.file
                folders += self.folders_for(self._node_of[found.file])
        node.after = _with_names(node, _with_search_path(node, folders))

    def _check_is_unambiguous(self, node: Node) -> None:
        for name, binding in node.bindings.items():
            if len(binding.targets) > 1 and (node.file.outside or not binding.works_as_built):
                choices = " or ".join(target.file.name for target in binding.targets)
                self._refuse(
                    f"{node.file.name} gets {name} from {choices}, depending on what loads it",
                    "Link everything against one of them, or choose it with --lib-dir.",
                )

    def _place(self, node: Node) -> None:
        """Move a program to where it can reach its libraries by a relative path."""
        targets = []
        apart = []
        for binding in node.bindings.values():
            targets += binding.targets
            if node.file.outside or not binding.works_as_built:
                apart += [target for target in binding.targets if _only_one_in_site_packages(node, target)]
        if not apart:
            return
        is_script = data_scheme(node.member) == "scripts"
        if is_script and all(in_site_packages(target.member) for target in targets):
            node.member = f"{self.scripts_folder}/{posixpath.basename(node.member)}"
            return
        self._refuse(
            f"{node.member} needs {apart[0].member}, and the way between them depends on the installer",
            "Put both into the package itself, not under .data/data.",
        )

    def _interpreter(self, node: Node) -> str | None:
        interpreter = node.file.elf.interpreter
        if not interpreter:
            return None
        folder, name = posixpath.split(interpreter)
        if name in _STANDARD_LOADERS:
            standard = f"{_STANDARD_LOADERS[name]}/{name}"
            if interpreter != standard:
                self.warnings.append(f"the loader of {node.member} was {interpreter}, and is now {standard}")
            return standard
        if folder not in ("/lib", "/lib64"):
            self._refuse(
                f"{node.file.name} is started by the loader {interpreter}, which other hosts do not have",
                "Link it with the system's loader (-Wl,--dynamic-linker).",
            )
        return interpreter

    def _point_to_targets(self, node: Node) -> list[str]:
        """Rename the libraries that the file needs, and return the folders that it must search for them."""
        folders = []
        for name, binding in node.bindings.items():
            if len(binding.targets) != 1:
                continue
            (target,) = binding.targets
            is_relative_path = binding.rule is Rule.PATH and binding.works_as_built
            if _only_one_in_site_packages(node, target) or (is_relative_path and not node.is_moved):
                continue
            new_name = posixpath.basename(target.member)
            if binding.need is Need.NEEDED and new_name != name:
                node.renamed[name] = new_name
            folders += self.folders_for(target)
        return folders

    def _check_by_loading(self) -> None:
        """Load the planned wheel in the loader's model, and refuse it if a name leads to another file than planned."""
        nodes = {node.member: node for node in [*self.in_needed_wheels, *self.nodes]}
        installed = Binaries(self.wheel, planned={member: node.after for member, node in nodes.items()})
        planned = {}
        for node in self.nodes:
            for name, binding in node.bindings.items():
                members = [target.member for target in binding.targets]
                planned[node, node.renamed.get(name, name)] = members
        for request, found in Loader(installed).links():
            node = nodes[request.asker.name]
            wanted = planned.get((node, request.name))
            got = found.file.name if found.file else "nowhere"
            if wanted and got not in wanted and (found.file or request.is_required):
                self._refuse(
                    f"{node.file.name} would get {request.name} from {got}, and no longer from {wanted[0]}",
                    "Give each library a name of its own, and ask for it by that name, not by a path.",
                )
                return


def _has_name(node: Node, name: str) -> bool:
    return name in (posixpath.basename(node.member), node.after.soname)


def _only_one_in_site_packages(one: Node, other: Node) -> bool:
    return in_site_packages(one.member) != in_site_packages(other.member)


def _may_open(node: Node) -> bool:
    """Tell whether the file calls `dlopen`, or passes its RPATH to an excluded library that might."""
    has_excluded = any(binding.rule is Rule.EXCLUDED for binding in node.bindings.values())
    return node.file.elf.calls_dlopen or has_excluded


def _origin_entries(node: Node) -> list[str]:
    """Return the file's $ORIGIN entries. All of them stay: an entry may serve `dlopen`, or lead into another wheel."""
    if node.file.outside:
        return []
    entries = list(filter(ORIGIN.match, node.file.elf.search_path))
    if not node.is_moved:
        return entries
    moved = []
    for entry in entries:
        folder = follow(node.file.name, entry)
        if folder and not folder.startswith("/"):
            moved.append(origin_entry(node.member, folder))
    return moved


def _with_search_path(node: Node, folders: Sequence[str]) -> Elf:
    kept = _origin_entries(node)
    reached = {follow(node.member, entry) for entry in kept}
    added = [origin_entry(node.member, folder) for folder in dict.fromkeys(folders) if folder not in reached]
    entries = (*kept, *added)
    targets = [target for binding in node.bindings.values() for target in binding.targets]
    links_a_needed_wheel = any(target.file.project for target in targets)
    if entries == node.after.search_path and not links_a_needed_wheel:
        return node.after
    needs_own_files = any(not target.file.outside for target in targets)
    if node.after.runpath and kept and not needs_own_files:
        return dataclasses.replace(node.after, rpath=(), runpath=entries)
    # DT_RPATH comes before LD_LIBRARY_PATH, so no other copy can replace the wheel's library.
    return dataclasses.replace(node.after, rpath=entries, runpath=())


def _with_names(node: Node, elf: Elf) -> Elf:
    needed = [node.renamed.get(name, name) for name in elf.needed if name not in node.dropped]
    versions = {node.renamed.get(name, name): wanted for name, wanted in elf.versions.items()}
    return dataclasses.replace(elf, needed=tuple(needed), versions=versions)
