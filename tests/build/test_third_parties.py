"""A wheel is built against the release of a third party that the set installs, and shares its libraries."""

import json

import pytest

from support.projects import NOTES_ITS_NEEDS, Projects
from support.sandbox import need, write_files
from support.wheels import LINUX, gcc, members, run_python, venv_with, write_wheel

COMPILES = """
import store, subprocess
home = store.__path__[0]
link = [f"-L{home}", "-lstore"]
subprocess.run(["gcc", "-shared", "-fPIC", f"-I{home}", "ops.c", *link, "-o", "src/a/ops.so"], check=True)
"""
OPS = '#include "store.h"\nint add_42(void) { struct item item = {.size = 42}; return add(&item); }'
FIELDS = {"1.0": "int size;", "2.0": "int flags, size;"}


@pytest.fixture
def projects(toys):
    need("gcc")
    made = Projects(toys)
    made.store = {}
    for version, fields in FIELDS.items():
        header = f"struct item {{ {fields} }}; int add(struct item *);"
        code = header + "int total; int add(struct item *item) { return total += item->size; }"
        files = {
            "store/store.h": header,
            "store/libstore.so": gcc(toys.root / version / "libstore.so", code),
            "store/__init__.py": "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libstore.so')",
        }
        made.store[version] = toys.release(write_wheel(toys.root / "files", files, name="store", version=version))
    return made


def add(projects, name, build_requires=(), *, requires, is_stated, files=(), is_compiled=False):
    """Unless `is_stated`, only the built wheel shows its requirements, as with a setup.py."""
    projects.add(name, build_requires, sees="", requires=requires if is_stated else [], files=files)
    backend = projects.toys.root / name / "toy_backend.py"
    text = backend.read_text().replace('project["dependencies"]', json.dumps(requires))
    if is_compiled:
        text = text.replace("py3-none-any", LINUX).replace("Purelib: true", "Purelib: false")
    backend.write_text(text)


def add_extension(projects, build_requirement="store", *, requires=("store",), is_stated=True):
    files = {"ops.c": OPS, "before.py": COMPILES}
    add(projects, "a", [build_requirement], requires=requires, is_stated=is_stated, files=files, is_compiled=True)


def steps_of_another_build(projects):
    """Even copying the source is a step."""
    return [line for line in projects.build().splitlines() if line.startswith("a: ")]


def check_installed(projects, version):
    toys = projects.toys
    python = venv_with(toys.root / "venv", projects.store[version], toys.wheel("a"))
    code = "import a, ctypes; ctypes.CDLL(a.__path__[0] + '/ops.so').add_42(); import store"
    assert run_python(python, f"{code}; print(ctypes.c_int.in_dll(store.library, 'total').value)").strip() == "42"
    assert not [name for name in members(toys.wheel("a")) if "libstore" in name]
    assert f"Requires-Dist: store=={version}".encode() in b"".join(members(toys.wheel("a")).values())
    assert toys.record("a")["built_against"]["store"]["version"] == version


@pytest.mark.slow
@pytest.mark.parametrize("is_stated", [True, False])
def test_an_extension_follows_the_release_that_another_wheel_holds(projects, toys, is_stated):
    add_extension(projects, is_stated=is_stated)
    add(projects, "b", requires=["store==1.0"], is_stated=is_stated)
    assert projects.build().count("a: build the wheel\n") == (1 if is_stated else 2)
    check_installed(projects, "1.0")
    assert "store 1.0 sha256:" in (toys.house / "sbom.cdx.json").read_text()
    assert not steps_of_another_build(projects)

    add(projects, "b", requires=["store==2.0"], is_stated=is_stated)
    projects.build("b", code=1)  # the kept extension holds its release
    projects.build()
    check_installed(projects, "2.0")


def test_an_extension_follows_the_users_constraint(projects, toys):
    add_extension(projects, is_stated=False)
    projects.build(env={"UV_CONSTRAINT": str(write_files(toys.root, {"bounds.txt": "store<2"}) / "bounds.txt")})
    check_installed(projects, "1.0")


def test_a_library_that_is_linked_and_not_declared_is_shared_and_rebuilt(projects, toys):
    add_extension(projects, requires=[])
    add(projects, "b", requires=["store==1.0"], is_stated=True)
    projects.build()
    check_installed(projects, "1.0")
    assert toys.json("verify", "--rebuild")["problems"] == []


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_build_that_cannot_have_the_locked_release_fails(projects, toys, is_stated):
    add_extension(projects, "store>=2", is_stated=is_stated)
    add(projects, "b", requires=["store==1.0"], is_stated=True)
    projects.build(code=1)
    assert not list(toys.house.glob("*.whl"))


def test_pure_python_follows_the_lock_only_where_it_is_also_needed_to_run(projects):
    for version in ("1.0", "2.0"):
        projects.on_the_index("tool", version)
    projects.add("a", ["tool"], requires=["tool"])
    projects.add("b", ["tool"])
    projects.add("c", requires=["tool<2"])
    assert "build against the tool that the set locks" in projects.plan()[0]["steps"]
    projects.build()
    assert (projects.against("a"), projects.against("b")) == ({"tool": "index 1.0"}, {"tool": "index 2.0"})
    assert not steps_of_another_build(projects)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["to run", "to build", "behind another"])
def test_a_need_that_only_the_build_reveals_follows_the_lock_too(projects, hidden):
    for version in ("1.0", "2.0"):
        projects.on_the_index("tool", version)
    projects.on_the_index("helper", requires=["tool"])
    listed = {"to run": ["tool"], "to build": [], "behind another": ["helper"]}[hidden]
    shows = NOTES_ITS_NEEDS.format(name="a", needs=["tool"])
    add(projects, "a", listed, requires=["tool"], is_stated=hidden != "to run", files={"before.py": shows})
    if hidden == "to build":
        with (projects.toys.root / "a/toy_backend.py").open("a") as backend:
            backend.write("def get_requires_for_build_wheel(config_settings=None): return ['tool']\n")
    projects.add("b", requires=["tool<2"])
    projects.build()
    assert projects.against("a") == {"tool": "index 1.0"}
    assert not steps_of_another_build(projects)


def test_a_conflict_with_a_hold_names_its_recipe(toys):
    toys.add_recipes('[recipe.tt-serving-stack]\nconstraints = ["transformers>5.13"]')
    assert "transformers==5.12.1 comes from a `hold` of the recipe vllm" in toys.build("vllm", code=1)


def test_the_indexs_wheel_never_stands_in_for_a_wheel_of_the_set_that_is_needed_to_run(projects, toys):
    projects.on_the_index("a", "0.5")
    projects.add("a")
    projects.add("b", ["a<1"], sees="a", requires=["a"])
    projects.build(code=1)
    assert not list(toys.house.glob("*.whl"))


def test_a_wheel_that_joins_the_set_asks_for_those_that_were_built_without_it(projects):
    projects.on_the_index("a")
    projects.add("b", ["a"])
    projects.build()
    projects.add("a")
    projects.build("a", code=1)
    projects.build("a", "b")
    assert projects.against("b") == {"a": "set"}


def test_an_extension_that_needs_an_excluded_driver_is_delivered_and_another_fault_is_not(box):
    driver = gcc(box.root / "libdriver.so.1", "int open_it(void) { return 0; }")
    module = gcc(box.root / "gpu.so", "int open_it(void); int PyInit__gpu(void) { return open_it(); }", needs=[driver])
    write_wheel(box.house, {"demo/__init__.py": "", "demo/_gpu.abi3.so": module})
    for excluded, code in (("libdriver.so*", 0), ("libother.so*", 1)):
        recipe = f"[source.demo]\npath = '.'\n[recipe.demo]\nimports = ['demo']\nrepair.exclude = ['{excluded}']"
        write_files(box.root, {"own/demo.toml": recipe})
        box.run("smoke", "--recipes=own", "--up-to=import", code=code)
