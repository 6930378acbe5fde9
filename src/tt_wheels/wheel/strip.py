"""Empty an ELF file's debug sections, for any CPU, without moving a loaded byte.

`strip` knows only its own CPU, and lays the segments out anew, which breaks a library that patchelf has touched.
Here the emptied sections keep their headers, so that no section index changes either.
"""

import io
from typing import Any

from tt_wheels.wheel.elf import parse_headers

_SHF_ALLOC = 2


def _is_debug(name: str) -> bool:
    return name.removeprefix(".rela").removeprefix(".rel").startswith((".debug", ".zdebug"))


def loaded_bytes(data: bytes) -> list[tuple[Any, bytes]]:
    """Each segment's header and content. The section table's offset, which no loader reads, is left out."""
    elf = parse_headers(io.BytesIO(data))
    header = elf.header.copy()
    header["e_shoff"] = 0
    image = elf.structs.Elf_Ehdr.build(header) + data[elf.structs.Elf_Ehdr.sizeof() :]
    return [(dict(s.header), image[s["p_offset"] : s["p_offset"] + s["p_filesz"]]) for s in elf.iter_segments()]


def strip(data: bytes, *, symbols: bool) -> bytes:
    elf = parse_headers(io.BytesIO(data))
    sections = list(elf.iter_sections())
    unloaded = {i for i, s in enumerate(sections) if i and not s["sh_flags"] & _SHF_ALLOC}
    kept_size = {i: 0 for i in unloaded if _is_debug(sections[i].name)}
    for index in unloaded if symbols else ():
        section = sections[index]
        if section["sh_type"] == "SHT_SYMTAB":  # a valid table still has its null symbol and its empty name
            kept_size[index] = section["sh_entsize"]
            if section["sh_link"] != elf["e_shstrndx"]:
                kept_size[section["sh_link"]] = 1
        elif section["sh_type"] in ("SHT_REL", "SHT_RELA"):
            kept_size[index] = 0
    if all(sections[index]["sh_size"] <= size for index, size in kept_size.items()):
        return data

    ends = [s["p_offset"] + s["p_filesz"] for s in elf.iter_segments()]
    fixed = max(elf["e_phoff"] + elf["e_phnum"] * elf["e_phentsize"], elf["e_ehsize"], *ends)
    out = bytearray(data[:fixed])
    for index, section in enumerate(sections):
        header = section.header
        start, size = header["sh_offset"], header["sh_size"]
        if index in kept_size:
            header["sh_size"], header["sh_flags"] = kept_size[index], 0
            if header["sh_type"] == "SHT_SYMTAB":
                header["sh_info"] = 1
            if start + size <= fixed:  # between two segments, where it can only be blanked
                out[start : start + size] = bytes(size)
        if start + size > fixed and header["sh_type"] != "SHT_NOBITS":
            out += bytes(-len(out) % max(header["sh_addralign"], 1))
            header["sh_offset"] = len(out)
            out += data[start : start + header["sh_size"]]
    out += bytes(-len(out) % 8)
    elf.header["e_shoff"] = len(out)
    out[: elf.structs.Elf_Ehdr.sizeof()] = elf.structs.Elf_Ehdr.build(elf.header)
    return bytes(out) + b"".join(elf.structs.Elf_Shdr.build(section.header) for section in sections)
