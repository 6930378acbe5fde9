"""Move deflated bytes between zip files without inflating them, which `zipfile` cannot do."""

import os
import struct
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, cast

import deflate

CHUNK = 1 << 22
WHOLE = 1 << 27
"""libdeflate is the faster and tighter, but needs a member whole in memory. zlib streams the larger ones."""
ZIP64_FROM = 0xFFFFFFFF
EARLIEST, LATEST = 315532800, 4354819198  # 1980 to 2107: all that a zip can date
_LEVEL = 6


@dataclass(frozen=True, slots=True)
class Deflated:
    """One member's compressed bytes, inside an open file."""

    file: IO[bytes]
    offset: int
    length: int
    size: int
    crc: int

    @classmethod
    def locate(cls, file: IO[bytes], info: zipfile.ZipInfo) -> "Deflated":
        magic, name, extra = struct.unpack("<4s22xHH", os.pread(file.fileno(), 30, info.header_offset))
        if magic != b"PK\3\4":
            raise zipfile.BadZipFile(f"no header for {info.filename}")
        return cls(file, info.header_offset + 30 + name + extra, info.compress_size, info.file_size, info.CRC)

    @classmethod
    def append(cls, spool: IO[bytes], chunks: Iterable[bytes], size: int) -> "Deflated":
        offset, crc = spool.tell(), 0
        if 0 < size <= WHOLE:
            data = b"".join(chunks)
            crc = deflate.crc32(data)
            spool.write(deflate.deflate_compress(data, _LEVEL))
        else:
            stream = zlib.compressobj(_LEVEL, wbits=-15)
            for chunk in chunks:
                crc = deflate.crc32(chunk, crc)
                spool.write(stream.compress(chunk))
            spool.write(stream.flush())
        spool.flush()
        return cls(spool, offset, spool.tell() - offset, size, crc)

    def raw(self, chunk: int = CHUNK) -> Iterator[bytes]:
        for start in range(0, self.length, chunk):
            yield os.pread(self.file.fileno(), min(chunk, self.length - start), self.offset + start)

    def inflated(self) -> Iterator[bytes]:
        size = crc = 0
        for chunk in self._inflate():
            size += len(chunk)
            if size > self.size:
                break
            crc = deflate.crc32(chunk, crc)
            yield chunk
        if (size, crc) != (self.size, self.crc):
            raise zipfile.BadZipFile("wrong size or checksum")

    def _inflate(self) -> Iterator[bytes]:
        if 0 < self.size <= WHOLE and self.length <= WHOLE:
            # A bytearray: making bytes of it would double the memory.
            yield cast(bytes, deflate.deflate_decompress(b"".join(self.raw(WHOLE)), self.size))
            return
        stream = zlib.decompressobj(wbits=-15)
        for data in self.raw():
            while data and not stream.eof:
                yield stream.decompress(data, CHUNK)
                data = stream.unconsumed_tail
        yield stream.flush()


def _zip64(*values: int) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def write_zip(out: IO[bytes], entries: Iterable[tuple[str, bool, Deflated]], epoch: int) -> None:
    """Write (name, executable, bytes) entries with one date and two modes, so that nothing else shows."""
    t = time.gmtime(min(max(epoch, EARLIEST), LATEST))
    clock = t.tm_hour << 11 | t.tm_min << 5 | t.tm_sec // 2
    date = (t.tm_year - 1980) << 9 | t.tm_mon << 5 | t.tm_mday
    directory = []
    for text, executable, data in entries:
        name, offset = text.encode(), out.tell()
        big, far = max(data.size, data.length) >= ZIP64_FROM, offset >= ZIP64_FROM
        sizes = (data.size, data.length) if big else ()
        shown = (0xFFFFFFFF, 0xFFFFFFFF) if big else (data.length, data.size)
        utf8 = 0 if text.isascii() else 0x800
        common = struct.pack("<5H3IH", 45 if big or far else 20, utf8, 8, clock, date, data.crc, *shown, len(name))
        extra = _zip64(*sizes)
        out.write(b"PK\3\4" + common + struct.pack("<H", len(extra)) + name + extra)
        out.writelines(data.raw())
        extra = _zip64(*sizes, offset) if far else extra
        mode = 0o100755 if executable else 0o100644
        rest = struct.pack("<4H2I", len(extra), 0, 0, 0, mode << 16, 0xFFFFFFFF if far else offset)
        directory.append(b"PK\1\2\x2d\3" + common + rest + name + extra)
    start, count = out.tell(), len(directory)
    out.writelines(directory)
    end = out.tell()
    summary = (count, count, end - start, start)
    if count >= 0xFFFF or end >= ZIP64_FROM:
        out.write(struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, *summary))
        out.write(struct.pack("<4sIQI", b"PK\6\7", 0, end, 1))
        summary = (0xFFFF, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF)
    out.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *summary, 0))
