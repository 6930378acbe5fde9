"""What a project's backend gets from us: as under pip, but with the stated version and none of the cache's paths."""

import tarfile

import pytest

from support.own_project import OwnProject
from support.sandbox import need, write_files
from support.toys import toy_project
from support.wheels import LINUX, PURE, gcc, members, run_python, venv_with, write_wheel

SETUP_PY = """
import pathlib, setuptools
pathlib.Path("build/lib/demo").mkdir(parents=True, exist_ok=True)
pathlib.Path("build/lib/demo/table.py").write_text("")
setuptools.setup(name="demo", version="1.0", packages=["demo"], package_dir={"": "src"})
"""
FROM_GIT = {
    "hatchling.build": (["hatchling", "hatch-vcs"], '[tool.hatch.version]\nsource = "vcs"'),
    "pdm.backend": (["pdm-backend"], '[tool.pdm.version]\nsource = "scm"'),
}
CMAKE = """
import os, shlex, subprocess
subprocess.run(["cmake", "-B", "out", *shlex.split(os.environ.get("CMAKE_ARGS", ""))], check=True)
subprocess.run(["cmake", "--build", "out"], check=True)
open("src/demo/where.txt", "wb").write(subprocess.check_output(["out/where"]))
"""


@pytest.fixture
def project(box, monkeypatch):
    return OwnProject(box, monkeypatch)


def test_a_setup_py_may_name_its_build_folder_and_an_earlier_builds_files_stay_out(project):
    (project.folder / "pyproject.toml").unlink()
    write_files(project.folder, {"setup.py": SETUP_PY, "build/lib/demo/stale.py": ""})
    (project.folder / "build/bdist.linux-x86_64").mkdir()
    assert {name for name in project.shipped() if name.endswith(".py")} == {"demo/__init__.py", "demo/table.py"}


@pytest.mark.parametrize("backend", FROM_GIT)
def test_a_clone_without_tags_gets_the_stated_version(box, project, backend):
    requires, table = FROM_GIT[backend]
    text = f'[build-system]\nrequires = {requires}\nbuild-backend = "{backend}"\n'
    box.commit(project.folder, {"pyproject.toml": f'{text}[project]\nname = "demo"\ndynamic = ["version"]\n{table}'})
    project.write_recipe('path = "../demo"\nversion = "2.4.0"')
    assert project.build().record.version.startswith("2.4.0+g")


def test_cmake_writes_no_path_of_the_cache_into_a_file(project):
    need("cmake", "make", "gcc")
    lists = "cmake_minimum_required(VERSION 3.15)\nproject(demo C)\nadd_executable(where where.c)"
    code = "int puts(const char *); int main(void) { puts(__FILE__); }"
    write_files(project.folder, {"CMakeLists.txt": lists, "where.c": code, "before.py": CMAKE})
    assert project.shipped()["demo/where.txt"].startswith(b"./")


def test_rusts_homes_and_gits_settings_reach_the_build(project, monkeypatch):
    names = ("RUSTUP_HOME", "CARGO_HOME", "GIT_CONFIG_GLOBAL")
    for name in names:
        monkeypatch.setenv(name, f"/{name}")
    script = f"import os\nopen('src/demo/seen', 'w').write(' '.join(os.environ[name] for name in {names}))"
    write_files(project.folder, {"before.py": script})
    assert project.shipped()["demo/seen"] == b"/RUSTUP_HOME /CARGO_HOME /GIT_CONFIG_GLOBAL"


@pytest.mark.parametrize(("own", "kept"), [("cpu", "cpu"), ("g1234567.d20260101.cu12", "cu12")])
def test_a_projects_own_local_version_comes_before_ours(project, own, kept):
    toy_project(project.folder, "demo", {}, version=f"1.0+{own}")
    assert project.build().record.version.startswith(f"1.0+{kept}.h")


def release_sdist(toys, folder):
    with tarfile.open(sdist := folder.with_name(f"{folder.name}.tar.gz"), "w:gz") as archive:
        archive.add(folder, folder.name)
    toys.release(sdist)


def build_own(toys, source, *arguments, **options):
    write_files(toys.root, {"own/demo.toml": f"[source.demo]\n{source}\n[recipe.demo]"})
    toys.env["TT_WHEELS_RECIPES"] = str(toys.root / "own")
    toys.build("--no-shipped-recipes", *arguments, **options)


def test_a_dependency_that_is_compiled_from_its_sdist_is_repaired(toys):
    codec = gcc(toys.root / "host/libcodec.so.1", "int answer(void) { return 42; }")
    code = "int answer(void); int value(void) { return answer(); }"
    binding = gcc(toys.root / "binding.so", code, needs=[codec], rpath=codec.parent)
    folder = toy_project(toys.root / "binding-1.0", "binding", {"src/binding/binding.so": binding.read_bytes()})
    backend = folder / "toy_backend.py"
    backend.write_text(backend.read_text().replace("py3-none-any", LINUX))
    release_sdist(toys, folder)
    toy_project(toys.root / "demo", "demo", {"src/demo.py": ""}, requires=["binding"])
    build_own(toys, 'path = "../demo"', "--with-dependencies")
    codec.unlink()
    python = venv_with(toys.root / "venv", *toys.house.glob("dependencies/*.whl"))
    call = "import binding, ctypes; print(ctypes.CDLL(binding.__path__[0] + '/binding.so').value())"
    assert "42" in run_python(python, call)


def test_an_extra_indexs_wheel_hides_the_sdist_only_where_indexes_are_kept_apart(toys):
    info = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"
    release_sdist(toys, toy_project(toys.root / "demo-1.0", "demo", {"src/built.py": "", "PKG-INFO": info}))
    wheel = write_wheel(toys.root / "extra/demo", {"downloaded.py": ""}, tag=PURE)
    write_files(wheel.parent, {"index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    toys.env["UV_INDEX"] = f"{toys.server.url}/extra"
    build_own(toys, 'version = "1.0"', code=1)
    build_own(toys, 'version = "1.0"', env={"UV_INDEX_STRATEGY": "unsafe-best-match"})
    assert "built.py" in members(toys.wheel("demo"))


def test_a_wheel_may_require_the_very_patch_release_that_builds_it(toys):
    backend = toy_project(toys.root / "demo", "demo", {"src/demo.py": ""}) / "toy_backend.py"
    field = """"Requires-Python: >=" + __import__("platform").python_version()"""
    backend.write_text(backend.read_text().replace('"X-Unknown: kept"', field))
    build_own(toys, 'path = "../demo"')
    assert toys.manifest()["complete"]
