"""A loaded library's soname and the libraries that it needs.

A process with a large package has hundreds mapped, and pyelftools reads every section of each before it tells this.
"""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tt_wheels.errors import BadInput
from tt_wheels.wheel.elf import Elf, mapped

_PT_LOAD = 1
_PT_DYNAMIC = 2
_DT_NULL = 0
_DT_NEEDED = 1
_DT_STRTAB = 5
_DT_SONAME = 14


class _Layout(NamedTuple):
    """Formats for `struct`, which skip the fields that are not needed."""

    header: str
    """Where the segments are listed, the size of one entry, and their number."""
    segment: str
    tag: str


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


_LAYOUT_BY_CLASS = {1: _Layout("=28xI10xHH", "=III4xI", "=iI"), 2: _Layout("=32xQ14xHH", "=I4xQQ8xQ", "=qQ")}


def _segments(data: mmap.mmap, layout: _Layout) -> list[_Segment]:
    start, size, count = struct.unpack_from(layout.header, data)
    return [_Segment(*struct.unpack_from(layout.segment, data, start + number * size)) for number in range(count)]


def _tags(data: mmap.mmap, layout: _Layout, segments: list[_Segment]) -> Iterator[tuple[int, int]]:
    for segment in segments:
        if segment.kind != _PT_DYNAMIC:
            continue
        for offset in range(segment.offset, segment.offset + segment.size, struct.calcsize(layout.tag)):
            tag, value = struct.unpack_from(layout.tag, data, offset)
            if tag == _DT_NULL:
                return
            yield tag, value


def _text_at(data: mmap.mmap, segments: list[_Segment], address: int) -> str:
    for segment in segments:
        if segment.kind == _PT_LOAD and segment.address <= address < segment.address + segment.size:
            start = segment.offset + address - segment.address
            return data[start : data.find(b"\0", start)].decode(errors="surrogateescape")
    raise ValueError("a name lies outside every segment")


def _read(data: mmap.mmap) -> Elf:
    layout = _LAYOUT_BY_CLASS[data[4]]
    segments = _segments(data, layout)
    tags = list(_tags(data, layout, segments))
    values = dict(tags)
    needed = []
    soname = None
    for tag, value in tags:
        if tag == _DT_NEEDED:
            needed.append(_text_at(data, segments, values[_DT_STRTAB] + value))
        elif tag == _DT_SONAME:
            soname = _text_at(data, segments, values[_DT_STRTAB] + value)
    return Elf(needed=tuple(needed), soname=soname)


def read_names(path: Path) -> Elf:
    """Of an ELF file for this machine. The other fields stay empty."""
    try:
        with mapped(path) as data:
            return _read(data)
    except (struct.error, ValueError, LookupError, OverflowError) as error:
        raise BadInput(f"{path} is a damaged ELF file: {error}", "Build it again.") from None
