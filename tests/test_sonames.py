"""The quick reader of sonames agrees with the one that stands on pyelftools."""

import random
import sysconfig
from pathlib import Path

from support.wheels import gcc
from tt_wheels.errors import BadInput
from tt_wheels.wheel.elf import read_elf
from tt_wheels.wheel.sonames import read_names


def test_it_reads_what_the_full_reader_does(tmp_path):
    inner = gcc(tmp_path / "libinner.so.1", "")
    outer = gcc(tmp_path / "libouter.so", "", "-Wl,-Ttext-segment=0x400000", needs=[inner])
    assert read_names(outer).soname == "libouter.so" and "libinner.so.1" in read_names(outer).needed
    static = gcc(tmp_path / "static", "int main() {}", "-static", shared=False)
    published = Path(sysconfig.get_path("platlib")).glob("pydantic_core/*.so")
    for file in (inner, outer, static, *published):
        quick = read_names(file)
        full = read_elf(file, file.name)
        assert (quick.soname, quick.needed) == (full.soname, full.needed)


def test_a_damaged_file_is_read_or_named(tmp_path):
    sound = gcc(tmp_path / "liba.so", "").read_bytes()
    seeded = random.Random(0)
    refused = 0
    for _ in range(300):
        data = bytearray(sound[: seeded.choice([100, 2000, len(sound)])])
        data[seeded.randrange(min(len(data), 600))] = seeded.randrange(256)
        (tmp_path / "damaged.so").write_bytes(data)
        try:
            read_names(tmp_path / "damaged.so")
        except BadInput:
            refused += 1
    assert 0 < refused < 300
