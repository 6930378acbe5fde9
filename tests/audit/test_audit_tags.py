"""A true tag is sound on any host, and a false one is a fault."""

import pytest

from support.wheels import ARCH, for_another_cpu, gcc, write_wheel
from tt_wheels.audit import audit
from tt_wheels.recipe.model import Recipe
from tt_wheels.wheel.reader import open_wheel

PLATFORM = f"manylinux_2_17_{ARCH}"
MUSL_LIBC = f"libc.musl-{ARCH}.so.1"
GETENTROPY = "#include <unistd.h>\nint f(char *b) { return getentropy(b, 1); }"  # since glibc 2.25


def report_on(folder, files, tag, requires_python=None):
    info = "demo-1.0.dist-info"
    metadata = "Name: demo\nVersion: 1.0\n"
    if requires_python:
        metadata += f"Requires-Python: {requires_python}\n"
    path = write_wheel(folder, {**files, f"{info}/METADATA": metadata}, tag=tag)
    with open_wheel(path) as wheel:
        return audit(path, wheel, Recipe())


def faults(report):
    return {(finding.code, finding.subject) for finding in report.faults}


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    return gcc(tmp_path_factory.mktemp("extension") / "m.so", "void PyInit_m() {}", "-nostdlib")


@pytest.fixture(scope="module")
def needs_glibc_2_25(tmp_path_factory):
    return gcc(tmp_path_factory.mktemp("glibc") / "a.so", GETENTROPY)


@pytest.mark.parametrize("minor", [5, 17, 18, 24, 25, 26, 29, 60])
def test_a_tag_may_name_any_glibc(tmp_path, needs_glibc_2_25, minor):
    platform = f"manylinux_2_{minor}_{ARCH}"
    report = report_on(tmp_path, {"a.so": needs_glibc_2_25}, f"py3-none-{platform}")
    if minor < 25:
        assert faults(report) == {("tag", platform)}
    else:
        assert not report.faults
    if minor == 25:
        assert report.platform == platform


def test_each_libc_is_held_to_its_own_policy(tmp_path, needs_glibc_2_25, extension):
    libc = gcc(tmp_path / MUSL_LIBC, "", "-nostdlib")
    for_musl = {"a.so": gcc(tmp_path / "a.so", "", "-nostdlib", needs=[libc])}
    musllinux = f"musllinux_1_1_{ARCH}"

    true = report_on(tmp_path, for_musl, f"py3-none-{musllinux}")
    assert not true.findings
    assert true.not_judged
    false = report_on(tmp_path, for_musl, f"py3-none-{PLATFORM}")
    assert faults(false) == {("tag", PLATFORM), ("missing-library", MUSL_LIBC)}
    false = report_on(tmp_path, {"a.so": needs_glibc_2_25}, f"py3-none-{musllinux}")
    assert faults(false) == {("tag", musllinux), ("missing-library", "libc.so.6")}
    assert not report_on(tmp_path, {"m.so": extension}, f"py3-none-{PLATFORM}.{musllinux}").findings


def test_a_wheel_for_another_cpu_is_judged_from_its_own_files(tmp_path, extension):
    tag = "cp312-cp312-manylinux_2_31_riscv64"
    library = gcc(tmp_path / "libx.so", "", "-nostdlib")
    module = gcc(tmp_path / "m.so", "void PyInit_m() {}", "-nostdlib", needs=[library], rpath="$ORIGIN")
    files = {"m.so": for_another_cpu(module), "libx.so": for_another_cpu(library)}

    whole = report_on(tmp_path, files, tag)
    assert not whole.findings
    assert whole.platform == "manylinux_2_31_riscv64"
    assert whole.not_judged
    assert ("missing-library", "libx.so") in faults(report_on(tmp_path, {**files, "libx.so": library}, tag))
    assert faults(report_on(tmp_path, {"m.so": extension}, tag)) == {("foreign-extension", "m.so")}


@pytest.mark.parametrize("platform", ["macosx_14_0_arm64", "linux_armv6l", "manylinux_2_17_mips"])
def test_a_platform_without_a_policy_is_said_to_be_unjudged(tmp_path, extension, platform):
    report = report_on(tmp_path, {"m.so": extension}, f"cp312-cp312-{platform}")
    assert not report.findings
    assert platform in report.not_judged[0]


def named(python, cpu=ARCH, libc="gnu"):
    return f"demo/m.cpython-{python}-{cpu}-linux-{libc}.so"


@pytest.mark.parametrize(
    ("tag", "members", "requires_python", "is_sound"),
    [
        ("cp39-abi3", [named(312)], None, False),
        ("cp312-abi3", [named(312)], None, False),
        ("cp312-abi3", [named(312)], "==3.12.*", True),
        ("cp39-abi3", ["demo/m.abi3.so"], None, True),
        ("cp39-abi3", ["demo/m.so"], None, True),
        ("cp39-abi3", [named(312), "demo/m.abi3.so"], None, True),
        ("cp39-abi3", [named(312), "demo/m.py"], None, True),
        ("py3-none", [named(312)], None, False),
        ("py3-none", [named(311), named(312)], ">=3.11,<3.13", True),
        ("py3-none", [named(311), named(312)], ">=3.10,<3.13", False),
        ("cp312-none", [named(312)], None, True),
        ("cp311-none", [named(312)], None, False),
        ("cp311.cp312-none", [named(312)], None, False),
        ("cp312-cp312", [named(310), named(312)], None, True),
        ("cp312-cp312", [named(310), "demo/m.py"], None, False),
        ("cp313-cp313t", [named(313)], None, False),
        ("cp313-cp313", [named("313t")], None, False),
        ("cp313-cp313t", [named("313t")], None, True),
        ("pp311-pypy311_pp73", [named(311)], None, False),
        ("pp311-pypy311_pp73", [f"demo/m.pypy311-pp73-{ARCH}-linux-gnu.so"], None, True),
        ("cp312-cp312", [named(312, cpu="s390x")], None, False),
        ("cp312-cp312", [named(312, libc="musl")], None, False),
    ],
)
def test_every_promised_python_can_import_the_extension(tmp_path, extension, tag, members, requires_python, is_sound):
    files = {}
    for member in members:
        files[member] = "" if member.endswith(".py") else extension
    report = report_on(tmp_path, files, f"{tag}-{PLATFORM}", requires_python)
    codes = {finding.code for finding in report.faults}
    assert codes == (set() if is_sound else {"python-version"})


@pytest.mark.parametrize(
    ("requirement", "is_sound"), [("vendor-blas-cu12>=1", True), ("numpy", False), ("demo[all]", False)]
)
def test_a_library_may_lie_in_a_required_wheel(tmp_path, requirement, is_sound):
    library = gcc(tmp_path / "libblas.so.1", "")
    module = gcc(tmp_path / "m.so", "", needs=[library], runpath="$ORIGIN:$ORIGIN/../vendor/blas/lib")
    path = write_wheel(tmp_path, {"demo/m.so": module}, tag=f"py3-none-{PLATFORM}", requires=[requirement])
    with open_wheel(path) as wheel:
        report = audit(path, wheel, Recipe())
    if is_sound:
        assert not report.findings
        assert "libblas.so.1" in report.not_judged[0]
    else:
        assert faults(report) == {("tag", PLATFORM), ("missing-library", "libblas.so.1")}


def test_only_musl_hands_a_runpath_on(tmp_path):
    inner = gcc(tmp_path / "libinner.so", "", "-nostdlib")
    outer = gcc(tmp_path / "libouter.so", "", "-nostdlib", needs=[inner])
    module = gcc(tmp_path / "m.so", "void PyInit_m() {}", "-nostdlib", needs=[outer], runpath="$ORIGIN/lib")
    files = {"m.so": module, "lib/libouter.so": outer, "lib/libinner.so": inner}
    assert not report_on(tmp_path, files, f"cp312-cp312-musllinux_1_2_{ARCH}").faults
    assert faults(report_on(tmp_path, files, f"cp312-cp312-{PLATFORM}")) == {("missing-library", "libinner.so")}


def test_a_bad_wheel_does_not_hide_the_others(box, extension):
    good = write_wheel(box.root, {"m.so": extension}, tag=f"cp312-cp312-{PLATFORM}")
    damaged = box.root / "other-1.0-py3-none-any.whl"
    damaged.write_text("<html>")
    result = box.json("audit", damaged, "absent-1.0-py3-none-any.whl", good, code=2)
    assert [(wheel["file"], wheel["sound"]) for wheel in result["wheels"]] == [(good.name, True)]
