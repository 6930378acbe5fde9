"""Decide what to vendor, which copy, and each file's RPATH. Nothing is changed here."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.globs import matches_any
from tt_wheels.host.files import sha256_of
from tt_wheels.wheel import policy
from tt_wheels.wheel.binaries import ORIGIN, Binaries, follow, installed_folder, origin_entry
from tt_wheels.wheel.elf import Elf, is_host_elf_file, read_elf


@dataclass
class Node:
    """One ELF file of the repaired wheel."""

    member: str
    elf: Elf
    outside: Path | None = None
    """Where a vendored library was found."""
    sha256: str = ""
    soname: str | None = None
    """Set when the soname must change."""
    links: dict[str, str] = field(default_factory=dict)
    """The member that each needed name is bound to."""
    dropped: list[str] = field(default_factory=list)
    has_excluded: bool = False


@dataclass(frozen=True)
class Inherited:
    """The DT_RPATH folders of the files that led the loader here."""

    inside: tuple[str, ...] = ()
    outside: tuple[Path, ...] = ()


class Plan:
    def __init__(
        self, binaries: Binaries, target: policy.Policy, lib_dirs: Sequence[Path], exclude: Sequence[str]
    ) -> None:
        self.binaries, self.target, self.lib_dirs, self.exclude = binaries, target, lib_dirs, exclude
        self.libs_folder = f"{binaries.wheel.name}.libs"
        self.nodes: dict[str, Node] = {}
        self._by_hash: dict[str, Node] = {}
        self._opened_by_name: list[Node] = []
        self._missing: list[str] = []
        self._environment, self._system = policy.loader_folders()

    def resolve(self, add_libs: Sequence[str]) -> None:
        self._opened_by_name = [node for name in add_libs if (node := self._add(name))]
        # Files that nothing needs go first, so that the others inherit their RPATHs as they would when loaded.
        needed = {name for elf in self.binaries.values() for lib in elf.needed for name in self.binaries.called(lib)}
        for member in sorted(self.binaries, key=lambda name: name in needed):
            self._visit(Node(member, self.binaries[member]), Inherited())
        for node in self._opened_by_name:
            self._visit(node, Inherited())
        if self._missing:
            raise Failed(
                f"{self.binaries.wheel.filename}: " + "\n".join(self._missing),
                "Name the library's folder with --lib-dir, or leave it to the host with --exclude.",
            )

    def _add(self, name: str) -> Node | None:
        member = f"{self.libs_folder}/{posixpath.basename(name)}"
        if member in self.binaries:
            return None
        runpaths = [Path(e) for elf in self.binaries.values() for e in elf.search_path if e.startswith("/")]
        path = self._search(name, "--add-lib", [*self.lib_dirs, *self._environment, *runpaths, *self._system])
        if path is None:
            return None
        node = Node(member, read_elf(path, str(path)), path, sha256_of(path))
        self._by_hash[node.sha256] = node
        return node

    def _search(self, library: str, who: str, folders: Sequence[Path]) -> Path | None:
        candidates = [Path(library).absolute()] if "/" in library else [f.absolute() / library for f in folders]
        found = next(filter(is_host_elf_file, candidates), None)
        if found is None:
            searched = ", ".join(dict.fromkeys(str(candidate.parent) for candidate in candidates))
            self._missing.append(f"{who} needs {library}, which is not in the wheel, nor in {searched}")
        return found

    def _visit(self, node: Node, inherited: Inherited) -> None:
        if node.member in self.nodes:
            return
        self.nodes[node.member] = node
        inside = () if node.outside else tuple(self.binaries.search_folders(node.member))
        entries = node.elf.search_path
        if node.outside:
            entries = tuple(ORIGIN.sub(lambda _: str(node.outside and node.outside.parent), e) for e in entries)
        outside = tuple(Path(entry) for entry in entries if entry and not ORIGIN.match(entry))
        if node.elf.runpath:  # it comes after LD_LIBRARY_PATH, hides every DT_RPATH, and is not handed on
            handed_on, folders = inherited, [*self._environment, *outside]
        else:
            handed_on = Inherited(inside + inherited.inside, outside + inherited.outside)
            inside, folders = handed_on.inside, [*handed_on.outside, *self._environment]
        for library in node.elf.needed:
            if bound := self._bind(node, library, inside, [*self.lib_dirs, *folders, *self._system]):
                node.links[library] = bound.member
                self._visit(bound, handed_on)

    def _bind(self, node: Node, library: str, inside: Sequence[str], folders: Sequence[Path]) -> Node | None:
        name = posixpath.basename(library)
        if own := self.binaries.find(name, inside):
            return Node(own, self.binaries[own])
        if matches_any(name, self.exclude):
            node.has_excluded = True
            return None
        if policy.is_libpython(name):
            # The interpreter already holds these symbols. A program that embeds Python does need the library.
            node.has_excluded |= node.elf.is_program
            node.dropped += [] if node.elf.is_program else [library]
            return None
        if policy.host_supplies(library, self.target) and not policy.banned_symbols(node.elf, library, self.target):
            return None
        if own := self._own_copy(node, name, folders):
            return Node(own, self.binaries[own])
        path = self._search(library, str(node.outside or node.member), folders)
        return self._vendor(path) if path else None

    def _own_copy(self, node: Node, name: str, folders: Sequence[Path]) -> str | None:
        """The wheel's copy wins over any outside: a second one would split the library's global state."""
        copies = [member for member in self.binaries.called(name) if member != node.member]
        hashes = {self.binaries.wheel.members[member].sha256: member for member in reversed(copies)}
        if len(hashes) <= 1:
            return next(iter(copies), None)
        linked = next(filter(is_host_elf_file, (folder / name for folder in folders)), None)
        if linked and (same := hashes.get(sha256_of(linked))):
            return same
        raise Failed(
            f"{node.member} needs {name}, and the wheel has different ones: {', '.join(copies)}",
            "Give it an $ORIGIN RPATH to the right one, or give them different sonames.",
        )

    def _vendor(self, path: Path) -> Node:
        sha256 = sha256_of(path)
        if sha256 not in self._by_hash:
            stem, dot, suffix = path.resolve().name.partition(".")
            soname = f"{stem}-{sha256[:8]}{dot}{suffix}"  # unique, so that no other wheel's copy stands in
            member = f"{self.libs_folder}/{soname}"
            self._by_hash[sha256] = Node(member, read_elf(path, str(path)), path, sha256, soname)
        return self._by_hash[sha256]

    def rpath(self, node: Node, member: str) -> list[str]:
        """The entries for a node that is stored as `member`."""
        entries: dict[str | None, str] = {}
        for entry in node.elf.search_path if member == node.member and not node.outside else ():
            # An excluded library may come from another wheel, by an entry that leads out of this one.
            if self.binaries.leads_somewhere(member, entry) or (node.has_excluded and ORIGIN.match(entry)):
                entries.setdefault(follow(member, entry), entry)
        folders = [installed_folder(bound) for bound in node.links.values()]
        if self._opened_by_name and not installed_folder(member).startswith("/") and node.elf.imports:
            folders.append(self.libs_folder)
        for folder in folders:
            entries.setdefault(folder, origin_entry(member, folder))
        return list(entries.values())
