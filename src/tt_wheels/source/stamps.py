"""What `stat` says of a file, packed into bytes: a source may have 200,000 files, and each run compares them all."""

import os
import struct

Stamp = bytes

_FIELDS = struct.Struct("ddQQI")
# A file that is written twice within one tick of its disk's clock keeps its times. The coarsest tick is FAT's.
_TICK_SECONDS = 2


def stamp_of(status: os.stat_result) -> Stamp:
    return _FIELDS.pack(status.st_ctime, status.st_mtime, status.st_size, status.st_ino, status.st_mode)


def mode_of(stamp: Stamp) -> int:
    return int(_FIELDS.unpack(stamp)[-1])


def can_be_trusted(stamp: Stamp, taken_at: float) -> bool:
    """Whether any later write is sure to change it."""
    changed_at, modified_at, *_ = _FIELDS.unpack(stamp)
    return bool(max(changed_at, modified_at) <= taken_at - _TICK_SECONDS)
