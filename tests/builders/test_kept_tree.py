"""A tree that is kept between compiles: what is compiled again, and what is not."""

import os
import random
import re
import shutil

import pytest

from support.metal import (
    answer,
    build,
    compiled,
    last_compile,
    works_without_its_tree,
)
from support.sandbox import PROJECT, write_files
from support.wheels import members

pytestmark = pytest.mark.slow


def test_an_edit_to_a_message_to_repair_or_to_the_cost_compiles_nothing_again(box, metal):
    for name in ("src", "recipes", "patches"):
        shutil.copytree(PROJECT / name, box.root / "tool" / name)
    box.env["PYTHONPATH"] = str(box.root / "tool/src")

    def edit(name, old, new):
        file = box.root / "tool" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def compile_steps():
        return len(list(box.cache.glob("logs/*/*-ttnn-compile.log")))

    build(box)
    edit("src/tt_wheels/builders/cmake/builder.py", "the compile resumes.", "the compile of {space.tree} goes on.")
    edit("src/tt_wheels/builders/preflight.py", "is not installed", "is absent")
    edit("src/tt_wheels/wheel/sbom.py", '"1.6"', '"1.5"')
    edit("recipes/tt-metal.toml", "about an hour", "ages")
    edit("recipes/tt-metal.toml", "drop-duplicates = true", "drop-duplicates = false")
    build(box)
    assert compile_steps() == 1
    shipped = members(box.wheel("ttnn"))
    assert "ttnn/build/lib/libtt-umd.so" in shipped and any(
        b'"specVersion": "1.5"' in data for data in shipped.values()
    )

    edit("src/tt_wheels/builders/workspace.py", '"TZ": "UTC"', '"TZ": "GMT"')
    build(box)
    assert compile_steps() == 2
    works_without_its_tree(box)


def test_what_ninja_cannot_see_reaches_the_binary_of_a_kept_tree(box, metal):
    tracy = "#ifndef ZONES\n#define ZONES 1\n#endif\nint tracy_zones() { return ZONES; }\n"
    compiler = write_files(box.root, {"c++": '#!/bin/sh\nexec g++ "$@"\n'}) / "c++"
    compiler.chmod(0o755)
    toolchain = "cmake/x86_64-linux-gcc-toolchain.cmake"
    box.commit(metal, {"tt_metal/tracy.cpp": tracy, toolchain: f"set(CMAKE_CXX_COMPILER {compiler})\n"})
    build(box, env={"CXXFLAGS": "-DZONES=10"})
    assert answer(box) == 13
    output = build(box)
    assert output.index("will be deleted, and everything compiled again") < output.index("ttnn: compile")
    assert answer(box) == 4

    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && echo upgraded && exit\nexec g++ -DZONES=20 "$@"\n')
    build(box, env={"CCACHE_DISABLE": "1"})
    assert answer(box) == 23 and box.record("ttnn")["tools"][str(compiler)] == "upgraded"

    with (metal / toolchain).open("a") as file:
        file.write('set(CMAKE_CXX_FLAGS_INIT "-UZONES -DZONES=30")\n')  # CMake reads this only once
    build(box, env={"CCACHE_DISABLE": "1"})
    assert answer(box) == 33
    assert sorted(path.name for path in box.cache.glob("shelves/ttnn/work/*/")) == ["compile", "hashes"]


def test_a_second_archive_replaces_the_first_in_a_kept_tree(box, metal):
    write_files(metal, {"tt_metal/kernels/old.cpp": ""})
    write_files(metal, {"PKG-INFO": "Metadata-Version: 2.2\nName: ttnn\nVersion: 0.78.0\n"})
    shutil.rmtree(metal / ".git")
    for zones in (1, 2):
        write_files(metal, {"tt_metal/tracy.cpp": f"int tracy_zones() {{ return {zones}; }}\n"})
        os.utime(metal / "tt_metal/tracy.cpp", (1e9, 1e9))
        archive = shutil.make_archive(box.root / "metal", "gztar", box.root, "tt-metal")
        box.run("build", "ttnn", "--no-smoke", f"--source=tt-metal={archive}")
        (metal / "tt_metal/kernels/old.cpp").unlink(missing_ok=True)
    assert answer(box) == 5 and "ttnn/tt_metal/kernels/old.cpp" not in members(box.wheel("ttnn"))


class Changes:
    """Each is of a kind that CMake or Ninja could get wrong."""

    def __init__(self, box, metal, seed):
        self.box = box
        self.metal = metal
        self.random = random.Random(seed)

    def _number(self):
        return str(self.random.randrange(100, 1000))

    def _edit(self, name, pattern, new):
        text, count = re.subn(pattern, new, (self.metal / name).read_text(), count=1)
        assert count, name
        (self.metal / name).write_text(text)

    def _operation(self):
        return self.random.choice(sorted(self.metal.glob("ttnn/cpp/operations/*.cpp")))

    def commit(self):
        self.box.commit(self.metal)

    def edit_an_operation(self):
        self._edit(self._operation(), "return", f"return {self._number()} +")

    def add_an_operation(self):
        number = self._number()
        write_files(self.metal, {f"ttnn/cpp/operations/b{number}.cpp": f"int b{number}() {{ return 1; }}\n"})

    def delete_an_operation(self):
        self._operation().unlink()

    def edit_the_firmware(self):
        self._edit("tt_metal/hw/firmware/brisc.cc", "return", f"return {self._number()} +")

    def edit_what_the_firmware_is_made_with(self):
        self._edit(self.random.choice(["tt_metal/hw/inc/noc.h", "tt_metal/hw/sfpi/compile"]), r"\d+", self._number())

    def hide_a_header_or_show_it_again(self):
        header = self.metal / "tt_metal/impl/hostdev/dev_msgs.h"
        if header.exists():
            header.unlink()
        else:
            write_files(header.parent, {header.name: f"#pragma once\nconstexpr int mailbox_size = {self._number()};\n"})

    def change_an_options_default(self):
        self._edit("CMakeLists.txt", r'(?<=keep" )\w+', lambda old: "ON" if old[0] == "OFF" else "OFF")

    def rename_a_library(self):
        self._edit(
            "CMakeLists.txt", r"VERSION 0\.\d+\.0 SOVERSION \d+", "VERSION 0.{0}.0 SOVERSION {0}".format(self._number())
        )

    def in_random_order(self, rounds):
        names = [name for name in vars(Changes) if not name.startswith("_") and name != "in_random_order"]
        for _ in range(rounds):
            yield from self.random.sample(names, len(names))


def test_after_any_change_the_kept_tree_gives_the_wheel_of_a_new_one(box, metal):
    """KEPT_TREE_ROUNDS=10 makes a longer run. The new tree has the same path, which the binaries hold."""
    part = box.cache / "shelves/ttnn"
    changes = Changes(box, metal, seed=1)
    build(box, "--from-source")
    made = []
    for name in changes.in_random_order(int(os.environ.get("KEPT_TREE_ROUNDS", "1"))):
        made.append(name)
        getattr(changes, name)()
        build(box, "--from-source")
        warm = members(box.wheel("ttnn"))
        if name in ("commit", "edit_the_firmware"):
            assert compiled(box) == [] and "Unpacking SFPI" not in last_compile(box), made
        if name == "edit_an_operation":
            assert len(compiled(box)) == 1, made

        kept = part.rename(box.root / "kept")
        build(box, "--from-source", env={"CCACHE_DISABLE": "1"})
        assert warm == members(box.wheel("ttnn")), made
        shutil.rmtree(part)
        kept.rename(part)


def test_a_header_that_a_package_replaces_reaches_the_binary_although_its_time_is_old(box, metal):
    header = box.root / "usr/include/zones.h"
    write_files(metal, {"tt_metal/tracy.cpp": f'#include "{header}"\nint tracy_zones() {{ return ZONES; }}\n'})
    for zones in (1, 2):
        write_files(box.root, {"usr/include/zones.h": f"#define ZONES {zones}\n", "dpkg/status": f"Version: {zones}"})
        os.utime(header, (1e9, 1e9))
        build(box, env={"DPKG_ADMINDIR": str(box.root / "dpkg")})
    assert compiled(box) == ["tracy.cpp.o"] and answer(box) == 5
