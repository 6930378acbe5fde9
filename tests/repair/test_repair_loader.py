"""Repair binds each library as the real loader does, and changes no more than it must."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.library_graphs import REFUSALS, Graphs, repair_with_ours, works_the_same
from support.sandbox import PROJECT, write_files
from support.toys import toy_project
from support.wheels import ARCH, LINUX, gcc, members, write_wheel
from tt_wheels import repair
from tt_wheels.errors import Failed
from tt_wheels.repair import shrink
from tt_wheels.system.process import Runner
from tt_wheels.wheel.reader import open_wheel

CALLS_DEP = "int dep(); int answer() { return dep(); }"
OPENS_DEP = """#include <dlfcn.h>
int answer() { void *it = dlopen("libdep.so", RTLD_NOW); return it ? ((int (*)())dlsym(it, "dep"))() : -1; }"""
READS_ITS_END = """#include <stdio.h>
int main() { FILE *self = fopen("/proc/self/exe", "r"); fseek(self, -1, SEEK_END); return fgetc(self); }"""
on_x86 = pytest.mark.skipif(ARCH != "x86_64", reason="the marks and levels are those of x86-64")


@pytest.fixture
def tree(tmp_path):
    return tmp_path / "tree"


def dep(path, value=7, *flags, **options):
    return gcc(path, f"int dep() {{ return {value}; }}", *flags, **options)


def repaired(tree, files, *, tag=LINUX, slim=False, **options):
    """The wheel and the warnings."""
    with open_wheel(write_wheel(tree.parent / "raw", files, tag=tag)) as wheel:
        if slim:
            shrink.shrink(wheel, duplicates=True, slim=[])
        result = repair.repair(Runner(), wheel, repair.Options(**options))
        return wheel.save(tree.parent / "out"), result.warnings


def unpacked(tree, wheel):
    shutil.rmtree(tree)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tree.parent / "site")
    return tree.parent / "site"


def answer(library):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    command = [sys.executable, "-I", "-S", "-c", code, library]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def exit_code(program):
    program.chmod(0o755)
    return subprocess.run([program]).returncode


@pytest.mark.slow
def test_random_graphs_load_the_same_libraries_once_repaired(tmp_path):
    graphs = Graphs(tmp_path)
    refused = 0
    for seed in range(60):
        case = graphs.case(seed)
        result = repair_with_ours(case)
        if isinstance(result, str):
            refused += 1
        else:
            assert works_the_same(case, result), f"seed {seed}"
    assert refused <= 3
    manual = (PROJECT / "docs/reference/repair.md").read_text()
    assert all(words in manual for words in REFUSALS.values())


def test_the_judge_notices_a_wheel_that_was_not_repaired(tmp_path):
    graphs = Graphs(tmp_path)
    cases = (graphs.case(seed) for seed in range(10))
    assert not all(works_the_same(case, case.wheel) for case in cases)


def test_a_portable_wheel_keeps_its_bytes_and_its_true_tag(tree):
    library = dep(tree / "libdep.so")
    files = {
        "demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[library], runpath="$ORIGIN/../big/lib:$ORIGIN/lib"),
        "demo/lib/libdep.so": library,
        "demo-1.0.data/data/lib/libdep.so": library,
        "demo-1.0.data/scripts/tool": gcc(
            tree / "tool", "int main() {}", needs=[library], runpath="$ORIGIN/../lib", shared=False
        ),
        "demo/b.so": gcc(tree / "b.so", CALLS_DEP, needs=[library], runpath="$ORIGIN/../../.."),
    }
    tag = f"py3-none-manylinux_2_38_{ARCH}"
    wheel, _ = repaired(tree, files, tag=tag)
    assert wheel.name == f"demo-1.0-{tag}.whl"
    assert all(members(wheel)[name] == path.read_bytes() for name, path in files.items())
    assert "manylinux_2_5" not in repaired(tree, files, tag=f"py3-none-manylinux_2_5_{ARCH}")[0].name


@pytest.mark.parametrize("token", ["$LIB", "${PLATFORM}"])
def test_tokens_mean_what_they_do_to_the_loader(tree, token):
    extension = gcc(tree / "a.so", CALLS_DEP, needs=[dep(tree / "stub/libdep.so")], rpath=f"{tree}/{token}")
    code = f"import ctypes; ctypes.CDLL({str(extension)!r})"
    said = subprocess.run([sys.executable, "-c", code], env={"LD_DEBUG": "libs"}, capture_output=True, text=True)
    dep(tree / re.findall(rf"trying file={re.escape(str(tree))}/(.*)", said.stderr)[-1], 8)
    wheel, _ = repaired(tree, {"demo/a.so": extension})
    assert answer(unpacked(tree, wheel) / "demo/a.so") == 8


@pytest.mark.parametrize("kind", ["filter", "auxiliary"])
def test_a_filter_still_finds_the_real_code(tree, kind):
    dep(tree / "libreal.so", 8)
    front = dep(tree / "libfront.so", 0, f"-Wl,--{kind}=libreal.so", rpath="$ORIGIN")
    wheel, _ = repaired(tree, {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[front], rpath=tree)})
    assert answer(unpacked(tree, wheel) / "demo/a.so") == 8


def test_one_extension_may_count_on_another_to_load_a_library(tree):
    library = dep(tree / "libdep.so")
    code = CALLS_DEP + " void PyInit_x() {}"
    first = gcc(tree / "z.so", code, needs=[library], rpath=tree)
    wheel, _ = repaired(tree, {"demo/z.so": first, "demo/a.so": gcc(tree / "a.so", code, needs=[library])})
    assert answer(unpacked(tree, wheel) / "demo/a.so") == 7


def test_what_dlopen_finds_in_the_build_tree_is_named_or_shipped(tree):
    library = dep(tree / "libdep.so")
    _, warnings = repaired(tree, {"demo/a.so": gcc(tree / "a.so", OPENS_DEP, rpath=tree)}, exclude=["libnone*"])
    assert "--add-lib libdep.so" in warnings[0] and "--exclude libnone*" in warnings[1]
    wheel, _ = repaired(tree, {"demo/a.so": gcc(tree / "a.so", OPENS_DEP, needs=[library], rpath=tree)})
    assert answer(unpacked(tree, wheel) / "demo/a.so") == 7


@on_x86
def test_each_cpu_gets_its_copy_from_the_hwcaps_folders(tree):
    faster = dep(tree / "glibc-hwcaps/x86-64-v2/libdep.so", 2, "-Wl,-z,x86-64-v2")
    files = {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[faster], rpath=tree)}
    with pytest.raises(Failed, match="only a copy for newer CPUs"):
        repaired(tree, files)
    dep(tree / "libdep.so", 1)
    as_built = answer(tree / "a.so")
    wheel, _ = repaired(tree, files)
    site = unpacked(tree, wheel)
    assert "manylinux" in wheel.name and answer(site / "demo/a.so") == as_built
    shutil.rmtree(site / "demo.libs/glibc-hwcaps")
    assert answer(site / "demo/a.so") == 1


@on_x86
def test_a_mark_for_a_newer_cpu_counts_only_if_it_binds_every_user(tree):
    marked = dep(tree / "libdep.so", 7, "-Wl,-z,x86-64-v2")
    files = {"demo/libdep.so": marked, "demo/a.so": gcc(tree / "a.so", "void PyInit_a() {}")}
    assert "manylinux" in repaired(tree, files)[0].name
    gcc(tree / "a.so", "void PyInit_a() {}", needs=[marked], rpath="$ORIGIN")
    with pytest.raises(Failed, match="baseline CPU"):
        repaired(tree, files)
    assert "manylinux" in repaired(tree, files, disable_isa_ext_check=True)[0].name


@on_x86
def test_a_recipe_can_accept_a_mark_for_a_newer_cpu(toys, tree):
    marked = dep(tree / "libdep.so", 7, "-Wl,-z,x86-64-v2")
    toy_project(toys.root / "app", "app", {"src/app/libdep.so": marked.read_bytes()})
    recipe = 'format = 1\n[source.app]\npath = "../app"\n[recipe.app]\nrepair.disable-isa-ext-check = true\n'
    own = write_files(toys.root / "own", {"app.toml": recipe})
    toys.run("build", "app", "--recipes", own, "--no-shipped-recipes", "--no-smoke")
    assert "manylinux" in toys.wheel("app").name


def test_a_loader_in_the_build_tree_is_reset_or_named(tree):
    plain = gcc(tree / "plain", "int main() {}", shared=False)
    name = re.search(rb"/(ld[-\w]+\.so\.\d)\0", plain.read_bytes())[1].decode()
    odd = gcc(tree / "odd", "int main() {}", f"-Wl,--dynamic-linker={tree}/ld.so", shared=False)
    with pytest.raises(Failed, match=re.escape(f"{tree}/ld.so")):
        repaired(tree, {"demo/tool": odd})
    tool = gcc(tree / "tool", "int main() { return 7; }", f"-Wl,--dynamic-linker={tree}/{name}", shared=False)
    wheel, _ = repaired(tree, {"demo/tool": tool})
    assert exit_code(unpacked(tree, wheel) / "demo/tool") == 7


@pytest.mark.parametrize("slim", [False, True])
def test_data_that_is_appended_to_a_program_stays_at_its_end(tree, slim):
    tool = gcc(tree / "tool", READS_ITS_END, needs=[dep(tree / "libdep.so")], rpath=tree, shared=False)
    wheel, _ = repaired(tree, {"demo/tool": tool.read_bytes() + b"payload\x2a"}, slim=slim)
    assert exit_code(unpacked(tree, wheel) / "demo/tool") == 42


def test_a_chain_deeper_than_pythons_stack_is_followed(tree):
    template = gcc(tree / "libn0000.so", "", "-s", "-nostdlib", needs=[dep(tree / "libnnext.so")], rpath="$ORIGIN")
    files = {"demo/libn1100.so": tree / "libnnext.so"}
    for number in range(1100):
        data = template.read_bytes().replace(b"libn0000", b"libn%04d" % number)
        files[f"demo/libn{number:04}.so"] = data.replace(b"libnnext", b"libn%04d" % (number + 1))
    wheel, _ = repaired(tree, files)
    assert "manylinux" in wheel.name and members(wheel)["demo/libn0500.so"] == files["demo/libn0500.so"]


def test_explain_shows_the_plan_and_writes_nothing(box, tree):
    library = dep(tree / "libdep.so")
    raw = write_wheel(box.root, {"demo/a.so": gcc(tree / "a.so", CALLS_DEP, needs=[library], runpath=tree)})
    planned = box.json("repair", raw, "--explain")["wheels"][0]["plan"][0]
    found = {"name": "libdep.so", "asked_by": "DT_NEEDED", "rule": "DT_RUNPATH", "found": [str(library)]}
    assert found in planned["libraries"] and planned["search_path_after"] == "DT_RPATH $ORIGIN/../demo.libs"
    library.unlink()
    assert "libdep.so: not found" in box.run("repair", raw, "--explain", code=1)
    assert not box.house.exists()


def test_every_wheel_is_tried_and_none_is_overwritten(box, tree):
    bad = write_wheel(box.root, {"bad/a.so": gcc(tree / "a.so", "", needs=[dep(tree / "libdep.so")])}, name="bad")
    first = write_wheel(box.root / "1", {"demo/a.so": tree / "libdep.so", "demo/which": "first"})
    second = write_wheel(box.root / "2", {"demo/a.so": tree / "libdep.so", "demo/which": "second"})
    assert "would both be" in box.run("repair", bad, first, second, code=1)
    (wheel,) = box.house.iterdir()
    assert members(wheel)["demo/which"] == b"first"

    shutil.copy(PROJECT / "tests/formats/1/manifest.json", box.house)
    box.run("repair", second, code=2)
    assert members(wheel)["demo/which"] == b"first"
