"""`tt-wheels bisect`."""

import itertools
import subprocess

import pytest

from support.sandbox import snapshot, write_files
from support.toys import one_line_diff, toy_project
from tt_wheels.build.history import Suspects, find_commit

MODULE = "src/demo/__init__.py"
BROKEN_BUILD = {"before.py": "raise SystemExit('does not build')"}
SERVES = """
import subprocess
def test_it(venv): subprocess.run([venv.python, "-c", "import demo; assert demo.SERVES"], check=True)
"""


def history(box, folder, changes, count):
    """Make `count` commits at once, each with its entry of `changes`. Returns them, the oldest first."""
    box.commit(folder)
    script = ""
    for number in range(1, count):
        script += (
            f"commit refs/heads/main\ncommitter t <t@example.invalid> {number} +0000\ndata <<.\nStep {number}\n.\n"
        )
        if number == 1:
            script += "from refs/heads/main^0\n"
        for name, text in {"before.py": "", "step": str(number), **changes.get(number, {})}.items():
            script += f"M 100644 inline {name}\ndata <<.\n{text}\n.\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, env=box.env, input=script, text=True, check=True)
    box.git(folder, "reset", "--hard")
    return box.git(folder, "rev-list", "--reverse", "main").split()


@pytest.mark.slow
def test_the_bad_commit_of_64_is_found_in_ten_builds_although_two_do_not_build(toys):
    toys.reach_github()
    plugin = "src/vllm_tt_plugin/__init__.py"
    breaks = {plugin: "raise ImportError('the fault')"}
    commits = history(toys, toys.plugin, {30: BROKEN_BUILD, 31: BROKEN_BUILD, 40: breaks}, 63)
    assert len(commits) == 64
    write_files(toys.plugin, {plugin: "# uncommitted work"})
    toys.build("vllm")
    before = snapshot(toys.plugin), snapshot(toys.house)

    found = toys.json(
        "bisect", "vllm-tt-plugin", commits[0], "main", "--source=vllm-tt-plugin=plugin", "--require=import"
    )
    assert (found["first_bad"], found["subject"], found["also_possible"]) == (commits[41], "Step 40", [])
    assert set(found["skipped"]) == {commits[31], commits[32]}
    assert found["builds"] <= 10 and "the fault" in str(found["failure"])
    assert (snapshot(toys.plugin), snapshot(toys.house)) == before
    assert len(list(toys.cache.glob("logs/*/*vllm-build-the-wheel*"))) == 1


def test_no_place_of_the_fault_or_of_two_broken_commits_takes_more_than_nine_steps(box):
    folder = write_files(box.root / "repository", {"a": ""})
    commits = history(box, folder, {}, 64)
    good, bad = find_commit(folder, commits[0], ""), find_commit(folder, commits[-1], "")
    for fault, broken in itertools.product(range(1, 64, 5), [(31, 32), (16, 32), (32, 48), (47, 48), (1, 62)]):
        suspects = Suspects(folder, good, bad)
        steps = 0
        while sha := suspects.next_to_try():
            steps += 1
            if commits.index(sha) in broken:
                suspects.skipped(sha)
            elif commits.index(sha) < fault:
                suspects.passed(sha)
            else:
                suspects.failed(sha)
        assert steps <= 9 and commits[fault] in [*suspects.others(), suspects.first_bad]
        assert {commits.index(sha) for sha in suspects.others()} <= set(broken)


@pytest.fixture
def demo(toys):
    toys.env["TT_WHEELS_RECIPES"] = str(toys.root / "own")
    write_files(
        toys.root, {"own/own.toml": '[source.demo]\ngit = "https://github.com/a/demo"\ncommit = "main"\n[recipe.demo]'}
    )
    folder = toy_project(toys.root / "demo", "demo", {MODULE: ""})
    toys.redirect("https://github.com/a/demo", folder.as_uri())
    return folder


@pytest.mark.slow
def test_a_fault_on_a_merged_branch_is_found_and_an_unbuildable_neighbour_is_named(toys, demo):
    good = toys.commit(demo, tag="v1")
    toys.git(demo, "checkout", "-b", "side")
    unbuildable = toys.commit(demo, BROKEN_BUILD)
    bad = toys.commit(demo, {"before.py": "", MODULE: "raise ImportError('the fault')"})
    toys.git(demo, "checkout", "main")
    toys.commit(demo, {"other": ""})
    toys.git(demo, "merge", "side", "--message=Merge")
    output = toys.run("bisect", "demo", "v1", "main", "--no-shipped-recipes")
    assert f"{bad} A commit" in output and f"{unbuildable} A commit" in output and "the fault" in output

    wrong_ends = [(bad, good, 2), (good, "nowhere", 2), (bad, "main", 1), (good, "main~1", 1), (good, unbuildable, 1)]
    for first, last, code in wrong_ends:
        assert "first commit" not in toys.run("bisect", "demo", first, last, "--no-shipped-recipes", code=code)


@pytest.mark.slow
@pytest.mark.parametrize("is_newest", [False, True])
def test_a_release_on_a_side_branch_is_a_good_end(toys, is_newest):
    toys.reach_github()
    if is_newest:
        toys.make_newest(toys.metal, "tt-metal")
    toys.cut_release(toys.metal, "v0.78.1")
    bad = toys.commit(toys.metal, {"models/common/naming.py": "raise ImportError('the fault')"})
    toys.commit(toys.metal)
    found = toys.json("bisect", "tt-metal-models", "v0.78.1", "main", "--require=import", "--allow-mismatch")
    assert found["first_bad"] == bad


@pytest.mark.slow
def test_a_fault_that_only_the_release_branch_fixed_is_blamed_on_no_later_commit(toys, demo):
    toys.commit(demo, {MODULE: "raise ImportError('the fault')"})
    toys.git(demo, "checkout", "-b", "stable")
    toys.commit(demo, {MODULE: ""}, tag="v1")
    toys.git(demo, "checkout", "main")
    toys.commit(demo)
    assert "first commit" not in toys.run("bisect", "demo", "v1", "main", "--no-shipped-recipes", code=1)


@pytest.mark.slow
def test_a_required_level_is_the_one_that_is_judged(toys, demo):
    write_files(toys.root, {"own/checks/test_serve.py": SERVES})
    good = toys.commit(demo, {MODULE: "SERVES = True"})
    bad = toys.commit(demo, {MODULE: "SERVES = False"})
    toys.commit(demo)
    found = toys.json("bisect", "demo", good, "main", "--no-shipped-recipes", "--require=serve")
    assert (found["first_bad"], found["failure"]["level"]) == (bad, "serve")


@pytest.mark.slow
def test_a_folder_of_a_larger_checkout_keeps_its_patches_and_its_subdirectory(toys):
    toys.env["TT_WHEELS_RECIPES"] = str(toys.root / "own")
    recipe = '[source.demo]\npath = "../mono/plugins"\n[recipe.demo]\nsubdirectory = "demo"'
    patch = one_line_diff("demo/src/demo/limit.py", "raise ImportError('unpatched')", "MOST = 1")
    write_files(toys.root / "own", {"own.toml": recipe, "patches/demo/0001.patch": patch})
    files = {MODULE: "import demo.limit", "src/demo/limit.py": "raise ImportError('unpatched')\n"}
    project = toy_project(toys.root / "mono/plugins/demo", "demo", files)
    good = toys.commit(toys.root / "mono")
    toys.commit(toys.root / "mono")
    bad = toys.commit(toys.root / "mono", {project / MODULE: "import moved_away"})
    before = snapshot(toys.root / "mono")
    assert toys.json("bisect", "demo", good, "main", "--no-shipped-recipes")["first_bad"] == bad
    assert snapshot(toys.root / "mono") == before


def test_the_cost_of_a_compile_is_stated_first(toys, demo):
    toys.add_recipes('[recipe.demo.compile]\ncommand = ["missing.sh"]\ncost = "nine hours"\nleast-disk-gb = 1e9')
    toys.env["TT_WHEELS_RECIPES"] = f"{toys.root / 'own'}:{toys.root / 'more'}"
    good = toys.commit(demo)
    toys.commit(demo)
    output = toys.run("bisect", "demo", good, "main", "--no-shipped-recipes", code=3)
    assert output.index("each build compiles demo. The first takes nine hours") < output.index("build 1:")
