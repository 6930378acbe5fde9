"""The default set, the earlier one that old commands fall back on, and commits that are known to be bad."""

import pytest

from support.sandbox import write_files
from support.toys import PLUGIN, toy_project
from tt_wheels.build.planning.earlier_set import plan_that_fits
from tt_wheels.build.planning.plan import Choices
from tt_wheels.recipe.recipes import load
from tt_wheels.system.reporter import Reporter

OLD_PLUGIN = "6d3bb28"
NEW_PLUGIN = "a723030"


@pytest.mark.parametrize(
    ("choices", "own_file", "expected"),
    [
        ({}, "", ["0.80.0", "0.26.0", NEW_PLUGIN]),
        ({"named_set": "tt-metal-0-78"}, "", ["0.78.0", "0.25.1", OLD_PLUGIN]),
        ({"pins": ["vllm=0.25.1"]}, "", ["0.78.0", "0.25.1", OLD_PLUGIN]),
        ({"pins": ["tt-metal=0.78.0"]}, "", ["0.78.0", "0.25.1", OLD_PLUGIN]),
        ({"pins": ["tt-metal=0.80.0", "vllm=0.25.1"]}, "", ["0.80.0", "0.25.1", OLD_PLUGIN]),
        ({"pins": ["tt-metal=0.79.0"]}, "", ["0.79.0", "0.26.0", NEW_PLUGIN]),
        ({"pins": ["vllm=0.25.1"], "named_set": "default"}, "", ["0.80.0", "0.25.1", NEW_PLUGIN]),
        ({"sources": ["vllm-tt-plugin=old-plugin"]}, "", ["0.78.0", "0.25.1", ""]),
        ({"sources": ["vllm-tt-plugin=new-plugin"]}, "", ["0.80.0", "0.26.0", ""]),
        ({"sources": ["tt-metal-models=tt-metal"]}, "", ["0.78.0", "0.25.1", OLD_PLUGIN]),
        ({"sources": ["tt-metal-models=tt-metal", "vllm-tt-plugin=new-plugin"]}, "", ["0.78.0", "0.26.0", ""]),
        ({}, 'source.vllm.version = "0.25.1"', ["0.78.0", "0.25.1", OLD_PLUGIN]),
        ({}, 'source.vllm-tt-plugin.path = "../old-plugin"', ["0.78.0", "0.25.1", ""]),
    ],
)
def test_the_other_pins_follow_the_users_own(box, monkeypatch, choices, own_file, expected):
    monkeypatch.chdir(box.root)
    box.commit(write_files(box.root / "tt-metal", {"models/a.py": ""}), tag="v0.78.0")
    for name, version in (("old", "0.25.1"), ("new", "0.26.0")):
        toy_project(box.root / f"{name}-plugin", "vllm-tt-plugin", {"docs/install-vllm-tt.sh": f"vllm=={version}"})
    recipes = load([write_files(box.root / "own", {"own.toml": own_file})])
    plan = plan_that_fits(recipes, Choices(**choices), box.house, Reporter(box.root), None)
    origins = {wheel.job.name: wheel.job.origin for wheel in plan.wheels}
    assert [origins["ttnn"].version, origins["vllm"].version, (origins["vllm-tt-plugin"].ref or "")[:7]] == expected


@pytest.fixture
def shipped_pins(toys):
    """The toys under the shipped sets, less the hashes of the real files."""
    own = """
        recipe.vllm.imports = ["vllm"]
        set.tt-metal-0-78.pins.tt-metal.sha256 = "{ttnn}"
        set.tt-metal-0-78.pins.vllm.sha256 = "{vllm}"
    """
    hashes = {
        name: (toys.index / name / "index.html").read_text().split("sha256=")[1][:64] for name in ("ttnn", "vllm")
    }
    write_files(toys.recipes, {"toys.toml": own.format(**hashes)})
    toys.reach_github()
    return toys


def test_a_plugin_commit_for_the_earlier_vllm_builds_and_so_does_one_recipe_beside_it(shipped_pins):
    toys = shipped_pins
    commit = toys.git(toys.plugin, "rev-parse", "HEAD")
    output = toys.build(f"--pin=vllm-tt-plugin={commit}", "--without=tt-metal-models")
    assert "the other pins come from tt-metal-0-78" in output.partition("wheel ")[2]
    assert toys.record("vllm")["version"].startswith("0.25.1+") and toys.record("ttnn")["version"] == "0.78.0"
    toys.build("vllm")
    assert toys.record("vllm")["version"].startswith("0.25.1+") and toys.manifest()["complete"]


def test_build_and_verify_warn_of_a_known_bad_commit(toys):
    toys.reach_github()
    commit = toys.commit(toys.plugin, PLUGIN)
    toys.add_recipes(f'[[source.vllm-tt-plugin.known-bad]]\ncommit = "{commit[:9]}"\nwhy = "it eats tokens"')
    assert not [text for text in toys.json("build", "--no-smoke")["warnings"] if "eats" in text]
    for command in (
        ["build", "--no-smoke", f"--pin=vllm-tt-plugin={commit}"],
        ["verify"],
        ["build", "--no-smoke", "vllm"],
    ):
        assert [text for text in toys.json(*command)["warnings"] if "eats" in text]
    assert load().known_bad("vllm-tt-plugin", "e3fc84941bf7a1d0df32aae2c50d539259c925f0")


def test_a_mismatch_with_a_given_tree_shows_in_a_dry_run_and_its_advice_works(toys):
    toys.reach_github()
    toys.release_ttnn("0.76.0")
    old_tree = toys.root / "old-tree"
    toys.git(toys.root, "clone", "--no-tags", toys.metal, old_tree)
    toys.commit(old_tree, tag="v0.76.0")
    given = "--source=tt-metal-models=old-tree"
    (warning,) = toys.json("build", given, "--dry-run", env={"CI": "true"})["warnings"]
    assert "--pin ttnn=0.76.0" in warning
    toys.run("build", given, "--dry-run", "--strict", code=1)

    toys.build(given, "--pin=ttnn=0.76.0")
    assert {toys.record(name)["source"]["version"] for name in ("ttnn", "tt-metal-models")} == {"0.76.0"}
    assert "the pin only labels it" in toys.build(given, "--pin=tt-metal=0.78.0", "--dry-run")


@pytest.mark.parametrize(
    "recipes",
    ['[recipe.tt-metal-models]\nsource = "fork"\n[source.fork]', "[source.tt-metal-models]"],
)
def test_the_models_of_a_fork_go_with_the_official_ttnn_and_keep_the_shipped_patch(toys, recipes):
    toys.reach_github()
    fork = toys.root / "fork"
    toys.git(toys.root, "clone", "--no-tags", toys.metal, fork)
    commit = toys.commit(fork, {"models/mine.py": ""})
    toys.add_recipes(f'{recipes}\ngit = "{fork}"\ncommit = "{commit}"')
    toys.build()
    models = toys.record("tt-metal-models")
    assert toys.record("ttnn")["official"] and (models["commit"], models["source"]["version"]) == (commit, "0.78.0")
    assert [patch["status"] for patch in models["patches"]] == ["applied"]
