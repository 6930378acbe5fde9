"""The source, prebuilt and container routes, on a miniature of tt-metal with real compilers and libraries."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import image
from support.sandbox import PROJECT, free_port, lack, need, processes_in, snapshot, wait_for, write_files
from support.toys import one_line_diff
from support.wheels import gcc, members, python_312, run_python, venv_with
from tt_wheels.host import containers
from tt_wheels.host.process import Runner
from tt_wheels.pipeline.keys import keys_for
from tt_wheels.pipeline.plan import Choices, make_plan
from tt_wheels.recipe.recipes import load
from tt_wheels.records import SourceRecord
from tt_wheels.routes.compiling import ninja_progress
from tt_wheels.routes.workspace import BuildOptions

LLAMA = "models/demos/t3000/llama2_70b/reference/llama"
FORGOTTEN = ["tt_metal/api/tile.hpp", "tt_metal/fabric/kernels/router.cpp", "tt_metal/fabric/routes.hpp"]
OBJECTS = 12  # CMake's tests of the compilers add some
ONE_OBJECT = 2  # with the test of MPI, which CMake compiles on every run
TRACY_PATCH = one_line_diff("tt_metal/tracy.cpp", "int tracy_zones() { return 1; }", "int tracy_zones() { return 2; }")


@pytest.fixture
def metal(box):
    need("cmake", "ninja", "g++", "mpicc", "ccache")
    # The miniature needs megabytes.
    write_files(
        box.root,
        {"mine/small.toml": "[recipe.ttnn.compile]\nleast-disk-gb = 0.1\nmemory-gb-per-job = 0.2\n"},
    )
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


def compiles(box):
    return sum(box.record("ttnn")["ccache"].values())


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
    for library in ("libmpi", "libhwloc", "libnuma", "libtracy", "libtt-umd"):
        (path,) = set(re.findall(rf"/\S*/{library}[-.]\S*", maps))
        assert path.startswith(str(box.root / "venv"))


@contextlib.contextmanager
def daemon(port, *command, env=None):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Runner().start(command, env=env) as process:
        wait_for(is_listening, 20)
        yield process


def test_the_source_route_from_the_default_url(box, metal):
    box.redirect("https://github.com/tenstorrent/tt-metal", metal.as_uri())
    assert "ttnn will be compiled" in box.run("build", "ttnn", "--no-smoke", "--from-source")
    record = box.record("ttnn")
    assert record["route"] == "source" and record["version"].startswith(f"0.78.0+g{record['commit'][:7]}.")
    assert any(name.endswith("/libnuma1/copyright") for name in members(box.wheel("ttnn")))
    works_without_its_tree(box)


def test_one_changed_file_recompiles_one_object(box, metal):
    write_files(box.root, {"mine/patches/tt-metal/0002-zones.patch": TRACY_PATCH})
    box.commit(metal, tag="v0.79.0-dev20260101")
    commit = box.commit(metal)
    assert "ccache hits: 0 of" in build(box) and compiles(box) >= OBJECTS
    assert box.record("ttnn")["version"].startswith(f"0.79.0.dev20260101+g{commit[:7]}.h")
    with (metal / "tt_metal/third_party/umd/umd.cpp").open("a") as file:
        file.write("int more;\n")
    before = snapshot(metal)
    build(box)
    assert compiles(box) == ONE_OBJECT and ".dirty." in box.record("ttnn")["version"] and snapshot(metal) == before
    works_without_its_tree(box, expected=5)


def test_a_second_empty_cache_gets_its_hits_from_redis(box, metal):
    need("redis-server")
    port = free_port()
    with daemon(port, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""):
        build(box, f"--ccache-remote=redis://127.0.0.1:{port}")
        elsewhere = {"TT_WHEELS_CACHE": str(box.root / "other/cache"), "CCACHE_DIR": str(box.root / "other/ccache")}
        build(box, env={**elsewhere, "TT_WHEELS_CCACHE_REMOTE": f"redis://127.0.0.1:{port}"})
    assert compiles(box) >= OBJECTS and box.record("ttnn")["ccache"]["hits"] >= 0.9 * compiles(box)


def test_distcc_compiles(box, metal):
    need("distccd")
    port = free_port()
    with tempfile.NamedTemporaryFile("w") as allowed:  # outside the test's folder, which distccd's user cannot read
        for compiler in ("cc", "gcc", "x86_64-linux-gnu-gcc", "g++", "x86_64-linux-gnu-g++"):
            allowed.write(f"{Path(shutil.which('g++')).with_name(compiler)}\n")
        allowed.flush()
        Path(allowed.name).chmod(0o644)
        options = [
            "--daemon",
            "--no-detach",
            "--listen=127.0.0.1",
            "--allow=127.0.0.1",
            f"--port={port}",
            "--log-stderr",
            "--log-level=info",
        ]
        with daemon(
            port, "distccd", *options, env={"PATH": os.environ["PATH"], "DISTCC_CMDLIST": allowed.name}
        ) as server:
            # One of CMake's trial compiles is meant to fail, and distcc would then shun the host for a minute.
            env = {"DISTCC_DIR": str(box.root), "DISTCC_FALLBACK": "0", "DISTCC_BACKOFF_PERIOD": "0"}
            build(box, f"--distcc=127.0.0.1:{port}", env=env)
    assert server.output.count("COMPILE_OK") >= OBJECTS


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_compile_leaves_no_process_and_resumes(box, metal, signum):
    os.mkfifo(gate := box.root / "gate.h")  # the compiler waits at it for ever
    with (metal / "ttnn/cpp/module.cpp").open("a") as file:
        file.write(f'#include "{gate}"\n')
    process = box.start("build", "ttnn", "--no-smoke", "--source=tt-metal=tt-metal", "--jobs=2")
    wait_for(lambda: any(box.cache.glob("shelves/ttnn/work/compile/build/lib/libtt_metal.so")))
    wait_for(lambda: any("module.cpp" in command for command in processes_in(box.cache)))
    process.send_signal(signum)
    process.communicate()
    wait_for(lambda: not processes_in(box.root), 30)
    gate.unlink()
    gate.touch()
    build(box)
    assert compiles(box) == ONE_OBJECT


def test_a_failed_compile_shows_its_first_error(box, metal):
    write_files(metal, {"tt_metal/tracy.cpp": "int first = the_first_mistake;\n" + "int later = noise;\n" * 100})
    output = build(box, code=1)
    assert re.search(r"\| \S*tracy.cpp:1:\d+: error: .the_first_mistake", output) and output.count("\n") < 30


def test_the_preflight_reports_everything_before_any_copy_and_so_does_a_dry_run(box, metal):
    write_files(box.root, {"mine/small.toml": "[recipe.ttnn.compile]\nleast-disk-gb = 1e9\n"})
    script = (metal / "build_metal.sh").read_text().replace('echo "--build-type ', 'echo "')
    write_files(
        metal,
        {
            "build_metal.sh": script,
            "cmake/x86_64-linux-gcc-toolchain.cmake": "set(CMAKE_CXX_COMPILER clang++-99)\n",
            "CMakeLists.txt": "cmake_minimum_required(VERSION 99.1)",
        },
    )
    box.git(metal, "submodule", "deinit", "--all", "--force")
    expected = [
        "absent++ is not",
        "clang++-99",
        "install_dependencies.sh",
        "GB free",
        "pass --jobs",
        "does not list --build-type",
        "submodule update --init --recursive tt_metal/third_party/umd",
        "cmake>=99.1",
    ]
    for flags, code in (([], 3), (["--dry-run"], 0)):
        output = build(box, "--jobs=100000", *flags, env={"CXX": "absent++"}, code=code)
        assert [text for text in expected if text not in output] == []
        assert LLAMA not in output
    assert not (box.cache / "shelves/ttnn/work/compile").exists()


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


def hide_from_cmake(box, toolchain_text, *flags):
    """Have the recipe name a toolchain file, through which CMake sees a host with less installed."""
    toolchain = write_files(box.root, {"bare.cmake": toolchain_text}) / "bare.cmake"
    command = ["build_metal.sh", "--toolchain-path", str(toolchain), *flags]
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


def test_the_preflight_the_dry_run_and_doctor_name_the_libraries_that_cmake_stops_for(box, metal):
    nothing = "set(CMAKE_FIND_ROOT_PATH /nowhere)\nset(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)\n"
    command = hide_from_cmake(box, nothing)
    expected = [
        "CMake does not find numa, and third_party/CMakeLists.txt stops without it",
        "CMake does not find hwloc, and third_party/CMakeLists.txt stops without it",
        "CMake does not find MPI, and CMakeLists.txt stops without it",
    ]
    for output in (build(box, code=3), build(box, "--dry-run")):
        assert re.findall(r"CMake does not find[^:]*", output) == expected
    rows = box.json("doctor")["checks"]
    assert [row["found"] for row in rows if row["name"] == "ttnn" and row["purpose"] == "compile"] == expected
    assert not (box.cache / "shelves/ttnn/work/compile").exists()

    script = subprocess.run(["bash", *command], cwd=metal, env=box.env, capture_output=True, text=True)
    assert script.returncode and "there is no libnuma" in script.stderr

    write_files(metal, {"third_party/CMakeLists.txt": "find_library(NUMA_LIBRARY numa)\n"})  # it can do without
    (plan,) = box.json("build", "ttnn", "--dry-run")["plan"]
    assert [line.partition(":")[0] for line in plan["lacks"]] == ["warning", "warning", "problem"]


def test_without_distributed_needs_no_mpi_and_growth_only_warns(box, metal):
    hide_from_cmake(box, "set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)\n", "--without-distributed")
    with (box.root / "mine/small.toml").open("a") as file:
        file.write("[recipe.ttnn.audit]\nwarn-mb = 0.001\n")
    output = build(box)
    assert "CMake does not find" not in output and "over the budget" in output
    assert "left out, copied in: 3" in output
    assert answer(box) == 3
    box.run("index", "-o", "site")
    assert "ttnn/tt_metal/fabric/routes.hpp" in (box.root / "site/index.html").read_text()


def test_the_prebuilt_route_changes_no_byte_of_the_checkout(box, metal):
    assert "is not compiled" in build(box, "--prebuilt", code=1)
    path = f"{python_312().parent}:{os.environ['PATH']}"
    subprocess.run(["./build_metal.sh"], cwd=metal, env={**box.env, "PATH": path}, check=True, capture_output=True)
    before = snapshot(metal)
    patch = write_files(box.root, {"mine/patches/tt-metal/2.patch": TRACY_PATCH}) / "mine/patches/tt-metal/2.patch"
    assert "would need a recompile" in build(box, "--prebuilt", code=1)
    line = (metal / "ttnn/ttnn/__init__.py").read_text().strip()
    patch.write_text(one_line_diff("ttnn/ttnn/__init__.py", line, f"{line}  # patched"))
    assert "packaged from a compiled checkout" in build(box, "--prebuilt")
    assert snapshot(metal) == before and b"# patched" in members(box.wheel("ttnn"))["ttnn/__init__.py"]
    has_the_forgotten_sources(box)

    with (box.root / "mine/small.toml").open("a") as file:  # a new rule, once the working tree is gone
        file.write('[recipe.ttnn.audit.named-sources]\ngenerated = ["other.h"]\n')
    build(box, "--prebuilt")
    assert len(list(box.cache.glob("logs/*/*-ttnn-build-the-wheel.log"))) == 1
    works_without_its_tree(box)


def test_prebuilt_refuses_another_python_and_warns_if_it_cannot_tell(box, metal):
    for name in ("_ttnn.so", "libtt_metal.so"):
        gcc(metal / "build/lib" / name, "")
    write_files(metal, {"runtime/x": ""})
    assert "nothing tells which Python" in build(box, "--prebuilt")
    write_files(metal, {"build/CMakeCache.txt": "_Python3_INCLUDE_DIR:INTERNAL=/usr/include/python3.10\n"})
    assert "compiled for Python 3.10" in build(box, "--prebuilt", code=1)


def test_the_container_route_runs_cibuildwheel_under_podman(box, metal):
    need("podman", "runc")
    if os.geteuid():
        lack("the test's podman settings need root")
    box.env |= image.make_image(box.root / "podman", box.env)
    assert "docker buildx bake" in build(box, "--container", code=3)
    assert "built in a container" in build(box, "--container", f"--image={image.NAME}")
    log = next(box.cache.glob("logs/*/*-build-in-*")).read_text()
    assert "-m tt_wheels repair" in log and "vendored /project/build_Release/lib/libtracy.so" in log
    assert compiles(box) >= OBJECTS and box.record("ttnn")["vendored"]
    works_without_its_tree(box)


def test_ninjas_counts_drive_the_progress_bar():
    seen = []
    on_line = ninja_progress(Runner(progress=lambda *counts: seen.append(counts)))
    for line in ("-- Configuring\n", "[3/2140] Building CXX object a.o\n", "a[1/2] x\n"):
        on_line(line)
    assert seen == [(3, 2140)]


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
    edit("src/tt_wheels/routes/compile.py", "the compile resumes.", "the compile of {space.tree} goes on.")
    edit("src/tt_wheels/routes/preflight.py", "is not installed", "is absent")
    edit("src/tt_wheels/wheel/sbom.py", '"1.6"', '"1.5"')
    edit("recipes/tt-metal.toml", "1.5 to 2.5 hours", "ages")
    edit("recipes/tt-metal.toml", "drop-duplicates = true", "drop-duplicates = false")
    build(box)
    assert compile_steps() == 1
    shipped = members(box.wheel("ttnn"))
    assert "ttnn/build/lib/libtt-umd.so" in shipped and any(
        b'"specVersion": "1.5"' in data for data in shipped.values()
    )

    edit("src/tt_wheels/routes/workspace.py", '"TZ": "UTC"', '"TZ": "GMT"')
    build(box)
    assert compile_steps() == 2
    works_without_its_tree(box)


def answer(box):
    """What the wheel's own binary says. It is 3, and what tracy_zones() returns."""
    shutil.rmtree(box.root / "venv", ignore_errors=True)
    python = venv_with(box.root / "venv", "--no-cache", box.wheel("ttnn"))
    return int(run_python(python, "import ttnn; print(ttnn.linked_libraries())"))


def test_what_ninja_cannot_see_reaches_the_binary_of_a_kept_tree(box, metal):
    tracy = "#ifndef ZONES\n#define ZONES 1\n#endif\nint tracy_zones() { return ZONES; }\n"
    compiler = write_files(box.root, {"c++": '#!/bin/sh\nexec g++ "$@"\n'}) / "c++"
    compiler.chmod(0o755)
    toolchain = "cmake/x86_64-linux-gcc-toolchain.cmake"
    box.commit(metal, {"tt_metal/tracy.cpp": tracy, toolchain: f"set(CMAKE_CXX_COMPILER {compiler})\n"})
    build(box, env={"CXXFLAGS": "-DZONES=10"})
    assert answer(box) == 13
    build(box)
    assert answer(box) == 4

    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && echo upgraded && exit\nexec g++ -DZONES=20 "$@"\n')
    build(box, env={"CCACHE_DISABLE": "1"})
    assert answer(box) == 23 and box.record("ttnn")["tools"][str(compiler)] == "upgraded"

    with (metal / toolchain).open("a") as file:
        file.write('set(CMAKE_CXX_FLAGS_INIT "-UZONES -DZONES=30")\n')  # CMake reads this only once
    build(box, env={"CCACHE_DISABLE": "1"})
    assert answer(box) == 33
    assert sorted(path.name for path in box.cache.glob("shelves/ttnn/work/*/")) == ["compile", "ledger"]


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


def test_cibuildwheels_variables_are_in_the_key_and_their_secrets_nowhere(box, monkeypatch):
    (planned,) = make_plan(load(), Choices(names=["ttnn"], route="container"), newest=None).wheels
    monkeypatch.setattr(containers, "image_id", lambda image: None)  # no container engine is asked
    space = planned.route.workspace(planned.job, box.cache, BuildOptions())
    seen = []
    for name, value in [
        ("CIBW_BUILD_FRONTEND", "pip"),
        ("CIBW_ENVIRONMENT", "HF_TOKEN=hunter2"),
        ("CIBW_ENVIRONMENT_PASS_LINUX", "MINE"),
        ("MINE", "hunter2"),
        ("MINE", "hunter2, changed"),
    ]:
        monkeypatch.setenv(name, value)
        keys = keys_for(planned.route, space, SourceRecord(kind="path", location="x"))
        assert keys.build not in seen and "hunter2" not in str(keys.tools)
        seen.append(keys.build)
    assert keys.tools["$CIBW_BUILD_FRONTEND"] == "pip" and "$CIBW_ENVIRONMENT" in keys.tools
