"""The source route, on a miniature of tt-metal with real compilers and libraries."""

import contextlib
import os
import re
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from support.metal import (
    OBJECTS,
    ONE_OBJECT,
    SMALL,
    TRACY_PATCH,
    answer,
    build,
    compiles,
    hide_from_cmake,
    works_without_its_tree,
)
from support.sandbox import free_port, need, processes_in, snapshot, wait_for, write_files
from support.wheels import members
from tt_wheels.builders.cmake.compiling import ninja_progress
from tt_wheels.system.process import Runner


@contextlib.contextmanager
def daemon(port, *command, env=None):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Runner().start(command, env=env) as process:
        wait_for(is_listening, 20)
        yield process


def test_the_source_route_from_the_default_url(box, metal):
    write_files(box.root, {"mine/small.toml": SMALL})
    box.redirect("https://github.com/tenstorrent/tt-metal", metal.as_uri())
    assert "ttnn will be compiled" in box.run("build", "ttnn", "--no-smoke", "--from-source", "--set=tt-metal-0-78")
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
    os.utime(metal / "tt_metal/metal.cpp")
    write_files(metal, {"build_Debug/CMakeCache.txt": "", "build_Debug/old.o": ""})
    output = build(box)
    assert "ttnn: compile" not in output and "left out of the source: build_Debug/" in output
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


def test_ninjas_counts_drive_the_progress_bar():
    seen = []
    on_line = ninja_progress(Runner(progress=lambda *counts: seen.append(counts)))
    for line in ("-- Configuring\n", "[3/2140] Building CXX object a.o\n", "a[1/2] x\n"):
        on_line(line)
    assert seen == [(3, 2140)]
