"""A tree that changes only Python files and kernels is laid over the official wheel. Any other is compiled."""

import shutil
from types import SimpleNamespace

import pytest

from support.sandbox import write_files
from support.toys import TTNN, one_line_diff
from support.wheels import gcc, members, write_wheel
from tt_wheels.builders.overlay import choice
from tt_wheels.recipe.model import Pin
from tt_wheels.recipe.recipes import load

PYTHON = "ttnn/ttnn/__init__.py"
KERNEL = "tt_metal/kernels/blank.cpp"
FORGOTTEN = "tt_metal/fabric/kernels/router.cpp"
UMD = "tt_metal/third_party/umd"
RELEASE = {
    PYTHON: "VALUE = 1\n",
    "ttnn/ttnn/gone.py": "",
    "ttnn/ttnn/examples/demo.py": "",
    "tt_metal/kernels/helper.hpp": "// only kernels include it\n",
    "tt_metal/hw/cores.yaml": "",
    "tt_metal/hw/generate.py": "HEADER = 'inc/by_generator.h'\n",
    "tt_metal/hw/inc/by_generator.h": "",
    "tt_metal/programming_examples/demo.cpp": '#include "kernels/helper.hpp"\n',
    "tt_metal/hw/more.cmake": "execute_process(COMMAND python3 generate.py)\n",
    "tt_metal/hw/inc/by_macro.h": "",
    "tt_metal/hw/inc/altered.h": "",
    "tt_metal/impl/kernels/kernel.cpp": "",
    "ttnn/cpp/operations/inline.cpp": '#define NAME "by_macro.h"\nauto text = R"(\nvoid kernel_main() {}\n)";\n',
}
SHIPPED = ("tt_metal/kernels/", "tt_metal/hw/", "ttnn/cpp/operations/")


@pytest.fixture
def official(toys):
    """The release 0.90.0, and a clone of it in `mine`."""
    toys.commit(toys.miniature("umd"))
    toys.git(toys.metal, "submodule", "add", toys.root / "umd", UMD)
    toys.commit(toys.metal, RELEASE, tag="v0.90.0")
    files = {**TTNN, "ttnn/__init__.py": RELEASE[PYTHON], "ttnn/gone.py": ""}
    for name in toys.git(toys.metal, "ls-files").splitlines():
        if name.startswith(SHIPPED):
            files[f"ttnn/{name}"] = (toys.metal / name).read_bytes()
    files["ttnn/tt_metal/hw/inc/altered.h"] = "// by the packaging"
    files["ttnn/_ttnn.so"] = gcc(toys.root / "_ttnn.so", f'const char *kernels[] = {{"{KERNEL}", "{FORGOTTEN}"}};')
    wheel = toys.release(write_wheel(toys.root / "files", files, name="ttnn", version="0.90.0"))
    toys.reach_github()
    toys.git(toys.root, "clone", toys.metal, "mine")
    toys.git(toys.root, "clone", "umd", f"mine/{UMD}")  # by hand, so git does not call it active
    return members(wheel)


def build(toys, *arguments, **options):
    return toys.build("ttnn", "--source=tt-metal=mine", *arguments, **options)


def laid_over(toys):
    return {file["origin"]: file["change"] for file in toys.record("ttnn")["overlay"]["files"]}


def test_edits_additions_and_deletions_reach_the_wheel_and_the_binaries_stay(toys, official):
    mine = toys.root / "mine"
    toys.commit(mine, {KERNEL: '#include "mine/new.hpp"\nvoid kernel_main() {}\n', "models/new.py": ""})
    edits = {
        PYTHON: "VALUE = 2\n",
        "tt_metal/kernels/mine/new.hpp": "// new\n",
        "tt_metal/kernels/helper.hpp": "// edited\n",
        FORGOTTEN: '#include "../routes.hpp"\nvoid kernel_main() { /* edited */ }\n',
    }
    write_files(mine, edits)
    (mine / "ttnn/ttnn/gone.py").unlink()
    assert "overlay route" in build(toys, "--dry-run", "--strict", env={"CXX": "absent++"})
    output = build(toys, env={"CXX": "absent++"})

    record = toys.record("ttnn")
    assert record["route"] == "overlay" and "built" not in record["how"] and ".dirty." in record["version"]
    assert laid_over(toys) == {
        PYTHON: "changed",
        KERNEL: "changed",
        "tt_metal/kernels/helper.hpp": "changed",
        "tt_metal/kernels/mine/new.hpp": "added",
        FORGOTTEN: "added",
        "ttnn/ttnn/gone.py": "deleted",
    }
    shipped = members(toys.wheel("ttnn"))
    assert shipped["ttnn/_ttnn.so"] == official["ttnn/_ttnn.so"] and "ttnn/gone.py" not in shipped
    assert shipped["ttnn/__init__.py"] == b"VALUE = 2\n"
    for name in (KERNEL, FORGOTTEN, "tt_metal/kernels/mine/new.hpp", "tt_metal/fabric/routes.hpp"):
        assert shipped[f"ttnn/{name}"] == (mine / name).read_bytes()
    toys.run("index", "-o", "site")
    for name in laid_over(toys):
        assert name in output and name in (toys.root / "site/index.html").read_text()
    toys.run("verify", "--rebuild")

    toys.git(mine, "checkout", PYTHON)
    build(toys)
    assert members(toys.wheel("ttnn"))["ttnn/__init__.py"] == b"VALUE = 1\n"


@pytest.mark.slow
def test_a_pinned_commit_and_a_patch_are_laid_over_too_and_no_bundle_takes_them(toys, official):
    commit = toys.commit(toys.metal, {"tt_metal/kernels/helper.hpp": "// pinned\n"})
    toys.build("ttnn", f"--pin=tt-metal={commit}")
    assert laid_over(toys) == {"tt_metal/kernels/helper.hpp": "changed"}

    toys.add_patch("tt-metal", "2.patch", one_line_diff(PYTHON, "VALUE = 1", "VALUE = 3"))
    toys.build("--pin=tt-metal=0.90.0")
    assert laid_over(toys) == {PYTHON: "changed"}
    assert members(toys.wheel("ttnn"))["ttnn/__init__.py"] == b"VALUE = 3\n"
    toys.run("verify", "--rebuild")
    assert "laid over" in toys.run("bundle", "--model=a/b", "--mesh=P150", "-o", "bundle", code=1)


def why_compiled(toys, *arguments):
    """The preflight stops the compile, for want of its compiler."""
    output = build(toys, *arguments, env={"CXX": "absent++"}, code=3)
    assert "absent++" in output and not list(toys.house.glob("*.whl"))
    return output.partition("needs the compile: ")[2].partition("\n")[0]


def test_a_file_that_a_binary_may_be_made_from_is_never_laid_over(toys, official):
    mine = toys.root / "mine"
    job = SimpleNamespace(recipe=load().by_name["ttnn"], patches=())
    release = Pin(version="0.90.0", commit=toys.git(mine, "rev-parse", "HEAD"))
    (wheel,) = toys.index.glob("ttnn/ttnn-0.90.0-*.whl")

    def lay_over(name):
        tree = choice.differences(job, mine, release, [name])
        layer = choice.Layer(release=release, members=choice.members_to_replace(job, release, tree))
        choice.check_against_wheel(job, layer, tree, wheel)
        return layer.members

    assert lay_over(KERNEL) == {KERNEL: f"ttnn/{KERNEL}"}
    for name in [
        "tt_metal/hw/inc/hostdev/dev_msgs.h",
        "tt_metal/hw/inc/hostdev/dev_sizes.h",  # through another header
        "tt_metal/hw/inc/noc.h",  # only firmware includes it
        "tt_metal/hw/inc/by_macro.h",
        "tt_metal/hw/inc/by_generator.h",
        "tt_metal/hw/inc/altered.h",
        "tt_metal/hw/firmware/brisc.cc",
        "tt_metal/hw/cores.yaml",
        "tt_metal/hw/generate.py",
        "tt_metal/hw/hostdev/dev_msgs.h",  # new, and it may hide the other
        "tt_metal/impl/kernels/kernel.cpp",
        "tt_metal/impl/kernels/new.cpp",
        "ttnn/cpp/operations/add.cpp",
        "ttnn/cpp/operations/inline.cpp",
        "ttnn/cpp/operations/new.cpp",
        "ttnn/ttnn/examples/demo.py",
        "setup.py",
    ]:
        (mine / name).parent.mkdir(exist_ok=True)
        with (mine / name).open("a") as file:
            file.write("\n")
        with pytest.raises(choice.NeedsCompile, match=name):
            lay_over(name)
        toys.git(mine, "reset", "--hard")
        toys.git(mine, "clean", "-fd")
    for name in ("tt_metal/hw/inc/altered.h", "ttnn/cpp/operations/new.cpp"):
        write_files(mine, {name: "\n"})
        assert name in why_compiled(toys)
        toys.git(mine, "reset", "--hard")
        toys.git(mine, "clean", "-fd")
    (mine / "tt_metal/hw/inc/noc.h").unlink()
    assert "noc.h" in why_compiled(toys)
    toys.git(mine, "reset", "--hard")
    write_files(mine, {f"{UMD}/new.cpp": ""})
    assert UMD in why_compiled(toys)


def test_a_change_that_git_hides_or_a_moved_tag_still_needs_the_compile(toys, official):
    mine = toys.root / "mine"
    toys.git(mine, "update-index", "--assume-unchanged", "tt_metal/tracy.cpp")
    write_files(mine, {"tt_metal/tracy.cpp": "// edited\n"})
    assert "tt_metal/tracy.cpp" in why_compiled(toys)
    toys.git(mine, "update-index", "--no-assume-unchanged", "tt_metal/tracy.cpp")
    toys.commit(mine)
    toys.git(mine, "tag", "--force", "v0.90.0")
    assert "tt_metal/tracy.cpp" in why_compiled(toys)


def test_the_users_own_choice_of_a_compile_stands(toys, official):
    why_compiled(toys, "--from-source")
    toys.add_recipes('[recipe.ttnn.compile]\ncommand = ["build_metal.sh", "--build-type", "Debug"]\n')
    assert "compile.command" in why_compiled(toys)
    toys.add_recipes("")
    shutil.rmtree(toys.root / "mine/.git")
    assert "git checkout" in why_compiled(toys)


def test_a_kernel_in_a_tree_that_is_given_only_to_the_models_is_reported(toys, official):
    arguments = ["ttnn", "tt-metal-models", "--pin=ttnn=0.90.0", "--source=tt-metal-models=mine"]
    assert "lacks the changes" not in toys.build(*arguments)
    write_files(toys.root / "mine", {KERNEL: "// edited\n"})
    assert KERNEL in toys.build(*arguments).partition("Please note")[2]
