"""The models wheel follows upstream's layouts, and carries its licence."""

import shutil

import pytest
from packaging.metadata import Metadata

from support.sandbox import write_files
from support.wheels import members
from tt_wheels.recipe.recipes import load
from tt_wheels.system.globs import matches_any

LAYOUTS = [["tt_transformers"], ["ttt_compat"], ["tt_transformers", "ttt_compat"]]


def lay_out(metal, folders):
    """With none of the data files that only some trees have."""
    models = metal / "models"
    for file in models.glob("model_*.yaml"):
        file.unlink()
    shutil.rmtree(models / "tt_transformers/model_params")
    shutil.copytree(models / "tt_transformers", models / "ttt_compat")
    for folder in {"tt_transformers", "ttt_compat"} - set(folders):
        shutil.rmtree(models / folder)


def dist_info(toys):
    files = members(toys.wheel("tt-metal-models"))
    return {name.partition(".dist-info/")[2]: data for name, data in files.items() if ".dist-info/" in name}


def metadata(toys):
    return Metadata.from_email(dist_info(toys)["METADATA"])


@pytest.mark.parametrize("folders", LAYOUTS, ids="+".join)
def test_each_layout_gives_a_sound_patched_wheel(toys, folders):
    lay_out(toys.metal, folders)
    toys.commit(toys.metal, {"models/demos/gemma4/tt/generator_vllm.py": ""})
    toys.reach_github()
    toys.build("ttnn", "tt-metal-models", "--pin=tt-metal-models=main")

    files = members(toys.wheel("tt-metal-models"))
    for folder in folders:
        assert b'"P150": (1, 1)' in files[f"models/{folder}/conftest.py"]
    modules = [name.removesuffix(".py").replace("/", ".") for name in files]
    imports = load().by_name["tt-metal-models"].imports
    tried = [module for module in modules if matches_any(module, imports)]
    assert sorted(tried) == [f"models.{folder}.tt.generator_vllm" for folder in folders]
    (report,) = toys.json("audit", toys.wheel("tt-metal-models"))["wheels"]
    assert report["sound"]
    assert report["findings"] == []


@pytest.mark.parametrize("folders", LAYOUTS, ids="+".join)
def test_each_layout_of_a_checkout_is_patched(box, folders):
    metal = box.miniature("tt-metal")
    lay_out(metal, folders)
    box.run("patch", metal)
    patched = [file.parent.name for file in metal.glob("models/*/conftest.py") if '"P150"' in file.read_text()]
    assert sorted(patched) == folders


def test_a_folder_that_only_forwards_does_not_stop_the_patch(box):
    metal = box.miniature("tt-metal")
    lay_out(metal, ["ttt_compat"])
    forward = "from models.ttt_compat.conftest import device_params\n"
    write_files(metal, {"models/tt_transformers/conftest.py": forward})
    box.run("patch", metal)
    assert '"P150"' in (metal / "models/ttt_compat/conftest.py").read_text()
    assert (metal / "models/tt_transformers/conftest.py").read_text() == forward


def test_a_patch_that_names_its_files_with_file_needs_them_all(box):
    metal = box.miniature("tt-metal")
    program = "# File: LICENSE absent\ndef edit(source): return b''\n"
    write_files(box.root, {"mine/patches/tt-metal/0002-both.py": program})
    assert "there is no absent" in box.run("patch", metal, "--recipes=mine", code=1)
    assert (metal / "LICENSE").read_bytes()


@pytest.mark.parametrize("origin", ["a sparse clone", "a checkout", "a plain folder"])
def test_the_licence_and_the_notice_are_inside(toys, origin):
    toys.reach_github()
    options = []
    if origin != "a sparse clone":
        options.append("--source=tt-metal-models=tt-metal")
    if origin == "a plain folder":
        shutil.rmtree(toys.metal / ".git")
    toys.build("ttnn", "tt-metal-models", *options)
    assert metadata(toys).license_files == ["LICENSE", "NOTICE"]
    for name in ("LICENSE", "NOTICE"):
        assert dist_info(toys)[f"licenses/{name}"] == (toys.metal / name).read_bytes()


def required(toys):
    return [str(requirement) for requirement in metadata(toys).requires_dist]


def test_a_release_requires_its_own_ttnn(toys):
    toys.reach_github()
    toys.release_ttnn("0.80.0")
    toys.build("tt-metal-models")
    assert required(toys) == ["ttnn==0.78.0"]
    assert "ttnn-0.78.0" in (toys.house / "pylock.toml").read_text()
    toys.build("ttnn")
    assert "tt-metal-models" not in [each["name"] for each in toys.manifest()["missing"]]
    toys.run("verify", "--rebuild")


def test_a_mismatch_and_a_development_tree_take_any_ttnn(toys):
    toys.reach_github()
    toys.release_ttnn("0.80.0")
    toys.build("ttnn", "tt-metal-models")
    mismatch = ["--pin=ttnn=0.80.0", "--allow-mismatch"]
    assert "Name tt-metal-models too" in toys.build("ttnn", *mismatch, code=1)
    toys.build("ttnn", "tt-metal-models", *mismatch)
    assert required(toys) == ["ttnn"]

    toys.commit(toys.metal)
    toys.build("ttnn", "tt-metal-models", "--pin=tt-metal-models=main")
    assert required(toys) == ["ttnn"]
