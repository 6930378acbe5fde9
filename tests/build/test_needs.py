"""Wheels whose builds need other wheels of the set."""

import pytest

from support.projects import Projects
from support.sandbox import need, write_files
from support.wheels import run_python, venv_with


@pytest.fixture
def projects(toys):
    return Projects(toys)


def built(output):
    return sorted(name for name in "abcd" if f"{name}: build the wheel" in output)


@pytest.mark.slow
def test_a_chain_is_built_in_order_and_again_as_far_as_a_change_reaches(projects, toys):
    projects.add("c", ["b"])
    projects.add("b", ["a"])
    projects.add("a")
    for name in "ab":
        projects.on_the_index(name, "9.0")
    assert [(wheel["name"], wheel["needs"]) for wheel in projects.plan()] == [("a", []), ("b", ["a"]), ("c", ["b"])]

    projects.build()
    assert (projects.against("b"), projects.against("c")) == ({"a": "set"}, {"b": "set"})
    a = toys.record("a")
    assert toys.record("b")["built_against"] == {"a": {"version": a["version"], "sha256": a["sha256"]}}
    assert toys.record("b")["build_requirements"] == [f"a=={a['version']}"]
    assert built(projects.build()) == []

    projects.edit("a", "changed")
    assert built(projects.build()) == ["a", "b", "c"]
    assert projects.against("b") == {"a": "changed"}
    projects.edit("c", "changed")
    assert built(projects.build()) == ["c"]
    assert toys.json("verify", "--rebuild")["problems"] == []


WAITS_FOR_THE_OTHER = """
import pathlib, time
marks = pathlib.Path({marks!r})
(marks / {name!r}).mkdir(parents=True)
deadline = time.monotonic() + 100
while len(list(marks.iterdir())) < 2:
    assert time.monotonic() < deadline
    time.sleep(0.02)
"""


def test_the_sides_of_a_diamond_are_built_at_once_and_bring_their_requirements(projects, toys):
    projects.on_the_index("a", "9.0")
    projects.add("a")
    for name in "bc":
        script = WAITS_FOR_THE_OTHER.format(marks=str(toys.root / "started"), name=name)
        projects.add(name, ["a"], requires=["a"], files={"before.py": script})
    projects.add("d", ["b", "c"], sees="abc")
    projects.build()
    assert projects.against("d") == {"a": "set", "b": "set", "c": "set"}
    assert sorted(projects.toys.record("d")["built_against"]) == ["a", "b", "c"]


def test_a_cycle_takes_the_indexs_wheels_and_says_so(projects):
    for name, other in ("ab", "ba", "cc"):
        projects.on_the_index(name)
        projects.add(name, [other])
    projects.add("d", ["a"])
    closing = projects.build().partition("Please note:")[2]
    for name, other in ("ab", "ba", "cc"):
        assert projects.against(name) == {other: "index 1.0"}
        assert f"{name} is built against the index's {other}" in closing
        assert projects.toys.record(name)["built_against"] == {}
    assert projects.against("d") == {"a": "set"}


def test_a_need_that_cannot_be_used_comes_from_the_index_with_a_warning(projects):
    projects.on_the_index("a", "0.5")
    projects.on_the_index("helper", requires=["a"])
    projects.add("a")
    projects.add("b", ["A<1"], sees="a")
    projects.add("c", ["helper"], sees="a")
    projects.add("d", ["a; python_version < '3'"], sees="")
    closing = projects.build().partition("Please note:")[2]
    assert projects.against("b") == projects.against("c") == {"a": "index 0.5"}
    assert "b is built against the index's a" in closing and "c is built against the index's a" in closing
    assert "d is" not in closing and not projects.toys.record("d")["build_requirements"]

    projects.add("c", ["helper"], sees="a", recipe='build-requires = ["a"]')
    projects.build()
    assert projects.against("c") == {"a": "set"}


def test_a_skipped_need_skips_all_that_need_it(projects, toys):
    projects.on_the_index("a")
    projects.add("a", source='git = "https://github.com/nobody/a"\ncommit = "main"')
    projects.add("b", ["a"], requires=["a>1"])
    projects.add("c", ["b"])
    projects.add("d")
    projects.build()
    assert [wheel["name"] for wheel in toys.manifest()["wheels"]] == ["d"]
    assert {each["name"]: each["mend"] for each in toys.manifest()["missing"]} == dict.fromkeys(
        "abc", "--source a=PATH"
    )
    projects.build("--strict", code=3)


@pytest.mark.slow
def test_a_named_recipe_is_built_against_the_wheelhouses_wheel(projects, toys):
    projects.on_the_index("a", "9.0")
    projects.add("a")
    projects.add("b", ["a"])
    projects.add("c")
    assert built(projects.build("b")) == ["a", "b"]

    projects.edit("a", "changed")
    projects.edit("b", "changed")
    assert built(projects.build("b")) == ["b"]
    assert projects.against("b") == {"a": "set"}

    before = toys.manifest()
    assert "Name b too" in projects.build("a", code=1)
    assert toys.manifest() == before
    projects.build("a", "b")
    assert projects.against("b") == {"a": "changed"}


COMPILES = """
import importlib.util, pathlib, subprocess
needs = [pathlib.Path(importlib.util.find_spec(name).origin).with_name(f"lib{{name}}.so") for name in {needs!r}]
command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,lib{name}.so", "-o", "src/{name}/lib{name}.so", "code.c", *needs]
subprocess.run(command, check=True)
"""


def test_a_chain_of_linked_wheels_shares_one_library_and_pins_it(projects, toys):
    need("gcc")
    code = {"a": "int count; int a() { return ++count; }", "b": "int a(); int b() { return a(); }"}
    code["c"] = "int b(); int c() { return b(); }"
    for name, needs in (("a", ""), ("b", "a"), ("c", "b")):
        files = {"code.c": code[name], "before.py": COMPILES.format(name=name, needs=list(needs))}
        projects.add(name, needs, requires=[f"{each}>=1" for each in needs], files=files)
        backend = toys.root / name / "toy_backend.py"
        backend.write_text(
            backend.read_text().replace("py3-none-any", "py3-none-linux_x86_64").replace("true", "false")
        )
    projects.build()
    projects.build("c")

    assert not toys.record("b")["vendored"] and not toys.record("c")["vendored"]
    assert [edit["after"] for edit in toys.record("c")["edits"]] == [f"b=={toys.record('b')['version']}"]
    python = venv_with(toys.root / "venv", "--no-index", "--find-links", toys.house, toys.wheel("c"))
    calls = "import ctypes, site; folder = site.getsitepackages()[0]; "
    calls += "print([getattr(ctypes.CDLL(f'{folder}/{name}/lib{name}.so'), name)() for name in 'cab'])"
    assert run_python(python, calls) == "[1, 2, 3]"


@pytest.mark.slow
@pytest.mark.parametrize("place", ["recipe", "UV_BUILD_CONSTRAINT", "PIP_BUILD_CONSTRAINT"])
def test_build_requirements_can_be_bounded_and_a_rebuild_takes_the_recorded_ones(projects, toys, place):
    for version in ("1.0", "2.0"):
        projects.on_the_index("tool", version)
    projects.add("a", ["tool"])
    projects.build()
    assert projects.against("a") == {"tool": "index 2.0"}

    if place == "recipe":
        projects.add("a", ["tool"], recipe='build-requires = ["tool[extra]<2"]')
    else:
        toys.env[place] = str(write_files(toys.root, {"bounds.txt": "tool<2\n"}) / "bounds.txt")
    projects.build()
    assert projects.against("a") == {"tool": "index 1.0"}

    projects.on_the_index("tool", "1.5")
    write_files(toys.root, {"bounds.txt": "tool>=2\n"})
    assert toys.json("verify", "--rebuild")["problems"] == []


def test_config_settings_reach_the_backend_however_their_keys_are_written(projects, toys):
    projects.add("a", recipe='config-settings = { cmake.define.FAST = "1", "build.flags" = ["-a", "-b"] }')
    backend = toys.root / "a/toy_backend.py"
    writes = "    Path('src/a/against.json').write_text(__import__('json').dumps(config_settings))\n    project ="
    backend.write_text(backend.read_text().replace("    project =", writes))
    projects.build()
    assert projects.against("a") == {"cmake.define.FAST": "1", "build.flags": ["-a", "-b"]}
