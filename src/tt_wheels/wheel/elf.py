"""What the dynamic loader reads from an ELF file."""

import contextlib
import functools
import mmap
import re
import struct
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

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.runpath or self.rpath


def _machine(head: bytes) -> bytes:
    return bytes(head[4:6] + head[18:20])


@functools.cache
def _host_machine() -> bytes:
    with Path("/proc/self/exe").open("rb") as file:
        return _machine(file.read(20))


def is_loadable(head: bytes) -> bool:
    """A program or a shared library, for any machine."""
    return head[:4] == MAGIC and head[16:18] in ((b"\2\0", b"\3\0") if head[5:6] == b"\1" else (b"\0\2", b"\0\3"))


def is_for_this_machine(head: bytes) -> bool:
    return _machine(head) == _host_machine()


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
    except (ELFError, ConstructError, struct.error, ValueError, LookupError, OverflowError, StopIteration) as error:
        raise BadInput(f"{label} is a damaged ELF file: {error}", "Build it again.") from None


def parse_headers(stream: IO[bytes]) -> Any:
    from elftools.elf.elffile import ELFFile  # slow to import, and a warm build reads no ELF file

    return ELFFile(stream)


def read_elf(path: Path, label: str) -> Elf:
    with well_formed(label), path.open("rb") as file, mapped(path) as data:
        return _parse(parse_headers(file), data)


def _parse(elf: Any, data: mmap.mmap) -> Elf:
    segments = list(elf.iter_segments())
    dynamic = next((s for s in segments if s["p_type"] == "PT_DYNAMIC" and s["p_filesz"]), None)
    if dynamic is None:
        return Elf(is_program=True)
    loads = [s for s in segments if s["p_type"] == "PT_LOAD"]
    tags = [(tag["d_tag"], tag["d_val"]) for tag in dynamic.iter_tags()]
    value = dict(tags)
    order = "<" if elf.little_endian else ">"

    def offset(tag: str) -> int:
        return int(next(elf.address_offsets(value[tag])))

    strings = offset("DT_STRTAB")

    def string(index: int) -> str:
        return data[strings + index : data.find(b"\0", strings + index)].decode(errors="surrogateescape")

    def path_list(tag: str) -> tuple[str, ...]:
        return tuple(string(value[tag]).split(":")) if tag in value and string(value[tag]) else ()

    # pyelftools takes seconds over a large library's symbols, so these two tables are unpacked directly.
    versions: dict[str, tuple[str, ...]] = {}
    version_names: dict[int, str] = {}
    at = offset("DT_VERNEED") if "DT_VERNEED" in value else 0
    for _ in range(value.get("DT_VERNEEDNUM", 0)):
        _, count, library, first, following = struct.unpack_from(f"{order}HHIII", data, at)
        item = at + first
        for _ in range(count):
            _, _, index, name, step = struct.unpack_from(f"{order}IHHII", data, item)
            version_names[index] = string(name)
            versions[string(library)] = (*versions.get(string(library), ()), string(name))
            item += step
        at += following

    layout = struct.Struct(order + ("IBxH16x" if elf.elfclass == 64 else "I8xBxH"))
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    total = table.num_symbols() if table else dynamic.num_symbols()
    start = offset("DT_SYMTAB")
    indexes = struct.unpack_from(f"{order}{total}H", data, offset("DT_VERSYM")) if "DT_VERSYM" in value else [0] * total
    imports = {
        string(name): version_names.get(indexes[number] & 0x7FFF)
        for number, (name, info, section) in enumerate(layout.iter_unpack(data[start : start + total * layout.size]))
        if name and not section and info >> 4 != _STB_WEAK
    }
    return Elf(
        needed=tuple(string(index) for tag, index in tags if tag == "DT_NEEDED"),
        soname=string(value["DT_SONAME"]) if "DT_SONAME" in value else None,
        rpath=path_list("DT_RPATH"),
        runpath=path_list("DT_RUNPATH"),
        versions=versions,
        imports=imports,
        static_tls=bool(value.get("DT_FLAGS", 0) & _DF_STATIC_TLS),
        beyond_baseline_cpu=any(level > _X86_ISA_BASELINE for level in _isa_levels(segments)),
        aligned=all((s["p_vaddr"] - s["p_offset"]) % max(s["p_align"], 1) == 0 for s in loads),
        executable_stack=any(s["p_type"] == "PT_GNU_STACK" and s["p_flags"] & _PF_X for s in segments),
        is_program=any(s["p_type"] == "PT_INTERP" for s in segments),
    )


def _isa_levels(segments: list[Any]) -> Iterator[int]:
    for segment in segments:
        # Old patchelf releases leave note segments that point at rubbish, which the loader never reads.
        with contextlib.suppress(BadInput), well_formed("a note"):
            for note in segment.iter_notes() if segment["p_type"] == "PT_NOTE" else ():
                for item in note["n_desc"] if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0" else ():
                    if item.pr_type == "GNU_PROPERTY_X86_ISA_1_NEEDED":
                        yield item.pr_data


def python_minor(path: Path, name: str) -> str | None:
    """The Python that an extension was compiled for, where its bytes or its name tell."""
    with mapped(path) as data:
        for pattern in (rb"libpython3\.(\d+)[a-z]*\.so", rb"include/python3\.(\d+)"):
            if len(found := set(re.findall(pattern, data))) == 1:
                return f"3.{found.pop().decode()}"
    suffix = re.search(r"\.cpython-3(\d+)", name)
    return f"3.{suffix[1]}" if suffix else None


def is_extension(path: Path, name: str) -> bool:
    """Whether Python would import this file as a module."""
    if re.search(r"\.(cpython-[^/]+|abi3)\.so$", name):
        return True
    with mapped(path) as data:
        return name.endswith(".so") and data.find(f"PyInit_{Path(name).stem}\0".encode()) >= 0
