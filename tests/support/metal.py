"""The miniature of tt-metal, for the routes that compile it or take its binaries."""

import ctypes.util
import re
import shutil

import pytest

from support.sandbox import lack, need, write_files
from support.toys import one_line_diff
from support.wheels import members, run_python, venv_with

LLAMA = "models/demos/t3000/llama2_70b/reference/llama"
FORGOTTEN = ["tt_metal/api/tile.hpp", "tt_metal/fabric/kernels/router.cpp", "tt_metal/fabric/routes.hpp"]
OBJECTS = 7
SMALL = "[recipe.ttnn.compile]\nleast-disk-gb = 0.1\nmemory-gb-per-job = 0.2\n"  # the miniature needs megabytes
TRACY_PATCH = one_line_diff("tt_metal/tracy.cpp", "int tracy_zones() { return 1; }", "int tracy_zones() { return 2; }")


@pytest.fixture(scope="session")
def _kept_bytecode(tmp_path_factory):
    return tmp_path_factory.mktemp("kept-bytecode")


@pytest.fixture
def metal(box, _kept_bytecode):
    need("cmake", "ninja", "g++")
    if not ctypes.util.find_library("numa"):
        lack("libnuma is not installed")
    write_files(box.root, {"mine/small.toml": SMALL + "libraries = []\n"})  # asking CMake for them takes time
    box.cache.mkdir()
    (box.cache / "smoke").symlink_to(_kept_bytecode)  # so that not every test compiles setuptools
    box.env["TT_WHEELS_RECIPES"] = str(box.root / "mine")
    metal = box.tt_metal()
    # As upstream has one: a submodule that no compile needs. This one is empty, and cannot be fetched.
    box.git(metal, "rm", "-r", LLAMA)
    (metal / LLAMA).mkdir(parents=True)
    box.git(metal, "config", "--file=.gitmodules", "submodule.llama.path", LLAMA)
    box.git(metal, "config", "--file=.gitmodules", "submodule.llama.url", str(box.root / "nowhere"))
    box.git(metal, "update-index", "--add", "--cacheinfo", f"160000,{box.git(metal, 'rev-parse', 'HEAD')},{LLAMA}")
    box.git(metal, "tag", "--delete", "v0.78.0")
    box.commit(metal, tag="v0.78.0")
    return metal


def build(box, *arguments, **options):
    return box.run("build", "ttnn", "--no-smoke", "--source=tt-metal=tt-metal", *arguments, **options)


def last_compile(box):
    return max(box.cache.glob("logs/*/*-ttnn-compile.log"), key=lambda log: log.stat().st_mtime_ns).read_text()


def compiled(box):
    """The objects and precompiled headers of the last compile."""
    return sorted(re.findall(r"Building CXX object \S*/(\S+)", last_compile(box)))


def has_the_forgotten_sources(box):
    record = box.record("ttnn")
    assert [file["origin"] for file in record["restored"]] == FORGOTTEN
    shipped = members(box.wheel("ttnn"))
    for name in FORGOTTEN:
        assert shipped[f"ttnn/{name}"] == (box.root / "tt-metal" / name).read_bytes()
    gaps = [finding["subject"] for finding in record["audit"]["findings"] if finding["code"] == "missing-source"]
    assert gaps == ["tt_metal/kernels/dead.cpp"]


def works_without_its_tree(box, expected=4):
    has_the_forgotten_sources(box)
    for folder in (box.cache, box.root / "tt-metal"):
        shutil.rmtree(folder)
    assert "manylinux" in box.wheel("ttnn").name
    python = venv_with(box.root / "venv", "--no-cache", box.wheel("ttnn"))
    count, maps = run_python(
        python, "import ttnn; print(ttnn.linked_libraries(), open('/proc/self/maps').read())"
    ).split(" ", 1)
    assert int(count) == expected
    for library in ("libnuma", "libtracy", "libtt-umd"):
        (path,) = set(re.findall(rf"/\S*/{library}[-.]\S*", maps))
        assert path.startswith(str(box.root / "venv"))


def hide_from_cmake(box, toolchain_text):
    """Have the recipe name a toolchain file, through which CMake sees a host with less installed."""
    toolchain = write_files(box.root, {"bare.cmake": toolchain_text}) / "bare.cmake"
    command = ["build_metal.sh", "--toolchain-path", str(toolchain)]
    write_files(
        box.root,
        {
            "mine/small.toml": f"""
                source.tt-metal.path = "../tt-metal"
                [recipe.ttnn.compile]
                least-disk-gb = 0.1
                advised-disk-gb = 0.1
                memory-gb-per-job = 0.2
                command = {command}
            """
        },
    )
    return command


def answer(box):
    """What the wheel's own binary says. It is 3, and what tracy_zones() returns."""
    shutil.rmtree(box.root / "venv", ignore_errors=True)
    python = venv_with(box.root / "venv", "--no-cache", box.wheel("ttnn"))
    return int(run_python(python, "import ttnn; print(ttnn.linked_libraries())"))
