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


def test_build_and_verify_warn_of_a_known_bad_commit(full_set):
    commit = full_set.commit(full_set.plugin, PLUGIN)
    full_set.add_recipes(f'[[source.vllm-tt-plugin.known-bad]]\ncommit = "{commit[:9]}"\nwhy = "it eats tokens"')
    assert not [text for text in full_set.json("build", "--no-smoke")["warnings"] if "eats" in text]
    for command in (
        ["build", "--no-smoke", f"--pin=vllm-tt-plugin={commit}"],
        ["verify"],
        ["build", "--no-smoke", "vllm"],
    ):
        assert [text for text in full_set.json(*command)["warnings"] if "eats" in text]
    assert load().known_bad("vllm-tt-plugin", "e3fc84941bf7a1d0df32aae2c50d539259c925f0")


def test_a_mismatch_with_a_given_tree_shows_in_a_dry_run_and_its_advice_works(full_set):
    full_set.release_ttnn("0.76.0")
    old_tree = full_set.root / "old-tree"
    full_set.git(full_set.root, "clone", "--no-tags", full_set.metal, old_tree)
    full_set.commit(old_tree, tag="v0.76.0")
    given = "--source=tt-metal-models=old-tree"
    (warning,) = full_set.json("build", given, "--dry-run", env={"CI": "true"})["warnings"]
    assert "--pin ttnn=0.76.0" in warning
    full_set.run("build", given, "--dry-run", "--strict", code=1)

    full_set.build(given, "--pin=ttnn=0.76.0")
    assert {full_set.record(name)["source"]["version"] for name in ("ttnn", "tt-metal-models")} == {"0.76.0"}
    assert "the pin only labels it" in full_set.build(given, "--pin=tt-metal=0.78.0", "--dry-run")


@pytest.mark.parametrize(
    "recipes",
    ['[recipe.tt-metal-models]\nsource = "fork"\n[source.fork]', "[source.tt-metal-models]"],
)
def test_the_models_of_a_fork_go_with_the_official_ttnn_and_keep_the_shipped_patch(full_set, recipes):
    fork = full_set.root / "fork"
    full_set.git(full_set.root, "clone", "--no-tags", full_set.metal, fork)
    commit = full_set.commit(fork, {"models/mine.py": ""})
    full_set.add_recipes(f'{recipes}\ngit = "{fork}"\ncommit = "{commit}"')
    full_set.build()
    models = full_set.record("tt-metal-models")
    assert full_set.record("ttnn")["official"] and (models["commit"], models["source"]["version"]) == (commit, "0.78.0")
    assert [patch["status"] for patch in models["patches"]] == ["applied"]
