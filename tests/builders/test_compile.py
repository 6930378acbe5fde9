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
    SMALL,
    TRACY_PATCH,
    answer,
    build,
    compiled,
    works_without_its_tree,
)
from support.sandbox import free_port, need, processes_in, snapshot, wait_for, write_files
from support.wheels import members
from tt_wheels.builders.cmake import ninja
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
    shipped = members(box.wheel("ttnn"))
    assert any(name.endswith("/libnuma1/copyright") for name in shipped)
    assert (metal / "tt_metal/third_party/tracy/LICENSE").read_bytes() in shipped.values()
    assert not any("libmpi" in name for name in shipped)
    works_without_its_tree(box)


@pytest.mark.slow
def test_one_changed_file_recompiles_one_object(box, metal):
    write_files(box.root, {"mine/patches/tt-metal/0002-zones.patch": TRACY_PATCH})
    box.commit(metal, tag="v0.79.0-dev20260101")
    (metal / "link").symlink_to("cmake/")
    commit = box.commit(metal)
    build(box)
    assert len(compiled(box)) == OBJECTS
    assert box.record("ttnn")["version"].startswith(f"0.79.0.dev20260101+g{commit[:7]}.h")
    assert box.git(box.cache / "shelves/ttnn/work/compile", "status", "--porcelain") == "M tt_metal/tracy.cpp"
    with (metal / "tt_metal/third_party/umd/umd.cpp").open("a") as file:
        file.write("int more;\n")
    before = snapshot(metal)
    build(box)
    assert compiled(box) == ["umd.cpp.o"] and ".dirty." in box.record("ttnn")["version"] and snapshot(metal) == before
    os.utime(metal / "tt_metal/metal.cpp")
    write_files(metal, {"build_Debug/CMakeCache.txt": "", "build_Debug/old.o": ""})
    output = build(box)
    assert "ttnn: compile" not in output and "left out of the source: build_Debug/" in output
    works_without_its_tree(box, expected=5)


@pytest.mark.slow
def test_a_second_empty_cache_gets_its_hits_from_redis(box, metal):
    need("ccache", "redis-server")
    port = free_port()
    with daemon(port, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""):
        assert "ccache hits: 0 of" in build(box, f"--ccache-remote=redis://127.0.0.1:{port}")
        elsewhere = {"TT_WHEELS_CACHE": str(box.root / "other/cache"), "CCACHE_DIR": str(box.root / "other/ccache")}
        build(box, env={**elsewhere, "TT_WHEELS_CCACHE_REMOTE": f"redis://127.0.0.1:{port}"})
    assert box.record("ttnn")["ccache"]["hits"] >= 3  # all that use no precompiled header, which holds its own path


@pytest.mark.slow
def test_distcc_compiles(box, metal):
    need("distccd")
    write_files(box.root, {"mine/small.toml": SMALL + 'command = ["build_metal.sh", "--disable-pch"]\n'})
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
    assert server.output.count("COMPILE_OK") >= OBJECTS - 1


@pytest.mark.slow
@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_compile_leaves_no_process_and_resumes(box, metal, signum):
    os.mkfifo(gate := box.root / "gate.h")  # the compiler waits at it for ever
    with (metal / "ttnn/cpp/module.cpp").open("a") as file:
        file.write(f'#include "{gate}"\n')
    process = box.start("build", "ttnn", "--no-smoke", "--source=tt-metal=tt-metal", "--jobs=2")
    wait_for(lambda: any(box.cache.glob("shelves/ttnn/work/compile/build/libtt_metal.so")))
    wait_for(lambda: any("module.cpp" in command for command in processes_in(box.cache)))
    process.send_signal(signum)
    process.communicate()
    wait_for(lambda: not processes_in(box.root), 30)
    gate.unlink()
    gate.touch()
    build(box)
    assert compiled(box) == ["module.cpp.o"]


def test_a_failed_compile_shows_its_first_error(box, metal):
    write_files(metal, {"tt_metal/tracy.cpp": "int first = the_first_mistake;\n" + "int later = noise;\n" * 100})
    output = build(box, code=1)
    assert re.search(r"\| \S*tracy.cpp:1:\d+: error: .the_first_mistake", output) and output.count("\n") < 30


@pytest.mark.slow
def test_growth_only_warns_and_the_page_names_the_forgotten_sources(box, metal):
    with (box.root / "mine/small.toml").open("a") as file:
        file.write("[recipe.ttnn.audit]\nwarn-mb = 0.001\n")
    output = build(box)
    assert "over the budget" in output and "left out, copied in: 3" in output
    box.run("index", "-o", "site")
    assert "ttnn/tt_metal/fabric/routes.hpp" in (box.root / "site/index.html").read_text()


@pytest.mark.slow
def test_a_distributions_mpi_is_never_vendored_and_starts_if_it_is_left_to_the_host(box, metal):
    need("mpicc")
    write_files(box.root, {"mine/small.toml": SMALL + "optional-flags = []\n"})
    assert "loads plugins from its own installation" in build(box, code=1)
    assert not list(box.house.glob("*.whl"))
    with (box.root / "mine/small.toml").open("a") as file:
        file.write('[recipe.ttnn.repair]\nexclude = ["libmpi.so*"]\n')
    assert "ttnn: compile" not in build(box)
    assert answer(box) == 5


@pytest.mark.parametrize("is_installed", [False, True])
def test_mpi_is_turned_off_unless_upstreams_own_build_is_installed(box, metal, is_installed):
    library = f"""
        [[recipe.ttnn.compile.libraries]]
        name = "MPI"
        apt = ""
        dnf = ""
        unless-flag = "--without-distributed"
        unless-file = "{box.root}/ulfm*/libmpi.so"
    """
    write_files(box.root, {"mine/small.toml": SMALL + library, "ulfm-5/libmpi.so" if is_installed else "other": ""})
    assert ("--without-distributed" in build(box, "--dry-run", "--from-source")) != is_installed


def progress_of(folder, lines):
    seen = []
    on_line = ninja.BuildProgress(
        Runner(progress=lambda done, total, is_even=True: seen.append((done, total, is_even))), folder
    )
    for line in lines:
        on_line(f"{line}\n")
    return seen


def test_progress_leaves_out_the_configuring_and_weighs_each_step_by_its_last_time(tmp_path):
    need("ninja")
    rules = "rule cxx\n command = touch $out\n description = Building CXX object $out\n"
    write_files(tmp_path, {"build/build.ninja": rules + "build slow.o: cxx\nbuild quick.o: cxx\nbuild done.o: cxx\n"})
    lines = [
        "[1/9] Creating directories for 'sfpi-populate'",
        f"-- Build files have been written to: {tmp_path}/build",
        "[1/2] Building CXX object quick.o",
        "[2/2] Building CXX object slow.o",
    ]
    assert progress_of(tmp_path, lines) == [(1, 2, False), (2, 2, False)]

    Runner().run(["ninja", "-C", tmp_path / "build"])
    log = tmp_path / "build/.ninja_log"
    times = {"slow.o": 990, "quick.o": 10, "done.o": 5000}
    log.write_text(re.sub(r"\d+\t\d+(\t\d+\t(\S+))", lambda row: f"0\t{times[row[2]]}{row[1]}", log.read_text()))
    for name in ("slow.o", "quick.o"):
        (tmp_path / "build" / name).unlink()
    assert progress_of(tmp_path, lines) == [(10, 1000, True), (1000, 1000, True)]
