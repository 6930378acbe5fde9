"""A library that a needed wheel ships is pointed to, and a process never holds it twice."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from support.wheels import gcc, members, write_wheel
from tt_wheels import api, repair
from tt_wheels.audit import audit
from tt_wheels.errors import Failed
from tt_wheels.recipe.model import Recipe
from tt_wheels.system.process import Runner
from tt_wheels.wheel.reader import open_wheel

COUNTS = "static int count; int {0}() {{ return ++count; }}"
CALLS = "int {0}(); int answer() {{ return {0}(); }}"
LOADS = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/a.so')\n"


def repaired(folder, files, name, needed=(), requires=(), **options):
    with open_wheel(write_wheel(folder / "raw", files, name=name, requires=requires)) as wheel:
        result = repair.repair(Runner(), wheel, repair.Options(needed_wheels=needed, **options))
        return wheel.save(folder / "out"), result


def install(site, *wheels):
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    return site


def answers(*libraries):
    """Each library counts its calls, so the answers go up only if all files share one copy."""
    code = "import ctypes, sys; print(*[ctypes.CDLL(path).answer() for path in sys.argv[1:]])"
    return subprocess.check_output([sys.executable, "-I", "-S", "-c", code, *libraries], text=True).split()


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """The project `acme`: engine/lib/libcore.so.1 is its own, and it vendored libdep and libodd from `host`.

    libcore finds libinner only through the RPATH of the file that loads it.
    """
    root = tmp_path_factory.mktemp("core")
    dep = gcc(root / "host/libdep.so.2.5", COUNTS.format("dep"), "-Wl,-soname,libdep.so.2")
    (root / "host/libdep.so.2").symlink_to(dep.name)
    odd = gcc(root / "host/libodd-r3.so", COUNTS.format("odd"), "-Wl,-soname,libodd.so.0")
    (root / "host/libodd.so.0").symlink_to(odd.name)
    inner = gcc(root / "libinner.so", COUNTS.format("inner"))
    library = gcc(root / "libcore.so.1", "int inner(); int core() { return inner(); }", needs=[inner])
    files = {
        "engine/__init__.py": LOADS,
        "engine/lib/libcore.so.1": library,
        "engine/inner/libinner.so": inner,
        "engine/a.so": gcc(root / "a.so", CALLS.format("core"), needs=[library], rpath="$ORIGIN/lib:$ORIGIN/inner"),
        "engine/dep.so": gcc(root / "dep.so", CALLS.format("dep"), needs=[dep], rpath=dep.parent),
        "engine/odd.so": gcc(root / "odd.so", CALLS.format("odd"), needs=[odd], rpath=odd.parent),
    }
    return repaired(root, files, "acme")[0]


@pytest.mark.parametrize("way", ["absolute", "absolute and gone", "$ORIGIN", "no path", "through a vendored library"])
@pytest.mark.parametrize("function", ["core", "dep"])
def test_the_file_points_to_the_needed_wheel_however_the_build_named_the_library(tmp_path, core, way, function):
    build = install(tmp_path / "venv/lib/python3.12/site-packages", core)
    (library,) = build.rglob(f"lib{function}*")
    runpath = library.parent
    if way == "$ORIGIN":
        runpath = f"$ORIGIN/../{library.parent.relative_to(build)}"
    elif way == "no path":
        runpath = None
    extension = gcc(tmp_path / "libuser.so", CALLS.format(function), needs=[library], runpath=runpath)
    if way == "through a vendored library":
        extension = gcc(tmp_path / "outer.so", "", needs=[extension], rpath=tmp_path)
    if way == "absolute and gone":
        shutil.rmtree(build)

    wheel, result = repaired(tmp_path, {"ext/a.so": extension}, "ext", [core], requires=["acme==1.0"])
    assert result.linked_wheels == ["acme"]
    assert not any(f"lib{function}" in name for name in members(wheel))
    shutil.rmtree(tmp_path / "venv")
    site = install(tmp_path / "site", core, wheel)
    theirs = site / {"core": "engine/a.so", "dep": "engine/dep.so"}[function]
    assert answers(site / "ext/a.so", theirs) == answers(theirs, site / "ext/a.so") == ["1", "2"]
    report = api.audit(wheel)
    assert {finding.code for finding in report.findings} <= {"licence"} and report.host_libraries == ["libc.so.6"]


@pytest.mark.parametrize(("function", "soname"), [("dep", "libdep.so.2"), ("odd", "libodd.so.0")])
def test_the_hosts_copy_gives_way_to_the_copy_that_the_needed_wheel_vendored(tmp_path, core, function, soname):
    library = core.parents[1] / "host" / soname
    extension = gcc(tmp_path / "a.so", CALLS.format(function), needs=[library], rpath=library.parent)
    wheel, result = repaired(tmp_path, {"ext/a.so": extension}, "ext", [core])
    site = install(tmp_path / "site", core, wheel)
    assert not result.vendored and answers(site / "ext/a.so", site / f"engine/{function}.so") == ["1", "2"]


def test_a_library_of_the_same_name_that_lacks_a_symbol_is_refused(tmp_path, core):
    newer = gcc(tmp_path / "libdep.so.2", COUNTS.format("newer"))
    extension = gcc(tmp_path / "a.so", CALLS.format("newer"), needs=[newer], rpath=tmp_path)
    with pytest.raises(Failed, match="uses newer"):
        repaired(tmp_path, {"ext/a.so": extension}, "ext", [core])


def test_another_major_version_is_vendored_as_if_no_wheel_were_needed(tmp_path, core):
    other = gcc(tmp_path / "libdep.so.25", COUNTS.format("dep"))
    files = {"ext/a.so": gcc(tmp_path / "a.so", CALLS.format("dep"), needs=[other], rpath=tmp_path)}
    wheel, result = repaired(tmp_path / "with", files, "ext", [core])
    assert not result.linked_wheels
    assert wheel.read_bytes() == repaired(tmp_path / "without", files, "ext")[0].read_bytes()


def test_the_audit_reads_the_needed_wheels_that_it_is_given(tmp_path, core):
    extension = gcc(tmp_path / "a.so", "", needs=[core.parents[1] / "libcore.so.1"])
    wheel, _ = repaired(tmp_path, {"ext/a.so": extension}, "ext", [core])
    emptied = write_wheel(tmp_path / "emptied", {}, name="acme")
    with open_wheel(wheel) as opened:
        assert not audit(wheel, opened, Recipe(), needed_wheels=[core]).findings
        assert audit(wheel, opened, Recipe(), needed_wheels=[emptied]).faults
    assert not api.audit(wheel).sound  # it does not require acme


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "requires", "fails"),
    [("its own", [], True), ("its vendored", [], True), ("the host's", ["acme"], True), ("the host's", [], False)],
)
def test_the_smoke_test_finds_a_second_copy_under_a_hashed_name(box, tmp_path, source, requires, fails):
    own = gcc(tmp_path / "libown.so", "")
    common = gcc(tmp_path / "host/libcommon.so.1", "")
    first = gcc(tmp_path / "a.so", "", needs=[own, common], rpath=f"$ORIGIN:{common.parent}")
    acme, _ = repaired(tmp_path, {"acme/__init__.py": LOADS, "acme/a.so": first, "acme/libown.so": own}, "acme")
    (library,) = install(tmp_path / "site", acme).rglob("libown*" if source == "its own" else "libcommon*")
    if source == "the host's":
        library = gcc(common, "int another_build;")
    second = gcc(tmp_path / "b.so", "", needs=[library], rpath=library.parent)
    repaired(tmp_path, {"ext/__init__.py": LOADS, "ext/a.so": second}, "ext", requires=requires)
    output = box.run("smoke", acme.parent, "--up-to=import", code=int(fails))
    assert ("is loaded from" in output) == fails
