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


def _host_folders(node: Node) -> tuple[Path, ...]:
    """The folders of this host that a file's own search path names."""
    folders = []
    for entry in node.elf.search_path:
        origin = ORIGIN.match(entry)
        if origin and node.outside:
            folders.append(Path(f"{node.outside.parent}{entry[origin.end() :]}"))
        elif entry and not origin:
            folders.append(Path(entry))
    return tuple(folders)


class Plan:
    def __init__(
        self,
        binaries: Binaries,
        target: policy.Policy,
        lib_dirs: Sequence[Path],
        exclude: Sequence[str],
    ) -> None:
        self.binaries = binaries
        self.target = target
        self.lib_dirs = lib_dirs
        self.exclude = exclude
        self.libs_folder = f"{binaries.wheel.name}.libs"
        self.nodes: dict[str, Node] = {}
        self._by_hash: dict[str, Node] = {}
        self._opened_by_name: list[Node] = []
        self._missing: list[str] = []
        self._environment, self._system = policy.loader_folders()

    def resolve(self, add_libs: Sequence[str]) -> None:
        for name in add_libs:
            if added := self._add(name):
                self._opened_by_name.append(added)
        # Files that nothing needs go first, so that the others inherit their RPATHs as when loaded.
        needed = self._needed_members()
        for member in sorted(self.binaries, key=lambda name: name in needed):
            self._visit(Node(member, self.binaries[member]), Inherited())
        for node in self._opened_by_name:
            self._visit(node, Inherited())
        if self._missing:
            raise Failed(
                f"{self.binaries.wheel.filename}: " + "\n".join(self._missing),
                "Name the library's folder with --lib-dir, or leave it to the host with --exclude.",
            )

    def _needed_members(self) -> set[str]:
        needed = set()
        for elf in self.binaries.values():
            for library in elf.needed:
                needed.update(self.binaries.called(library))
        return needed

    def _add(self, name: str) -> Node | None:
        member = f"{self.libs_folder}/{posixpath.basename(name)}"
        if member in self.binaries:
            return None
        folders = [*self.lib_dirs, *self._environment]
        for elf in self.binaries.values():
            for entry in elf.search_path:
                if entry.startswith("/"):
                    folders.append(Path(entry))
        path = self._search(name, "--add-lib", folders + self._system)
        if path is None:
            return None
        node = Node(member, read_elf(path, str(path)), path, sha256_of(path))
        self._by_hash[node.sha256] = node
        return node

    def _search(self, library: str, who: str, folders: Sequence[Path]) -> Path | None:
        if "/" in library:
            candidates = [Path(library).absolute()]
        else:
            candidates = [folder.absolute() / library for folder in folders]
        for candidate in candidates:
            if is_host_elf_file(candidate):
                return candidate
        searched = ", ".join(dict.fromkeys(str(candidate.parent) for candidate in candidates))
        self._missing.append(f"{who} needs {library}, which is not in the wheel, nor in {searched}")
        return None

    def _visit(self, node: Node, inherited: Inherited) -> None:
        if node.member in self.nodes:
            return
        self.nodes[node.member] = node
        inside: tuple[str, ...] = ()
        if not node.outside:
            inside = tuple(self.binaries.search_folders(node.member))
        outside = _host_folders(node)
        if node.elf.runpath:
            # It comes after LD_LIBRARY_PATH, hides every DT_RPATH, and is not handed on.
            handed_on = inherited
            folders = [*self.lib_dirs, *self._environment, *outside, *self._system]
        else:
            handed_on = Inherited(inside + inherited.inside, outside + inherited.outside)
            inside = handed_on.inside
            folders = [*self.lib_dirs, *handed_on.outside, *self._environment, *self._system]
        for library in node.elf.needed:
            if bound := self._bind(node, library, inside, folders):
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
            if node.elf.is_program:  # it embeds Python, and does need the library
                node.has_excluded = True
            else:  # the interpreter already holds these symbols
                node.dropped.append(library)
            return None
        is_on_every_host = policy.host_supplies(library, self.target)
        if is_on_every_host and not policy.banned_symbols(node.elf, library, self.target):
            return None
        if own := self._own_copy(node, name, folders):
            return Node(own, self.binaries[own])
        path = self._search(library, str(node.outside or node.member), folders)
        if path is None:
            return None
        return self._vendor(path)

    def _own_copy(self, node: Node, name: str, folders: Sequence[Path]) -> str | None:
        """The wheel's copy wins over any outside: a second would split the library's state."""
        copies = [member for member in self.binaries.called(name) if member != node.member]
        if not copies:
            return None
        by_hash: dict[str, str] = {}
        for member in copies:
            by_hash.setdefault(self.binaries.wheel.members[member].sha256, member)
        if len(by_hash) == 1:
            return copies[0]
        # They differ, so take the one that equals the file that was linked against.
        for folder in folders:
            if is_host_elf_file(folder / name):
                if same := by_hash.get(sha256_of(folder / name)):
                    return same
                break
        raise Failed(
            f"{node.member} needs {name}, and the wheel has different ones: {', '.join(copies)}",
            "Give it an $ORIGIN RPATH to the right one, or give them different sonames.",
        )

    def _vendor(self, path: Path) -> Node:
        sha256 = sha256_of(path)
        if sha256 not in self._by_hash:
            stem, dot, suffix = path.resolve().name.partition(".")
            # A unique name, so that no other wheel's copy stands in.
            soname = f"{stem}-{sha256[:8]}{dot}{suffix}"
            member = f"{self.libs_folder}/{soname}"
            self._by_hash[sha256] = Node(member, read_elf(path, str(path)), path, sha256, soname)
        return self._by_hash[sha256]

    def rpath(self, node: Node, member: str) -> list[str]:
        """The entries for a node that is stored as `member`."""
        entries: dict[str | None, str] = {}
        if member == node.member and not node.outside:
            for entry in node.elf.search_path:
                # An excluded library may come from another wheel, by an entry that leads there.
                may_lead_out = node.has_excluded and ORIGIN.match(entry)
                if may_lead_out or self.binaries.leads_somewhere(member, entry):
                    entries.setdefault(follow(member, entry), entry)
        folders = [installed_folder(bound) for bound in node.links.values()]
        in_site_packages = not installed_folder(member).startswith("/")
        if self._opened_by_name and in_site_packages and node.elf.imports:
            folders.append(self.libs_folder)
        for folder in folders:
            entries.setdefault(folder, origin_entry(member, folder))
        return list(entries.values())
