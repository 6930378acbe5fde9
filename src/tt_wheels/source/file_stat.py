"""A file's `stat`, packed into bytes: a source may have 200,000 files, and each run compares them all."""

import os
import struct

FileStat = bytes

_FIELDS = struct.Struct("ddQQI")
# A file that is written twice within one tick of its disk's clock keeps its times. The coarsest tick is FAT's.
_TICK_SECONDS = 2


def pack_stat(status: os.stat_result) -> FileStat:
    return _FIELDS.pack(status.st_ctime, status.st_mtime, status.st_size, status.st_ino, status.st_mode)


def mode_of(packed: FileStat) -> int:
    return int(_FIELDS.unpack(packed)[-1])


def mtime_of(packed: FileStat) -> float:
    return float(_FIELDS.unpack(packed)[1])


def can_be_trusted(packed: FileStat, taken_at: float) -> bool:
    """Tell whether any later write to the file is sure to change its `stat`."""
    changed_at, modified_at, *_ = _FIELDS.unpack(packed)
    return bool(max(changed_at, modified_at) <= taken_at - _TICK_SECONDS)
