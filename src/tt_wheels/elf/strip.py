"""Empty an ELF file's debug sections, for any CPU, without moving a loaded byte.

`strip` knows only its own CPU, and lays the segments out anew, which breaks a library that
patchelf has touched. Here the emptied sections keep their headers, so no section index changes.
"""

import io
import mmap
from typing import Any

from tt_wheels.elf.reader import parse_headers

_LARGEST_ALIGNMENT = 1 << 24
_SHF_ALLOC = 2


def _is_debug(name: str) -> bool:
    return name.removeprefix(".rela").removeprefix(".rel").startswith((".debug", ".zdebug"))


def loaded_bytes(data: bytes) -> list[tuple[Any, bytes]]:
    """Return each segment's header and content. The section table's offset is blanked: no loader reads it."""
    elf = parse_headers(io.BytesIO(data))
    header = elf.header.copy()
    header["e_shoff"] = 0
    image = elf.structs.Elf_Ehdr.build(header) + data[elf.structs.Elf_Ehdr.sizeof() :]
    segments = []
    for segment in elf.iter_segments():
        start = segment["p_offset"]
        segments.append((dict(segment.header), image[start : start + segment["p_filesz"]]))
    return segments


def _sizes_to_keep(elf: Any, sections: list[Any], *, symbols: bool) -> dict[int, int]:
    """Return the indexes of the sections to empty, each with the number of bytes that it must keep."""
    sizes = {}
    for index, section in enumerate(sections):
        if index == 0 or section["sh_flags"] & _SHF_ALLOC:
            continue
        is_relocations = section["sh_type"] in ("SHT_REL", "SHT_RELA")
        if _is_debug(section.name) or (symbols and is_relocations):
            sizes[index] = 0
        elif symbols and section["sh_type"] == "SHT_SYMTAB":
            # A valid table still has its null symbol and its empty name.
            sizes[index] = section["sh_entsize"]
            if section["sh_link"] != elf["e_shstrndx"]:
                sizes[section["sh_link"]] = 1
    return sizes


def _end_of_loaded_bytes(elf: Any) -> int:
    ends: list[int] = [elf["e_ehsize"], elf["e_phoff"] + elf["e_phnum"] * elf["e_phentsize"]]
    for segment in elf.iter_segments():
        ends.append(segment["p_offset"] + segment["p_filesz"])
    return max(ends)


def appended_data(data: bytes | mmap.mmap) -> bytes:
    """Return the bytes that follow the ELF file proper, such as the archive of a self-extracting program."""
    elf = parse_headers(data if isinstance(data, mmap.mmap) else io.BytesIO(data))  # type: ignore[arg-type]
    ends = [_end_of_loaded_bytes(elf), elf["e_shoff"] + elf.num_sections() * elf["e_shentsize"]]
    for section in elf.iter_sections():
        if section["sh_type"] != "SHT_NOBITS":
            ends.append(section["sh_offset"] + section["sh_size"])
    rest = data[max(ends) :]
    return rest if rest.strip(b"\0") else b""


def _pad(out: bytearray, alignment: int) -> None:
    if alignment > _LARGEST_ALIGNMENT:
        raise ValueError(f"a section asks for an alignment of {alignment} bytes")
    out.extend(bytes(-len(out) % max(alignment, 1)))


def strip(data: bytes, *, symbols: bool) -> bytes:
    """Return the stripped file, or `data` itself if there is nothing to strip or if appended data would move."""
    if appended_data(data):
        return data
    elf = parse_headers(io.BytesIO(data))
    sections = list(elf.iter_sections())
    kept_size = _sizes_to_keep(elf, sections, symbols=symbols)
    if all(sections[index]["sh_size"] <= size for index, size in kept_size.items()):
        return data

    fixed = _end_of_loaded_bytes(elf)
    out = bytearray(data[:fixed])
    for index, section in enumerate(sections):
        header = section.header
        start = header["sh_offset"]
        size = header["sh_size"]
        if index in kept_size:
            header["sh_size"] = kept_size[index]
            header["sh_flags"] = 0
            if header["sh_type"] == "SHT_SYMTAB":
                header["sh_info"] = 1
            if start + size <= fixed:  # between two segments, where it can only be blanked
                out[start : start + size] = bytes(size)
        if start + size > fixed and header["sh_type"] != "SHT_NOBITS":
            _pad(out, header["sh_addralign"])
            header["sh_offset"] = len(out)
            out += data[start : start + header["sh_size"]]
    _pad(out, 8)
    elf.header["e_shoff"] = len(out)
    out[: elf.structs.Elf_Ehdr.sizeof()] = elf.structs.Elf_Ehdr.build(elf.header)
    for section in sections:
        out += elf.structs.Elf_Shdr.build(section.header)
    return bytes(out)
