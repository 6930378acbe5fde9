"""Read the parts of an ELF file that the dynamic loader uses."""

import contextlib
import errno
import functools
import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from tt_wheels.errors import BadInput

MAGIC = b"\x7fELF"
_DF_STATIC_TLS = 0x10
_PF_X = 1
_STB_WEAK = 2
_X86_ISA_BASELINE = 1
_LITTLE_ENDIAN = b"\1"
_ET_EXEC = 2
_ET_DYN = 3
_VERSION_INDEX_MASK = 0x7FFF
_SYMBOL_FIELDS = {32: "I8xBxH", 64: "IBxH16x"}
"""A symbol's name, binding and section, by ELF class."""
_LIBRARY_NAME = re.compile(rb"lib(?<![\w/.+-]lib)[\w.+-]{1,200}?\.so(?:\.\d+)*(?=\0)")
CPUS = {
    "x86_64": (64, "little", 62),
    "i686": (32, "little", 3),
    "aarch64": (64, "little", 183),
    "armv7l": (32, "little", 40),
    "ppc64le": (64, "little", 21),
    "ppc64": (64, "big", 21),
    "s390x": (64, "big", 22),
    "riscv64": (64, "little", 243),
    "loongarch64": (64, "little", 258),
}
"""The CPUs of platform tags, each with the class, byte order and machine of its ELF files."""


@dataclass(frozen=True)
class Elf:
    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The symbol versions needed of each library."""
    imports: dict[str, str | None] = field(default_factory=dict)
    """Each symbol that must be found elsewhere, with its version."""
    static_tls: bool = False
    beyond_baseline_cpu: bool = False
    aligned: bool = True
    executable_stack: bool = False
    is_program: bool = False
    interpreter: str | None = None
    """The loader that starts a program."""
    filters: tuple[str, ...] = ()
    auxiliaries: tuple[str, ...] = ()
    """The filters that the loader can do without."""
    has_module_init: bool = False
    opens: tuple[str, ...] = ()
    """The library names among the constants of a file that calls `dlopen`."""

    @property
    def calls_dlopen(self) -> bool:
        return _calls_dlopen(self.imports)

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.runpath or self.rpath


def _calls_dlopen(imports: dict[str, str | None]) -> bool:
    return "dlopen" in imports or "dlmopen" in imports


def _machine(head: bytes) -> bytes:
    return bytes(head[4:6] + head[18:20])


@functools.cache
def _host_machine() -> bytes:
    with Path("/proc/self/exe").open("rb") as file:
        return _machine(file.read(20))


def is_loadable(head: bytes) -> bool:
    """Tell whether these first bytes are those of a program or a shared library, for any machine."""
    if head[:4] != MAGIC or len(head) < 18:
        return False
    if head[5:6] == _LITTLE_ENDIAN:
        return int.from_bytes(head[16:18], "little") in (_ET_EXEC, _ET_DYN)
    return int.from_bytes(head[16:18], "big") in (_ET_EXEC, _ET_DYN)


def is_for_this_machine(head: bytes) -> bool:
    return _machine(head) == _host_machine()


def is_for_cpu(head: bytes, cpu: str) -> bool:
    bits, order, machine = CPUS[cpu]
    if order == "little":
        return _machine(head) == struct.pack("<BBH", bits // 32, 1, machine)
    return _machine(head) == struct.pack(">BBH", bits // 32, 2, machine)


def is_host_elf(head: bytes) -> bool:
    return is_loadable(head) and is_for_this_machine(head)


def is_host_elf_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_host_elf(file.read(20))
    except OSError:
        return False


@contextlib.contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


@contextlib.contextmanager
def well_formed(label: str) -> Iterator[None]:
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError

    try:
        yield
    except (
        ELFError,
        ConstructError,
        struct.error,
        ValueError,
        LookupError,
        OverflowError,
        StopIteration,
        ZeroDivisionError,
        AssertionError,  # pyelftools checks some fields with `assert`
    ) as error:
        raise _damaged(label, str(error)) from None
    except OSError as error:
        if error.errno != errno.EINVAL:  # a seek past the largest possible file gives EINVAL
            raise
        raise _damaged(label, "an offset points outside it") from None


def _damaged(label: str, cause: str) -> BadInput:
    return BadInput(f"{label} is a damaged ELF file: {cause}", "Build it again.")


def parse_headers(stream: IO[bytes]) -> Any:
    # Slow to import, and a warm build reads no ELF file.
    from elftools.elf.elffile import ELFFile

    return ELFFile(stream)


def read_elf(path: Path, label: str) -> Elf:
    with well_formed(label), path.open("rb") as file, mapped(path) as data:
        return _parse(parse_headers(file), data)


def read_names(path: Path) -> Elf:
    """Return only the soname and the needed libraries, which is much quicker."""
    with well_formed(str(path)), path.open("rb") as file, mapped(path) as data:
        elf = parse_headers(file)
        for segment in elf.iter_segments("PT_DYNAMIC"):
            if segment["p_filesz"]:
                tables = _DynamicTables(elf, segment, data)
                return Elf(needed=tables.names("DT_NEEDED"), soname=tables.text("DT_SONAME"))
    return Elf()


def read_exports(path: Path) -> set[str]:
    """Return the symbols that a library defines for others."""
    with well_formed(str(path)), path.open("rb") as file, mapped(path) as data:
        elf = parse_headers(file)
        for segment in elf.iter_segments("PT_DYNAMIC"):
            if segment["p_filesz"]:
                return _DynamicTables(elf, segment, data).exports()
    return set()


class _DynamicTables:
    """The tables that the dynamic segment points to.

    pyelftools takes seconds over a large library's symbols, so they are unpacked directly.
    """

    def __init__(self, elf: Any, segment: Any, data: mmap.mmap) -> None:
        self._elf = elf
        self._segment = segment
        self._data = data
        self._order = "<" if elf.little_endian else ">"
        self._tags = [(tag["d_tag"], tag["d_val"]) for tag in segment.iter_tags()]
        self.values = dict(self._tags)
        self._strings = self._offset("DT_STRTAB")

    def _offset(self, tag: str) -> int:
        offset = next(self._elf.address_offsets(self.values[tag]), None)
        if offset is None:
            raise ValueError(f"{tag} points outside every segment")
        return int(offset)

    def _unpack(self, fields: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + fields, self._data, offset)

    def _string(self, index: int) -> str:
        start = self._strings + index
        end = self._data.find(b"\0", start)
        return self._data[start:end].decode(errors="surrogateescape")

    def text(self, tag: str) -> str | None:
        if tag not in self.values:
            return None
        return self._string(self.values[tag])

    def folders(self, tag: str) -> tuple[str, ...]:
        text = self.text(tag)
        if not text:
            return ()
        return tuple(text.split(":"))

    def names(self, wanted: str) -> tuple[str, ...]:
        return tuple(self._string(index) for tag, index in self._tags if tag == wanted)

    def mentions(self, text: bytes) -> bool:
        return self._data.find(text, self._strings, self._strings + self.values.get("DT_STRSZ", 0)) >= 0

    def needed_versions(self) -> Iterator[tuple[str, int, str]]:
        """Yield the library, the index and the name of each symbol version that the file needs."""
        if "DT_VERNEED" not in self.values:
            return
        entry = self._offset("DT_VERNEED")
        for _ in range(self.values.get("DT_VERNEEDNUM", 0)):
            _, count, library, to_first_item, to_next_entry = self._unpack("HHIII", entry)
            item = entry + to_first_item
            for _ in range(count):
                _, _, index, name, to_next_item = self._unpack("IHHII", item)
                yield self._string(library), index, self._string(name)
                item += to_next_item
            if not to_next_entry:  # the loader stops here, whatever the count says
                return
            entry += to_next_entry

    def _symbols(self) -> list[tuple[int, ...]]:
        section = next(self._elf.iter_sections("SHT_DYNSYM"), None)
        total = (section or self._segment).num_symbols()
        layout = struct.Struct(self._order + _SYMBOL_FIELDS[self._elf.elfclass])
        start = self._offset("DT_SYMTAB")
        return list(layout.iter_unpack(self._data[start : start + total * layout.size]))

    def exports(self) -> set[str]:
        return {self._string(name) for name, _, defined_in in self._symbols() if defined_in}

    def imports(self, version_names: dict[int, str]) -> dict[str, str | None]:
        symbols = self._symbols()
        total = len(symbols)
        if "DT_VERSYM" in self.values:
            version_indexes = self._unpack(f"{total}H", self._offset("DT_VERSYM"))
        else:
            version_indexes = (0,) * total
        imports = {}
        for number, (name, info, defined_in) in enumerate(symbols):
            if name and not defined_in and info >> 4 != _STB_WEAK:
                index = version_indexes[number] & _VERSION_INDEX_MASK
                imports[self._string(name)] = version_names.get(index)
        return imports


def _parse(elf: Any, data: mmap.mmap) -> Elf:
    segments: dict[str, list[Any]] = defaultdict(list)
    for segment in elf.iter_segments():
        if segment["p_type"] != "PT_DYNAMIC" or segment["p_filesz"]:
            segments[segment["p_type"]].append(segment)
    if not segments["PT_DYNAMIC"]:
        return Elf(is_program=True)
    tables = _DynamicTables(elf, segments["PT_DYNAMIC"][0], data)

    versions: dict[str, tuple[str, ...]] = {}
    version_names = {}
    for library, index, name in tables.needed_versions():
        versions[library] = (*versions.get(library, ()), name)
        version_names[index] = name

    imports = tables.imports(version_names)
    interpreters = [segment.get_interp_name() for segment in segments["PT_INTERP"]]
    return Elf(
        needed=tables.names("DT_NEEDED"),
        soname=tables.text("DT_SONAME"),
        rpath=tables.folders("DT_RPATH"),
        runpath=tables.folders("DT_RUNPATH"),
        versions=versions,
        imports=imports,
        static_tls=bool(tables.values.get("DT_FLAGS", 0) & _DF_STATIC_TLS),
        beyond_baseline_cpu=any(map(_asks_for_a_newer_cpu, segments["PT_NOTE"])),
        aligned=all(map(_is_aligned, segments["PT_LOAD"])),
        executable_stack=any(stack["p_flags"] & _PF_X for stack in segments["PT_GNU_STACK"]),
        is_program=bool(interpreters),
        interpreter=next(iter(interpreters), None),
        filters=tables.names("DT_FILTER"),
        auxiliaries=tables.names("DT_AUXILIARY"),
        has_module_init=tables.mentions(b"\0PyInit_"),
        opens=_library_names(elf, data) if _calls_dlopen(imports) else (),
    )


def _library_names(elf: Any, data: mmap.mmap) -> tuple[str, ...]:
    constants = elf.get_section_by_name(".rodata")
    if not constants:
        return ()
    start = constants["sh_offset"]
    names = _LIBRARY_NAME.findall(data, start, start + constants["sh_size"])
    return tuple(dict.fromkeys(name.decode() for name in names))


def _is_aligned(segment: Any) -> bool:
    shift: int = segment["p_vaddr"] - segment["p_offset"]
    alignment: int = max(segment["p_align"], 1)
    return shift % alignment == 0


def _asks_for_a_newer_cpu(notes: Any) -> bool:
    # Old patchelf releases leave note segments that point at rubbish, which the loader never reads.
    with contextlib.suppress(BadInput), well_formed("a note"):
        for note in notes.iter_notes():
            if note["n_type"] != "NT_GNU_PROPERTY_TYPE_0":
                continue
            for item in note["n_desc"]:
                is_level = item.pr_type == "GNU_PROPERTY_X86_ISA_1_NEEDED"
                if is_level and item.pr_data > _X86_ISA_BASELINE:
                    return True
    return False


def python_minor(path: Path, name: str) -> str | None:
    """Return the Python version that an extension was compiled for, if its bytes or its name tell."""
    with mapped(path) as data:
        for pattern in (rb"libpython3\.(\d+)[a-z]*\.so", rb"include/python3\.(\d+)"):
            minors = set(re.findall(pattern, data))
            if len(minors) == 1:
                return f"3.{minors.pop().decode()}"
    if suffix := re.search(r"\.cpython-3(\d+)", name):
        return f"3.{suffix[1]}"
    return None


def is_extension(path: Path, name: str) -> bool:
    """Tell whether Python would import this file as a module."""
    if re.search(r"\.(cpython-[^/]+|abi3)\.so$", name):
        return True
    with mapped(path) as data:
        return name.endswith(".so") and data.find(f"PyInit_{Path(name).stem}\0".encode()) >= 0
