"""A tree that is kept between compiles: what is compiled again, and what is not."""

import os
import re
import shutil

from support.metal import (
    answer,
    build,
    works_without_its_tree,
)
from support.sandbox import PROJECT, write_files
from support.wheels import members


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
    edit("recipes/tt-metal.toml", "1.5 to 2.5 hours", "ages")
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
    lists = (metal / "CMakeLists.txt").read_text()
    write_files(metal, {"CMakeLists.txt": re.sub("execute_process.*", "", lists), "tt_metal/kernels/old.cpp": ""})
    write_files(metal, {"PKG-INFO": "Metadata-Version: 2.2\nName: ttnn\nVersion: 0.78.0\n"})
    shutil.rmtree(metal / ".git")
    for zones in (1, 2):
        write_files(metal, {"tt_metal/tracy.cpp": f"int tracy_zones() {{ return {zones}; }}\n"})
        os.utime(metal / "tt_metal/tracy.cpp", (1e9, 1e9))
        archive = shutil.make_archive(box.root / "metal", "gztar", box.root, "tt-metal")
        box.run("build", "ttnn", "--no-smoke", f"--source=tt-metal={archive}")
        (metal / "tt_metal/kernels/old.cpp").unlink(missing_ok=True)
    assert answer(box) == 5 and "ttnn/tt_metal/kernels/old.cpp" not in members(box.wheel("ttnn"))
