"""A pull request's own changes go on top of the pin."""

import json

import pytest

from support.toys import PLUGIN
from support.wheels import members

INIT = "src/vllm_tt_plugin/__init__.py"
FIX = {"src/vllm_tt_plugin/fix.py": "FIXED = 1\n", "tests/test_fix.py": ""}


def open_pull(toys, repository, number, files, start="main"):
    """Like GitHub, the host has the commit only under refs/pull."""
    toys.git(repository, "checkout", "--detach", start)
    commit = toys.commit(repository, files)
    toys.git(repository, "update-ref", f"refs/pull/{number}/head", commit)
    toys.git(repository, "checkout", "main")
    return commit


def plugin_files(toys):
    names = members(toys.wheel("vllm-tt-plugin"))
    return {name.removeprefix("vllm_tt_plugin/") for name in names if name.startswith("vllm_tt_plugin/")}


def build(toys, *arguments, **options):
    return toys.build("vllm-tt-plugin", "--pull=vllm-tt-plugin=7", *arguments, **options)


@pytest.mark.parametrize("state", ["open", "open against another branch", "merged after the pin"])
def test_only_its_own_changes_are_taken(toys, state):
    toys.reach_github()
    if state == "open against another branch":
        toys.git(toys.plugin, "checkout", "-b", "dev")
    base = toys.commit(toys.plugin, {"src/vllm_tt_plugin/of_others.py": ""})
    commit = open_pull(toys, toys.plugin, 7, FIX, start=base)
    if state == "open against another branch":
        merge = toys.git(toys.plugin, "commit-tree", "-p", base, "-p", commit, "-m", "trial", f"{commit}^{{tree}}")
        toys.git(toys.plugin, "update-ref", "refs/pull/7/merge", merge)
    if state == "merged after the pin":
        toys.git(toys.plugin, "merge", "--no-ff", "-m", "Merge", commit)
    toys.commit(toys.plugin, {"src/vllm_tt_plugin/later.py": ""})
    build(toys)
    assert plugin_files(toys) == {"__init__.py", "fix.py"}
    (pull,) = toys.record("vllm-tt-plugin")["pulls"]
    assert (pull["number"], pull["commit"], pull["base"]) == (7, commit, base)


@pytest.mark.slow
def test_the_set_keeps_its_diff_and_follows_a_new_push(toys):
    toys.reach_github()
    first = open_pull(toys, toys.plugin, 7, FIX)
    toys.add_recipes("[source.vllm-tt-plugin]\npulls = [7]\n")
    assert "pull request 7" in toys.build("--dry-run") and not toys.cache.exists()
    toys.build()
    commit = open_pull(toys, toys.plugin, 7, {"src/vllm_tt_plugin/second.py": ""}, start=first)
    toys.build("vllm-tt-plugin")
    assert plugin_files(toys) == {"__init__.py", "fix.py", "second.py"}

    toys.git(toys.plugin, "update-ref", "-d", "refs/pull/7/head")
    toys.build("vllm")
    toys.run("verify", "--rebuild")
    toys.run("index", "-o", "site")
    assert commit in (toys.root / "site/index.html").read_text()
    assert "has no pull request 7" in toys.build(code=1)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_one_that_is_in_the_pin_is_said_so_unless_it_was_reverted(toys, how):
    toys.reach_github()
    commit = open_pull(toys, toys.plugin, 7, {INIT: "VALUE = 1\n"})
    toys.git(toys.plugin, "merge", how, "--no-commit", commit)
    toys.git(toys.plugin, "commit", "--message=Fix it (#7)")
    toys.commit(toys.plugin, {INIT: "VALUE = 2\n"})
    for source in ("--pin=vllm-tt-plugin=main", "--source=vllm-tt-plugin=plugin"):
        assert "pull request 7 is in the pin already" in build(toys, source)
        assert members(toys.wheel("vllm-tt-plugin"))["vllm_tt_plugin/__init__.py"] == b"VALUE = 2\n"
    toys.commit(toys.plugin, {INIT: PLUGIN[INIT]})
    build(toys, "--pin=vllm-tt-plugin=main")
    assert members(toys.wheel("vllm-tt-plugin"))["vllm_tt_plugin/__init__.py"] == b"VALUE = 1\n"


def test_one_that_does_not_fit_fails_with_its_files(toys):
    toys.reach_github()
    toys.commit(toys.plugin, {INIT: "VALUE = 1\n"})
    open_pull(toys, toys.plugin, 7, {INIT: "VALUE = 2\n"})
    output = build(toys, code=1)
    assert "pull request 7 does not apply" in output and INIT in output and not list(toys.house.glob("*.whl"))
    toys.build("--pull=vllm-tt-plugin=seven", code=2)


def test_each_recipe_of_a_source_gets_its_own_files(toys):
    toys.reach_github()
    open_pull(toys, toys.metal, 7, {"models/common/new.py": "", "tests/test_new.py": ""})
    open_pull(toys, toys.metal, 8, {"docs/new.md": ""})
    toys.build("ttnn", "tt-metal-models", "--pull=tt-metal=7")
    assert "models/common/new.py" in members(toys.wheel("tt-metal-models"))
    assert toys.record("ttnn")["route"] == "release" and not toys.record("ttnn")["pulls"]
    assert "would reach no wheel" in toys.build("ttnn", "--pull=tt-metal=8", code=1)


def test_a_known_bad_commit_is_not_called_bad_with_its_fix(toys):
    toys.reach_github()
    pin = toys.git(toys.plugin, "rev-parse", "HEAD")
    open_pull(toys, toys.plugin, 7, FIX)
    bad = f"[[source.vllm-tt-plugin.known-bad]]\ncommit = {json.dumps(pin)}\nwhy = 'it dies'\nfixed-by-pull = 7\n"
    toys.add_recipes(bad)
    assert "it dies" in toys.build("vllm-tt-plugin")
    assert "it dies" not in build(toys)
