"""The problems that would stop a compile are reported before it starts."""

import re
import shutil

import pytest

from support.metal import LLAMA, SMALL, TRACY_PATCH, build, hide_from_cmake
from support.sandbox import write_files
from support.toys import one_line_diff


def test_the_preflight_reports_everything_before_any_copy_and_so_does_a_dry_run(box, metal):
    write_files(box.root, {"mine/small.toml": "[recipe.ttnn.compile]\nleast-disk-gb = 1e9\n"})
    script = (metal / "build_metal.sh").read_text().replace('echo "--build-type ', 'echo "')
    write_files(
        metal,
        {
            "build_metal.sh": script,
            "cmake/x86_64-linux-gcc-toolchain.cmake": "set(CMAKE_CXX_COMPILER clang++-99)\n",
        },
    )
    lists = metal / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("VERSION 3.20", "VERSION 99.1...99.2"))
    box.git(metal, "submodule", "deinit", "--all", "--force")
    expected = [
        "the source needs 99.1",
        "absent++ is not",
        "clang++-99",
        "install_dependencies.sh",
        "GB free",
        "pass --jobs",
        "does not list --build-type",
        "submodule update --init --recursive tt_metal/third_party/umd",
    ]
    for flags, code in (([], 3), (["--dry-run"], 0)):
        output = build(box, "--jobs=100000", *flags, env={"CXX": "absent++"}, code=code)
        assert [text for text in expected if text not in output] == []
        assert LLAMA not in output
    assert not (box.cache / "shelves/ttnn/work/compile").exists()


def test_an_empty_submodule_stops_a_tree_that_has_no_gitlinks(box, metal):
    box.git(metal, "submodule", "deinit", "--all", "--force")
    shutil.rmtree(metal / ".git")
    archive = shutil.make_archive(box.root / "metal", "gztar", box.root, "tt-metal")
    box.commit(metal)
    for source in (archive, metal):
        output = box.run("build", "ttnn", "--no-smoke", f"--source=tt-metal={source}", code=3)
        assert "the submodule tt_metal/third_party/umd is empty" in output and LLAMA not in output


def test_a_patch_may_fix_what_the_preflight_would_refuse_and_a_misfit_is_listed_with_the_rest(box, metal):
    toolchain = "cmake/x86_64-linux-gcc-toolchain.cmake"
    write_files(metal, {toolchain: "set(CMAKE_CXX_COMPILER clang++-99)\n"})
    fix = one_line_diff(toolchain, "set(CMAKE_CXX_COMPILER clang++-99)", "set(CMAKE_CXX_COMPILER clang++-98)")
    misfit = TRACY_PATCH.replace("return 1", "return 0")
    write_files(box.root / "mine/patches/tt-metal", {"2.patch": fix})
    output = build(box, code=3)
    assert "clang++-98" in output and "clang++-99" not in output
    write_files(box.root / "mine/patches/tt-metal", {"2.patch": misfit})
    write_files(box.root / "mine/patches/tt-metal", {"3.patch": fix})
    output = build(box, code=3)
    assert "2.patch does not apply" in output and "clang++-9" in output


@pytest.mark.slow
def test_a_library_that_cmake_does_not_find_is_a_warning_and_cmake_itself_stops(box, metal):
    nothing = "set(CMAKE_FIND_ROOT_PATH /nowhere)\nset(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)\n"
    hide_from_cmake(box, nothing)
    expected = [f"CMake does not find {name}" for name in ("numa", "hwloc")]
    failure = build(box, code=1)
    assert "there is no libnuma" in failure
    for output in (failure, build(box, "--dry-run")):
        assert re.findall(r"CMake does not find[^:]*", output) == expected
    rows = box.json("doctor")["checks"]
    assert [row["found"] for row in rows if row["name"] == "ttnn" and row["purpose"] == "compile"] == expected


@pytest.mark.slow
def test_the_compiler_that_is_checked_is_the_one_that_the_script_will_use(box, metal):
    write_files(metal, {"cmake/x86_64-linux-gcc-toolchain.cmake": "set(CMAKE_CXX_COMPILER clang++-99)\n"})
    hide_from_cmake(box, "set(CMAKE_C_COMPILER absent-cc)\n")
    output = build(box, code=3)
    assert "absent-cc, which" in output and "numa" not in output and "clang++-99" not in output
    for compiler, code in (("absent++", 3), ("g++", 0)):
        command = ["build_metal.sh", "--cxx-compiler-path", compiler]
        write_files(box.root, {"mine/small.toml": f"{SMALL}command = {command}\n"})
        assert "clang++-99" not in build(box, code=code)
    write_files(box.root, {"mine/small.toml": f"[recipe.ttnn.compile]\nleast-disk-gb = 1e9\ncommand = {command}\n"})
    box.commit(metal)
    output = build(box, code=3)
    assert "holds the compile so far" in output and "tt-wheels clean" not in output
