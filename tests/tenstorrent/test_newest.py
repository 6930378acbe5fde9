"""`--set newest`, where the newest plugin, vLLM and ttnn do not fit together."""

import pytest

from support.sandbox import write_files
from support.toys import ADAPTER

OLD = "models/tt_transformers/tt/generator_vllm.py"
NEW = "models/ttt_compat/tt/generator_vllm.py"
REGISTERS = """
# Not "models.only.in.a_comment:Class".
ADAPTERS = "{}"
TARGETS = [f"{{ADAPTERS}}:Llama", "models.demos.ahead_of_every_release" ".tt:Ahead", "models.demos.added:Added"]
"""


def plugin_for(toys, vllm, adapters, tag=None):
    files = {
        "docs/install-vllm-tt.sh": f"uv pip install vllm=={vllm}\n",
        "src/vllm_tt_plugin/registry.py": REGISTERS.format(adapters.removesuffix(".py").replace("/", ".")),
    }
    return toys.commit(toys.plugin, files, tag=tag)


def versions(toys):
    sources = {wheel["name"]: wheel["source"] for wheel in toys.manifest()["wheels"]}
    return [sources[name]["version"] for name in ("ttnn", "tt-metal-models", "vllm")], sources["vllm-tt-plugin"][
        "commit"
    ]


@pytest.mark.slow
def test_each_pin_follows_the_plugin_and_the_printed_set_builds_the_same(toys):
    toys.reach_github()
    toys.commit(toys.metal, {"models/demos/added/__init__.py": ""}, tag="v0.79.0")
    toys.commit(toys.metal, tag="v0.80.0")
    (toys.metal / OLD).unlink()
    toys.commit(toys.metal, {NEW: ADAPTER}, tag="v0.81.0")
    toys.commit(toys.metal, {OLD: ADAPTER}, tag="v0.82.0")  # a tag that is ahead of the index
    for version in ("0.79.0", "0.80.0", "0.81.0", "0.81.1"):  # and a release with no tag
        toys.release_ttnn(version)
    for version in ("0.26.0", "0.36.0"):
        toys.release_vllm(version)
    commit = plugin_for(toys, "0.26.0", OLD, tag="compat/vllm-0.26.0")

    kept = toys.json("build", "--no-smoke", "--set=newest")["newest_set"]
    assert versions(toys) == (["0.80.0", "0.80.0", "0.26.0"], commit)
    hashes = {wheel["file"]: wheel["sha256"] for wheel in toys.manifest()["wheels"]}

    newer = plugin_for(toys, "0.36.0", NEW)
    toys.build("--set=newest")
    assert versions(toys) == (["0.81.0", "0.81.0", "0.36.0"], newer)

    write_files(toys.root, {"kept/kept.toml": kept})
    name = kept.removeprefix("[set.").partition("]")[0]
    toys.build(f"--recipes={toys.recipes}", "--recipes=kept", f"--set={name}")
    assert {wheel["file"]: wheel["sha256"] for wheel in toys.manifest()["wheels"]} == hashes


@pytest.mark.slow
def test_a_plugin_that_no_release_fits_gives_way_to_its_last_tag_that_does(toys):
    toys.reach_github()
    for version in ("0.9.0", "0.26.0"):
        toys.release_vllm(version)
    plugin_for(toys, "0.9.0", OLD, tag="compat/vllm-0.9.0")
    fits = plugin_for(toys, "0.26.0", OLD, tag="compat/vllm-0.26.0")
    plugin_for(toys, "0.31.0", OLD, tag="compat/vllm-0.31.0")
    plugin_for(toys, "0.26.0", NEW)
    output = toys.build("--set=newest")
    assert versions(toys) == (["0.78.0", "0.78.0", "0.26.0"], fits)
    assert "models.ttt_compat.tt.generator_vllm" in output and "0.31.0" in output

    assert "no pins that belong together" in toys.build("--set=newest", "--pin=vllm-tt-plugin=main", code=1)


def test_a_release_whose_old_package_is_an_alias_has_the_modules_that_the_alias_leads_to(toys):
    toys.reach_github()
    toys.make_newest(toys.metal, "tt-metal")
    toys.cut_release(toys.metal, "v0.82.0")
    (toys.metal / NEW).rename(toys.metal / "models/ttt_compat/tt/renamed.py")
    toys.commit(toys.metal)
    toys.cut_release(toys.metal, "v0.83.0")
    for version in ("0.82.0", "0.83.0"):
        toys.release_ttnn(version)
    toys.make_newest(toys.plugin, "vllm-tt-plugin")
    commit = plugin_for(toys, "0.25.1", OLD)
    toys.run("build", "--set=newest", "--up-to=import", "--require=import")
    assert versions(toys) == (["0.82.0", "0.82.0", "0.25.1"], commit)
