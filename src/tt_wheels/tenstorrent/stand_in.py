"""A stand-in for the kernel compiler, with which ttnn runs the host side of every operation.

Every compile gives an empty file, and every link the same RISC-V program of one instruction.
"""

import struct
from dataclasses import astuple, dataclass
from pathlib import Path

from tt_wheels.tenstorrent import sfpi

_SCRIPT = """\
#!/bin/sh
here=${0%/*}
if [ "$1" = --version ]; then
    exec cat "$here/version.txt"
fi
previous=
for argument; do
    case $previous in
    -o) output=$argument ;;
    -MF) dependencies=$argument ;;
    esac
    case $argument in
    -c) is_compile=yes ;;
    *.c | *.cc | *.cpp) source=$argument ;;
    esac
    previous=$argument
done
if [ -z "$is_compile" ]; then
    exec cp "$here/program.elf" "$output"
fi
: >"$output"
if [ -n "$dependencies" ]; then
    printf '%s: %s\\n' "$output" "$source" >"$dependencies"
fi
"""
_RETURN = bytes.fromhex("67800000")
_LOAD_ADDRESS = 0x10000
_FILE_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SEGMENT_HEADER = struct.Struct("<8I")
_SECTION_HEADER = struct.Struct("<10I")
_PROGBITS, _SYMTAB, _STRTAB, _RELA = 1, 2, 3, 4


@dataclass
class _Section:
    """The fields of Elf32_Shdr, in their order."""

    name: int = 0
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


def _program() -> bytes:
    """Return the program. ttnn requires an entry point at the start of the first segment, and relocations."""
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0\0\0"  # padded to four bytes
    null_symbol = bytes(16)
    text = _Section(kind=_PROGBITS, flags=6, address=_LOAD_ADDRESS)
    parts = [
        (b".text", text, _RETURN),
        (b".rela.text", _Section(kind=_RELA, flags=0x40, link=3, info=1, entry_size=12), b""),
        (b".symtab", _Section(kind=_SYMTAB, link=4, info=1, entry_size=16), null_symbol),
        (b".strtab", _Section(kind=_STRTAB), names),
    ]
    body_start = _FILE_HEADER.size + _SEGMENT_HEADER.size
    body = b""
    table = _SECTION_HEADER.pack(*astuple(_Section()))
    for name, section, content in parts:
        section.name = names.index(b"\0" + name) + 1
        section.offset = body_start + len(body)
        section.size = len(content)
        section.alignment = 4
        body += content
        table += _SECTION_HEADER.pack(*astuple(section))

    header = _FILE_HEADER.pack(
        b"\x7fELF\x01\x01\x01",  # 32 bits, little-endian
        2,  # an executable
        243,  # RISC-V
        1,
        _LOAD_ADDRESS,
        _FILE_HEADER.size,
        body_start + len(body),
        0,
        _FILE_HEADER.size,
        _SEGMENT_HEADER.size,
        1,
        _SECTION_HEADER.size,
        len(parts) + 1,
        len(parts),  # the sections' names are in the last section
    )
    segment = _SEGMENT_HEADER.pack(1, text.offset, text.address, text.address, text.size, text.size, 5, 4)
    return header + segment + body + table


def install(folder: Path, needed: sfpi.Needed | None) -> None:
    """Make `folder` look like an SFPI. With the right version, ttnn loads the wheel's own firmware."""
    compiler = folder / sfpi.COMPILER
    compiler.parent.mkdir(parents=True)
    compiler.write_text(_SCRIPT)
    compiler.chmod(0o755)
    compiler.with_name("program.elf").write_bytes(_program())
    version = "unknown"
    if needed:
        version = f"{needed.version}[{needed.build}]"
    compiler.with_name("version.txt").write_text(f"riscv-tt-elf-g++ (tenstorrent/sfpi:{version}) 15.1.0\n")
