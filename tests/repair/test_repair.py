"""Repair, on wheels made with gcc. What works is shown by installing and loading it with the build tree gone."""

import json
import os
import shutil
import struct
import subprocess
import zipfile

import pytest

from support.sandbox import write_files
from support.schemas import sbom_error
from support.wheels import ARCH, PURE, SCRIPTS, for_another_cpu, gcc, members, run_python, venv_with, write_wheel
from tt_wheels import repair as stage
from tt_wheels.elf.reader import read_elf
from tt_wheels.elf.strip import loaded_bytes
from tt_wheels.errors import Failed
from tt_wheels.repair import patchelf
from tt_wheels.system.process import Runner
from tt_wheels.wheel.reader import open_wheel

CALLS_DEP = "int dep(); int answer() { return dep(); }"
NEEDS_NEW_GLIBC = "#define _GNU_SOURCE\n#include <unistd.h>\nint answer() { return gettid(); }"


@pytest.fixture
def tree(tmp_path):
    return tmp_path / "tree"


def dep(path, value=7, *flags, **options):
    return gcc(path, f"int dep() {{ return {value}; }}", *flags, **options)


def repaired(box, files, *arguments, modes=(), **options):
    shutil.rmtree(box.house, ignore_errors=True)
    box.output = box.run("repair", write_wheel(box.root / "raw", files, modes=modes), *arguments, **options)
    return next(box.house.glob("*.whl"), None)


def installed(box, wheel):
    shutil.rmtree(box.root / "tree", ignore_errors=True)
    return venv_with(box.root / "venv", "--no-cache", wheel)


def answer(python, *libraries, function="answer"):
    code = "import ctypes, site; root = site.getsitepackages()[0]\n"
    return run_python(
        python, code + f"print(*(ctypes.CDLL(f'{{root}}/{{name}}').{function}() for name in {libraries}))"
    )


def elf_of(box, wheel, member):
    return read_elf(write_files(box.root / "read", {"elf": members(wheel)[member]}) / "elf", member)


def vendored(wheel):
    return sorted(name.partition("/")[2] for name in members(wheel) if name.startswith("demo.libs/"))


@pytest.mark.parametrize("linker", [[], ["-fuse-ld=gold"], ["-Wl,--hash-style=sysv"], ["-s", "-Wl,-z,noseparate-code"]])
@pytest.mark.parametrize("kind", ["rpath", "runpath"])
def test_a_chain_is_vendored_and_each_library_loads_on_its_own(box, tree, kind, linker):
    script = write_files(tree, {"map": "V_1 { global: *; };"}) / "map"
    inner = gcc(tree / "inner/libinner.so.2", "int inner() { return 7; }", f"-Wl,--version-script={script}", *linker)
    outer = gcc(
        tree / "lib/libdep.so.1",
        "int inner(); int dep() { return inner(); }",
        *linker,
        needs=[inner],
        **{kind: "$ORIGIN/../inner"},
    )
    wheel = repaired(box, {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, *linker, needs=[outer], **{kind: outer.parent})})
    python = installed(box, wheel)
    assert answer(python, "demo/a.so") == "7"
    assert answer(python, f"demo.libs/{vendored(wheel)[0]}", function="dep") == "7"
    assert elf_of(box, wheel, "demo/a.so").rpath == ("$ORIGIN/../demo.libs",)
    assert "sound" in box.run("audit", wheel)


def test_a_missing_library_is_named_with_who_needs_it_and_where_was_searched(box, tree):
    extension = gcc(tree / "a.so", CALLS_DEP, needs=[dep(tree / "lib/libdep.so")], rpath=tree / "elsewhere")
    assert repaired(box, {"demo/a.so": extension}, code=1) is None
    assert "demo/a.so needs libdep.so" in box.output and str(tree / "elsewhere") in box.output


def test_the_wheels_own_copy_wins_over_the_build_tree(box, tree):
    own = dep(tree / "lib/libdep.so")
    outside = gcc(tree / "lib/libmid.so", "int dep(); int mid() { return dep(); }", needs=[own], rpath=own.parent)
    extension = gcc(tree / "a.so", "int mid(); int answer() { return mid(); }", needs=[outside, own], rpath=own.parent)
    wheel = repaired(box, {"demo/a.so": extension, "demo/lib/libdep.so": dep(box.root / "libdep.so", 8)})
    assert [name[:6] for name in vendored(wheel)] == ["libmid"]
    assert answer(installed(box, wheel), "demo/a.so") == "8"


def test_only_origin_entries_stay(box, tree):
    extension = gcc(tree / "a.so", "", runpath="/absolute:$ORIGIN/../other:${ORIGIN}/lib:relative")
    wheel = repaired(box, {"demo/a.so": extension, "demo/lib/libdep.so": dep(tree / "libdep.so", rpath="/absolute")})
    assert elf_of(box, wheel, "demo/a.so").runpath == ("$ORIGIN/../other", "${ORIGIN}/lib")
    assert elf_of(box, wheel, "demo/lib/libdep.so").search_path == ()


def test_two_libraries_with_one_soname_are_each_bound(box, tree):
    files = {}
    for value, side in enumerate("ab"):
        same = gcc(tree / side / "libsame.so", f"int {side}() {{ return {value}; }}")
        middle = gcc(
            tree / f"lib{side}.so",
            f"int {side}(); int via_{side}() {{ return {side}(); }}",
            needs=[same],
            runpath=same.parent,
        )
        files[f"demo/{side}.so"] = gcc(
            tree / f"{side}.so",
            f"int via_{side}(); int answer() {{ return via_{side}(); }}",
            needs=[middle],
            runpath=tree,
        )
    assert answer(installed(box, repaired(box, files)), "demo/a.so", "demo/b.so") == "0 1"


def test_different_copies_inside_the_wheel_are_refused(box, tree):
    one, two = dep(tree / "1/libdep.so", 1), dep(tree / "2/libdep.so", 2)
    files = {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[one]), "demo/1/libdep.so": one, "demo/2/libdep.so": two}
    repaired(box, files, code=1)
    assert "demo/1/libdep.so, demo/2/libdep.so" in box.output


@pytest.mark.parametrize(
    ("kind", "lib_dir", "winner"),
    [
        ("rpath", False, "linked"),
        ("runpath", False, "environment"),
        ("rpath", True, "given"),
        ("runpath", True, "given"),
    ],
)
def test_libraries_are_found_in_the_loaders_order_after_lib_dir(box, tree, kind, lib_dir, winner):
    copies = {
        name: dep(tree / name / "libdep.so", value) for value, name in enumerate(["linked", "environment", "given"])
    }
    write_files(tree, {"foreign/libdep.so": for_another_cpu(copies["linked"])})
    extension = gcc(tree / "a.so", CALLS_DEP, needs=[copies["linked"]], **{kind: f"{tree}/foreign:{tree}/linked"})
    wheel = repaired(
        box,
        {"demo/a.so": extension},
        *["--lib-dir", tree / "given"] * lib_dir,
        env={"LD_LIBRARY_PATH": str(tree / "environment")},
    )
    assert f"vendored {copies[winner]}" in box.output
    assert answer(installed(box, wheel), "demo/a.so") == str(list(copies).index(winner))


def test_rpath_is_inherited_and_runpath_is_not(box, tree):
    inner = gcc(tree / "lib/libinner.so", "int inner() { return 7; }")
    outer = gcc(tree / "lib/libdep.so", "int inner(); int dep() { return inner(); }", needs=[inner])
    assert repaired(box, {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[outer], rpath=outer.parent)})
    assert not repaired(box, {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[outer], runpath=outer.parent)}, code=1)


def test_add_lib_ships_a_library_under_the_name_that_dlopen_uses(box, tree):
    dep(tree / "lib/libplugin.so.1.2")
    (tree / "lib/libplugin.so").symlink_to("libplugin.so.1.2")
    code = '#include <dlfcn.h>\nint answer() { return ((int (*)())dlsym(dlopen("libplugin.so", RTLD_NOW), "dep"))(); }'
    wheel = repaired(box, {"demo/a.so": gcc(tree / "a.so", code)}, "--add-lib=libplugin.so", f"--lib-dir={tree}/lib")
    box.run("repair", wheel, "-w", "again")
    assert (box.root / "again" / wheel.name).read_bytes() == wheel.read_bytes()
    assert answer(installed(box, wheel), "demo/a.so") == "7"


def test_an_excluded_library_keeps_the_way_to_another_wheel(box, tree):
    extension = gcc(tree / "a.so", CALLS_DEP, needs=[dep(tree / "libdep.so.1")], rpath=f"{tree}:$ORIGIN/../other/lib")
    wheel = repaired(box, {"demo/a.so": extension}, "--exclude", "libdep.so.*")
    assert not vendored(wheel) and elf_of(box, wheel, "demo/a.so").search_path == ("$ORIGIN/../other/lib",)
    assert "missing-library" in box.run("audit", wheel, code=1)
    assert "stray" not in box.run("audit", wheel, "--exclude", "libdep*")


def test_data_folders_are_bound_from_where_they_are_installed(box, tree):
    library = dep(tree / "libdep.so")
    extension = gcc(tree / "a.so", CALLS_DEP, needs=[library], rpath=tree)
    program = gcc(
        tree / "tool", "int dep(); int main(int n) { return dep() + n; }", needs=[library], rpath=tree, shared=False
    )
    files = {
        "demo-1.0.data/platlib/demo/deep/a.so": extension,
        "demo-1.0.data/scripts/tool": program,
        "demo/tool": program,
    }
    repaired(box, {"demo-1.0.data/data/lib/a.so": extension}, code=1)
    assert "demo-1.0.data/data/lib/a.so" in box.output
    python = installed(box, repaired(box, files, modes={"demo/tool": 0o100755, "demo-1.0.data/scripts/tool": 0o100755}))
    assert answer(python, "demo/deep/a.so") == "7"
    for path in (python.parent / "tool", *python.parents[1].glob("lib/*/site-packages/demo/tool")):
        assert subprocess.run([path, "argument"]).returncode == 9


def test_another_cpus_extension_is_refused_and_its_firmware_ignored(box, tree):
    foreign = for_another_cpu(gcc(tree / "x.so", "int PyInit_x() { return 0; }", rpath="/absolute"))
    for name in ("demo/x.so", "demo/y.cpython-312-riscv64-linux-gnu.so"):
        repaired(box, {name: foreign}, code=1)
        assert f"{name} is an extension for another CPU" in box.output
    plain = repaired(box, {"demo/a.so": dep(tree / "a.so")}).name
    wheel = repaired(box, {"demo/a.so": tree / "a.so", "demo/core.elf": foreign, "demo/libdsp.so": foreign})
    assert wheel.name == plain and members(wheel)["demo/core.elf"] == foreign
    assert "core.elf" not in box.output + box.run("audit", wheel)


def test_a_wheel_for_another_platform_is_refused(box):
    for platform in ("linux_riscv64", f"musllinux_1_2_{ARCH}", f"macosx_11_0_{ARCH}"):
        assert f"is for {platform}" in box.run("repair", write_wheel(box.root, {}, tag=f"py3-none-{platform}"), code=1)


def test_a_wheel_with_no_elf_keeps_its_name(box):
    box.run("repair", write_wheel(box.root, {"demo.py": ""}, tag=PURE))
    assert [path.name for path in box.house.iterdir()] == ["demo-1.0-py3-none-any.whl"]


def test_a_symbol_that_is_too_new_is_named_with_its_file(box, tree):
    repaired(
        box,
        {"demo/a.so": gcc(tree / "a.so", NEEDS_NEW_GLIBC)},
        env={"AUDITWHEEL_PLAT": f"manylinux2014_{ARCH}"},
        code=1,
    )
    assert "demo/a.so needs gettid@GLIBC_2.30" in box.output


def test_plat_adds_the_better_tag_unless_only_plat(box, tree):
    files, plat = {"demo/a.so": gcc(tree / "a.so", NEEDS_NEW_GLIBC)}, f"manylinux_2_34_{ARCH}"
    assert repaired(box, files, "--plat", plat).name == f"demo-1.0-py3-none-manylinux_2_31_{ARCH}.{plat}.whl"
    assert repaired(box, files, "--plat", plat, "--only-plat").name == f"demo-1.0-py3-none-{plat}.whl"
    repaired(box, files, "--plat", "manylinux_9", code=2)


@pytest.mark.parametrize(
    "code",
    [
        "int answer() { return 1; }",
        NEEDS_NEW_GLIBC,
        "#include <string.h>\nvoid f(char *a, int n) { memcpy(a, a + n, n); }",
        "#include <dlfcn.h>\nvoid *f() { return dlopen(0, 1); }",
    ],
)
def test_auditwheel_agrees_with_our_tag(box, tree, code):
    outside = gcc(tree / "libdep.so", code)
    wheel = repaired(box, {"demo/a.so": gcc(tree / "a.so", "", needs=[outside], rpath=tree)})
    shown = subprocess.run(
        [SCRIPTS / "auditwheel", "show", "--json", wheel], text=True, capture_output=True, check=True
    )
    ours = box.json("audit", wheel)["wheels"][0]["platform"]
    assert json.loads(shown.stdout)["overall_tag"] == ours and ours in wheel.name


def test_libpython_is_never_vendored(box, tree):
    extension = gcc(tree / "a.so", "int answer() { return 7; }", needs=[dep(tree / "libpython3.12.so.1.0")], rpath=tree)
    wheel = repaired(box, {"demo/a.so": extension})
    assert "links libpython3.12.so.1.0" in box.output and not vendored(wheel)
    assert answer(installed(box, wheel), "demo/a.so") == "7"


def test_the_same_input_gives_the_same_bytes_and_our_output_is_left_alone(box, tree):
    files = {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[dep(tree / "libdep.so")], rpath=tree)}
    first = repaired(box, files).read_bytes()
    wheel = repaired(box, files, env={"TZ": "Asia/Tokyo"}, umask=0o077)
    box.run("repair", wheel, "-w", "again")
    assert first == wheel.read_bytes() == (box.root / "again" / wheel.name).read_bytes()
    with zipfile.ZipFile(repaired(box, files, env={"SOURCE_DATE_EPOCH": "1700000000"})) as archive:
        assert {info.date_time for info in archive.infolist()} == {(2023, 11, 14, 22, 13, 20)}


def test_slim_keeps_one_copy_and_every_loaded_byte(box, tree):
    library = dep(tree / "libdep.so.0", 7, "-g")
    firmware = for_another_cpu(gcc(tree / "fw", "static int hidden_name() { return 1; }", "-g"))
    files = {f"demo/libdep.so{suffix}": library for suffix in ("", ".0", ".0.1")}
    files |= {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, "-g", needs=[library], rpath=tree), "demo/fw.elf": firmware}
    assert "3 identical copies" in box.run("audit", repaired(box, files))
    wheel = repaired(box, files, "--slim")
    slim = members(wheel)
    assert [name for name in slim if "libdep" in name] == ["demo/libdep.so.0"]
    assert "debug sections of 1 firmware" in box.output and "symbols of 2 host" in box.output
    assert loaded_bytes(slim["demo/fw.elf"]) == loaded_bytes(firmware) and len(slim["demo/fw.elf"]) < len(firmware)
    assert b"hidden_name" in slim["demo/fw.elf"] and b"GNU C1" in firmware and b"GNU C1" not in slim["demo/fw.elf"]
    read = subprocess.run(
        ["readelf", "--all", write_files(box.root, {"a.so": slim["demo/a.so"]}) / "a.so"], capture_output=True
    )
    assert (read.returncode, read.stderr) == (0, b"")
    assert answer(installed(box, wheel), "demo/a.so") == "7"


def test_loaded_bytes_notices_a_change(tree):
    assert loaded_bytes(dep(tree / "a.so", 1).read_bytes()) != loaded_bytes(dep(tree / "a.so", 2).read_bytes())


def test_what_patchelf_wrote_is_read_back(tmp_path, tree, monkeypatch):
    liar = write_files(tmp_path, {"liar": '#!/bin/sh\nshift $(($# - 2))\ncp "$2" "$1"\n'}) / "liar"
    liar.chmod(0o755)
    monkeypatch.setattr(patchelf, "_program", lambda: str(liar))
    raw = write_wheel(tmp_path, {"demo/a.so": dep(tree / "a.so", rpath="/absolute")})
    with open_wheel(raw) as wheel, pytest.raises(Failed, match=r"patchelf left demo/a\.so with the RPATH"):
        stage.repair(Runner(), wheel, stage.Options())


def test_a_damaged_elf_is_named(box, tree):
    data = dep(tree / "a.so").read_bytes()
    for damaged in (data[:200], data[:32] + struct.pack("<Q", 1 << 40) + data[40:]):
        repaired(box, {"demo/a.so": damaged}, code=2)
        assert "demo/a.so is a damaged ELF file" in box.output


def test_origin_hash_and_licence_go_into_the_wheel(box, tree):
    write_files(tree, {"known/LICENSE": "The licence of libdep", "LICENSE": "Another project's"})
    libraries = [dep(tree / "known/lib/libdep.so"), dep(tree / "unknown/lib/libother.so", 8)]
    wheel = repaired(
        box, {"demo/a.so": gcc(tree / "a.so", "", needs=libraries, rpath=":".join(str(p.parent) for p in libraries))}
    )
    files = members(wheel)
    assert [data for name, data in files.items() if "/licenses/" in name] == [b"The licence of libdep"]
    assert f"no licence text was found for {libraries[1]}" in box.output
    sbom = files["demo-1.0.dist-info/sboms/tt-wheels.cdx.json"].decode()
    assert sbom_error(sbom) is None
    sha256 = subprocess.run(["sha256sum", libraries[0]], text=True, capture_output=True).stdout[:64]
    assert sha256 in sbom and os.fspath(libraries[0]) in sbom
