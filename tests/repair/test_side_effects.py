"""A repaired wheel behaves as it did when it was built, also beside other wheels."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.sandbox import lack, need, write_files
from support.schemas import sbom_error
from support.wheels import gcc, members, run_python, venv_with, write_wheel
from tt_wheels import api

LOAD = "import ctypes, sys; print(*[ctypes.CDLL(path).answer() for path in sys.argv[1:]])"
STARTS_SIBLINGS = """#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <signal.h>
int dep();
int main(int count, char **words) {
    char path[4096] = {0};
    if (count == 3) return raise(atoi(words[2]));
    readlink("/proc/self/exe", path, 4000);
    strcpy(strrchr(path, '/') + 1, words[1]);
    return dep() + execl(path, path, NULL);
}"""


def calling(path, name, library, **options):
    """A library whose function `name` returns the result of the function in `library`."""
    inner = library.name.removeprefix("lib").removesuffix(".so")
    return gcc(path, f"int {inner}(); int {name}() {{ return {inner}(); }}", needs=[library], **options)


def test_two_wheels_keep_their_own_dependencies_below_a_library_that_both_vendor(tmp_path):
    for value, name in enumerate(["one", "two"]):
        back = gcc(tmp_path / name / "libback.so", f"int back() {{ return {value}; }}")
        if name == "one":
            middle = calling(tmp_path / "libmiddle.so", "middle", back)
            front = calling(tmp_path / "libfront.so", "front", middle)
            extension = calling(tmp_path / "a.so", "answer", front)
        raw = write_wheel(tmp_path, {f"{name}/a.so": extension}, name=name)
        with zipfile.ZipFile(api.repair(raw, tmp_path / "out", lib_dirs=[tmp_path, back.parent]).path) as archive:
            archive.extractall(tmp_path / "site")
    command = [sys.executable, "-c", LOAD, tmp_path / "site/one/a.so", tmp_path / "site/two/a.so"]
    assert subprocess.check_output(command).split() == [b"0", b"1"]


@pytest.mark.parametrize(
    ("opener", "kept"),
    [
        ({"demo/__init__.py": "CDLL(here / 'libx.so')"}, ["libx.so"]),
        ({"demo/plugins.json": '["libx.so.1.2"]'}, ["libx.so.1.2"]),
        ({"demo/__init__.py": "CDLL(f'lib{name}.so')"}, ["libx.so", "libx.so.1"]),
        ('char *path = "$ORIGIN/libx.so";', ["libx.so", "libx.so.1"]),
        ("", ["libx.so.1"]),
    ],
)
def test_slim_keeps_each_name_by_which_a_library_is_opened(tmp_path, opener, kept):
    library = gcc(tmp_path / "libx.so.1", "")
    if isinstance(opener, str):
        opener = {"demo/a.so": gcc(tmp_path / "a.so", opener, needs=[library], rpath="$ORIGIN")}
    files = {f"demo/libx.so{suffix}": library for suffix in ("", ".1", ".1.2")}
    wheel = api.repair(write_wheel(tmp_path, files | opener), tmp_path / "out", slim=True).path
    assert [Path(name).name for name in members(wheel) if "libx" in name] == kept


def test_a_program_behind_the_launcher_keeps_its_siblings_and_its_signals(tmp_path):
    tree = tmp_path / "tree"
    library = gcc(tree / "libdep.so", "int dep() { return 7; }")
    linked = {"needs": [library], "rpath": tree, "shared": False}
    scripts = {
        "tool": gcc(tree / "tool", STARTS_SIBLINGS, **linked),
        "linked": gcc(tree / "linked", "int dep(); int main() { return dep(); }", **linked),
        "plain": gcc(tree / "plain", "int main() { return 8; }", shared=False),
        "shell": "#!/bin/sh\nexit 9\n",
        "in-python": "#!python\n",
    }
    files = {f"demo-1.0.data/scripts/{name}": content for name, content in scripts.items()}
    result = api.repair(write_wheel(tmp_path, files), tmp_path / "out")
    assert any("scripts/tool" in warning and "cannot find in-python " in warning for warning in result.warnings)
    assert api.repair(result.path, tmp_path / "again").path.read_bytes() == result.path.read_bytes()

    shutil.rmtree(tree)
    tool = venv_with(tmp_path / "venv", "--no-cache", result.path).with_name("tool")
    assert [subprocess.run([tool, name]).returncode for name in ("linked", "plain", "shell")] == [7, 8, 9]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        assert subprocess.run([tool, "raise", str(int(number))], cwd=tmp_path).returncode == -number


def test_folders_that_the_user_cannot_read_are_passed_over(tmp_path):
    library = gcc(tmp_path / "prefix/lib/libdep.so", "int dep() { return 7; }")
    write_files(tmp_path, {"closed/libdep.so": "", "prefix/share/doc/dep/LICENSE": "", "prefix/LICENSE": ""})
    runpath = f"{tmp_path}/closed:{tmp_path}/closed/lib:{tmp_path}/{'x' * 300}:{library.parent}"
    raw = write_wheel(tmp_path, {"demo/a.so": calling(tmp_path / "a.so", "answer", library, runpath=runpath)})
    as_a_user = []
    if os.geteuid() == 0:
        need("setpriv")
        as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    closed = [tmp_path / name for name in ("closed", "prefix/share", "prefix/LICENSE")]
    for path in closed:
        path.chmod(0)
    done = subprocess.run([*as_a_user, sys.executable, "-m", "tt_wheels", "repair", raw, "-w", tmp_path / "out"])
    for path in closed:
        path.chmod(0o700)
    assert done.returncode == 0
    python = venv_with(tmp_path / "venv", "--no-cache", *tmp_path.glob("out/*.whl"))
    code = "import ctypes, site; print(ctypes.CDLL(site.getsitepackages()[0] + '/demo/a.so').answer())"
    assert run_python(python, code) == "7"


def test_a_library_of_the_system_gets_the_package_url_that_auditwheel_writes(tmp_path):
    from auditwheel._vendor.whichprovides import whichprovides

    library = next(Path("/usr/lib").glob("*/libyaml-0.so.2"), None)
    if not library:
        lack("libyaml is not installed")
    raw = write_wheel(tmp_path, {"demo/a.so": gcc(tmp_path / "a.so", "", needs=[library])})
    sbom = members(api.repair(raw, tmp_path / "out").path)["demo-1.0.dist-info/sboms/tt-wheels.cdx.json"].decode()
    (package,) = whichprovides(str(library.resolve())).values()
    assert [component["purl"] for component in json.loads(sbom)["components"]] == [package.purl]
    assert sbom_error(sbom) is None
