"""The named sets, and commits that are known to be bad."""

import pytest

from support.toys import PLUGIN
from tt_wheels.recipe.recipes import load


def test_no_pin_is_changed_by_a_guess_and_a_mismatch_names_the_set_that_fits(toys):
    toys.reach_github()
    (toys.recipes / "toys.toml").write_text('recipe.vllm.imports = ["vllm"]\nset.tt-metal-0-78.fallback = true\n')
    for choice in ("--source=vllm-tt-plugin=plugin", "--source=tt-metal-models=tt-metal"):
        assert "--set tt-metal-0-78" in toys.build(choice, "--dry-run", "--strict", code=1)
        toys.build(choice, "--dry-run", "--strict", "--set=tt-metal-0-78")
    both = ["--source=vllm-tt-plugin=plugin", "--pin=vllm=0.26.0"]
    assert "--set" not in toys.build(*both, "--dry-run", "--strict", code=1)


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
