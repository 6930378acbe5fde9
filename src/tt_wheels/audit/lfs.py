"""Refuse a wheel that holds Git LFS pointers instead of the files that they stand for."""

import re
from collections.abc import Sequence

from tt_wheels.errors import Failed
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.archive import Wheel

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\n")
_POINTER_SIZES = range(120, 1024)


def refuse_pointers(wheel: Wheel, known: Sequence[str]) -> None:
    pointers = []
    for name, member in wheel.members.items():
        if member.size not in _POINTER_SIZES or matches_any(f"lfs-pointer:{name}", known):
            continue
        if _POINTER.match(wheel.read(name)):
            pointers.append(name)
    if pointers:
        raise Failed(
            f"{wheel.filename} would hold a Git LFS pointer in the place of {', '.join(pointers)}",
            "Run `git lfs pull` in a checkout, and build that with --source. "
            "If a pointer is meant, list `lfs-pointer:FILE` under `known` in the recipe's audit table.",
        )
