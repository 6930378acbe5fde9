"""Move deflated bytes between zip files without inflating them, which `zipfile` cannot do."""

import os
import struct
import threading
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, cast

import deflate

CHUNK = 1 << 22
WHOLE = 1 << 27
"""libdeflate is faster and tighter, but needs a whole member in memory. zlib streams the rest."""
ZIP64_FROM = 0xFFFFFFFF
EARLIEST = 315532800
LATEST = 4354819198
"""A zip's dates run from 1980 to 2107."""
UTF8_FLAG = 0x800
_LEVEL = 6
_SIZES_FOLLOW_FLAG = 0x8
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_ZIP64_END_SIZE = 76
"""The zip64 end record with its locator."""
_LONGEST_END = _ZIP64_END_SIZE + 22 + 0xFFFF
"""The zip64 end, the plain end record, and the longest comment."""
_SEE_ZIP64 = 0xFFFFFFFF
"""A field has this value if its real value is in the zip64 record."""
_PLAIN_VERSION = 20
_ZIP64_VERSION = 45
_appending = threading.Lock()


@dataclass(frozen=True, slots=True)
class Deflated:
    """One member's compressed bytes, inside an open file."""

    file: IO[bytes]
    offset: int
    length: int
    size: int
    crc: int

    @classmethod
    def append(cls, spool: IO[bytes], chunks: Iterable[bytes], size: int) -> "Deflated":
        """Compress the content, and add it to the end of `spool`. Several threads may do so at once."""
        crc = 0
        parts: list[bytes | bytearray] = []
        if 0 < size <= WHOLE:
            data = b"".join(chunks)
            crc = deflate.crc32(data)
            parts.append(deflate.deflate_compress(data, _LEVEL))
        else:
            stream = zlib.compressobj(_LEVEL, wbits=-15)
            for chunk in chunks:
                crc = deflate.crc32(chunk, crc)
                parts.append(stream.compress(chunk))
            parts.append(stream.flush())
        with _appending:
            offset = spool.tell()
            spool.writelines(parts)
            spool.flush()
        return cls(spool, offset, sum(map(len, parts)), size, crc)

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


def _data_offset(file: IO[bytes], info: zipfile.ZipInfo) -> int:
    """Return where a member's bytes start. Refuse a header that differs from the directory, as installers do."""
    name = info.orig_filename.encode("utf-8" if info.flag_bits & UTF8_FLAG else "cp437")
    header = os.pread(file.fileno(), _LOCAL_HEADER.size + len(name), info.header_offset)
    magic, flags, method, crc, length, size, name_length, extra_length = _LOCAL_HEADER.unpack_from(header)
    agrees = (magic, method, name_length) == (b"PK\3\4", info.compress_type, len(name)) and header.endswith(name)
    if not flags & _SIZES_FOLLOW_FLAG:
        has_sizes = length in (info.compress_size, _SEE_ZIP64) and size in (info.file_size, _SEE_ZIP64)
        agrees = agrees and has_sizes and crc == info.CRC
    if not agrees:
        raise zipfile.BadZipFile(f"the header of {info.filename} differs from the directory")
    return info.header_offset + _LOCAL_HEADER.size + len(name) + int(extra_length)


def data_offsets(file: IO[bytes], archive: zipfile.ZipFile) -> dict[zipfile.ZipInfo, int]:
    """Return where each member's bytes start. Refuse members that overlap, as pip does on a current Python."""
    offsets = {}
    next_start = archive.start_dir
    for info in sorted(archive.infolist(), key=lambda info: info.header_offset, reverse=True):
        offsets[info] = _data_offset(file, info)
        if offsets[info] + info.compress_size > next_start:
            raise zipfile.BadZipFile(f"{info.filename} overlaps the next part of the archive")
        next_start = info.header_offset
    return offsets


def count_members(file: IO[bytes]) -> int:
    """Count the members without holding the directory in memory, and without trusting the count that it states."""
    size = os.fstat(file.fileno()).st_size
    tail = os.pread(file.fileno(), _LONGEST_END, max(size - _LONGEST_END, 0))
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        return 0
    (length,) = struct.unpack_from("<12xI", tail, end)
    zip64_end = end - _ZIP64_END_SIZE
    if zip64_end >= 0 and tail.startswith(b"PK\6\6", zip64_end):
        end = zip64_end
        (length,) = struct.unpack_from("<40xQ", tail, end)
    stop = size - len(tail) + end
    count = 0
    for start in range(max(stop - length, 0), stop, CHUNK):
        # Three bytes more, for a signature that spans two chunks.
        count += os.pread(file.fileno(), CHUNK + 3, start).count(b"PK\1\2")
    return count


def _zip64_field(values: list[int]) -> bytes:
    if not values:
        return b""
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values)


def _dos_time(epoch: int) -> tuple[int, int]:
    moment = time.gmtime(min(max(epoch, EARLIEST), LATEST))
    clock = moment.tm_hour << 11 | moment.tm_min << 5 | moment.tm_sec // 2
    date = (moment.tm_year - 1980) << 9 | moment.tm_mon << 5 | moment.tm_mday
    return clock, date


def _headers(name: str, executable: bool, data: Deflated, offset: int, moment: tuple[int, int]) -> tuple[bytes, bytes]:
    """Return a member's local header, and its entry in the central directory."""
    sizes = (data.length, data.size)
    large_values = []
    if max(sizes) >= ZIP64_FROM:
        large_values = [data.size, data.length]
        sizes = (_SEE_ZIP64, _SEE_ZIP64)
    local_extra = _zip64_field(large_values)
    if offset >= ZIP64_FROM:
        large_values.append(offset)
        offset = _SEE_ZIP64
    central_extra = _zip64_field(large_values)

    version = _ZIP64_VERSION if large_values else _PLAIN_VERSION
    flags = 0 if name.isascii() else UTF8_FLAG
    mode = 0o100755 if executable else 0o100644
    encoded = name.encode()
    common = struct.pack("<5H", version, flags, zipfile.ZIP_DEFLATED, *moment)
    common += struct.pack("<3IH", data.crc, *sizes, len(encoded))
    local = b"PK\3\4" + common + struct.pack("<H", len(local_extra))
    central = b"PK\1\2\x2d\3" + common  # made by version 4.5, on Unix
    central += struct.pack("<4H2I", len(central_extra), 0, 0, 0, mode << 16, offset)
    return local + encoded + local_extra, central + encoded + central_extra


def _write_directory(out: IO[bytes], entries: list[bytes]) -> None:
    start = out.tell()
    out.writelines(entries)
    end = out.tell()
    summary = (len(entries), len(entries), end - start, start)
    if len(entries) >= 0xFFFF or end >= ZIP64_FROM:
        versions = (_ZIP64_VERSION, _ZIP64_VERSION)
        out.write(struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, *versions, 0, 0, *summary))
        out.write(struct.pack("<4sIQI", b"PK\6\7", 0, end, 1))
        summary = (0xFFFF, 0xFFFF, _SEE_ZIP64, _SEE_ZIP64)
    out.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *summary, 0))


def write_zip(out: IO[bytes], entries: Iterable[tuple[str, bool, Deflated]], epoch: int) -> None:
    """Write (name, executable, bytes) entries. They get one date and two modes, so the host leaves no trace."""
    moment = _dos_time(epoch)
    directory = []
    for name, executable, data in entries:
        local, central = _headers(name, executable, data, out.tell(), moment)
        out.write(local)
        out.writelines(data.raw())
        directory.append(central)
    _write_directory(out, directory)
