"""Other versions, forks, and mixes that do not fit."""

import hashlib
import shutil
import tomllib

import pytest

from support.sandbox import snapshot, write_files
from support.toys import PLUGIN, toy_project
from support.wheels import PURE, members, python_312, write_wheel
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata


def test_pins_are_derived_from_the_new_release(toys):
    requirements = {
        "requirements/cuda.txt": "torch==2.14.0\ntorchvision==0.26.0\n",
        "requirements/common.txt": "transformers>=5.16.1,<5.26\nopencv-python-headless>=4.13.0\n",
    }
    toys.release_vllm("0.35.0", requirements)
    toys.build("vllm", "--pin=vllm=latest")
    assert toys.record("vllm")["holds"] == ["torch==2.14.0", "torchvision==0.26.0", "transformers<5.26,>=5.16.1"]
    metadata = next(data for name, data in members(toys.wheel("vllm")).items() if name.endswith("METADATA"))
    assert b"X-Unknown: kept" in metadata and b"Requires-Dist: opencv-python-headless>=4.11.0.86\n" in metadata


@pytest.mark.parametrize(
    ("script", "held", "torch"),
    [
        ("", ["torch==2.14.0", "torchvision==0.26.0"], "2.14.0"),
        ("uv pip install torchvision==0.26.0", ["torch==2.14.0", "torchvision==0.26.0"], "2.14.0"),
        ("uv pip install --no-deps \\\n    torchvision==0.25.0  # not torch==9", ["torchvision==0.25.0"], "2.11.0"),
        ("uv pip install torch==2.11.0+cpu torchvision==0.26.0", ["torch==2.11.0", "torchvision==0.26.0"], "2.11.0"),
    ],
    ids=["none", "the same", "torchvision alone", "both"],
)
def test_the_torch_pair_that_the_plugin_names_is_held(toys, script, held, torch):
    toys.release_vllm("0.32.0", {"requirements/cuda.txt": "torch==2.14.0\ntorchvision==0.26.0\n"})
    write_files(toys.plugin, {"docs/install-vllm-tt.sh": f"{script}\nuv pip install vllm==0.32.0\n"})
    output = toys.build("vllm", "vllm-tt-plugin", "--pin=vllm=0.32.0", "--source=vllm-tt-plugin=plugin")
    assert "does not name torch" not in output
    required = requirements(read_metadata(toys.wheel("tt-serving-stack")))
    assert [line for line in required if line.startswith("torch")] == held
    locked = tomllib.loads((toys.house / "pylock.toml").read_text())["packages"]
    assert [package["version"] for package in locked if package["name"] == "torch"] == [torch]


@pytest.mark.parametrize(("allowed", "transformers"), [(">=5.10,<5.18", "5.12.1"), (">=5.13,<5.18", "5.17.0")])
def test_the_plugins_overrides_and_its_numba_are_held(toys, allowed, transformers):
    for name, version in (("transformers", "5.17.0"), ("numba", "0.61.2"), ("numba", "0.62.0")):
        toys.release(write_wheel(toys.root / "files", {f"{name}.py": ""}, name=name, version=version, tag=PURE))
    script = "uv pip install numba==0.61.2  # for drafts\nuv pip install vllm==0.25.1\n"
    overrides = f"# not transformers==1\nnumpy<2\ntransformers{allowed}\n"
    write_files(toys.plugin, {"docs/install-vllm-tt.sh": script, "docs/vllm-overrides.txt": overrides})
    toys.build("vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin")
    packages = tomllib.loads((toys.house / "pylock.toml").read_text())["packages"]
    locked = {package["name"]: package["version"] for package in packages}
    assert (locked["transformers"], locked["numba"]) == (transformers, "0.61.2")


def test_a_version_that_does_not_exist_is_refused_with_its_neighbours(toys):
    for version in ("0.77.0", "0.79.0", "0.80.0"):
        toys.release_ttnn(version)
    last_line = toys.build("ttnn", "--pin=ttnn=0.78.5", code=1).split("error: ")[1].splitlines()[0]
    assert "no ttnn 0.78.5" in last_line and last_line.endswith("nearest versions: 0.78.0, 0.79.0")


def test_a_needless_edit_is_reported(toys):
    edits = ["opencv-python-headless>=4.11", "transformers>=5.5.3"]
    toys.add_recipes("".join(f'[[recipe.vllm.edit]]\nrequire = "{edit}"\nwhy = "a test"\n' for edit in edits))
    assert "the edit to transformers>=5.5.3 is needless" in toys.build("vllm")
    assert requirements(read_metadata(toys.wheel("vllm"))) == edits
    assert [edit["status"] for edit in toys.record("vllm")["edits"]] == ["applied", "needless"]


def test_a_plugin_for_another_vllm_is_refused_before_any_build(toys):
    write_files(toys.plugin, {"docs/install-vllm-tt.sh": "pip install vllm==0.26.0\n"})
    arguments = ["vllm", "vllm-tt-plugin", "--source=vllm_tt_plugin=plugin"]
    output = toys.build(*arguments, code=1)
    assert "vllm-tt-plugin expects vllm 0.26.0, and the set has vllm 0.25.1" in output and "--pin vllm=0.26.0" in output
    assert not list(toys.cache.glob("shelves/*/build"))
    toys.build(*arguments, "--allow-mismatch")
    assert "expects vllm 0.26.0" in toys.build("vllm", code=1)  # the kept plugin counts too


def test_ttnn_and_the_models_tree_must_be_one_release(toys):
    toys.reach_github()
    toys.release_ttnn("0.80.0")
    assert "--pin tt-metal=0.80.0" in toys.build("--pin=ttnn=0.80.0", code=1)
    toys.commit(toys.metal)
    assert "warning: tt-metal-models expects ttnn 0.78.0" in toys.build(
        "--pin=ttnn=0.80.0", "--pin=tt-metal-models=main"
    )


def test_a_conflict_names_both_sides_and_the_way_to_edit_a_bound(toys):
    toys.add_recipes("[recipe.vllm]\nedit = []\n")
    output = " ".join(toys.build("ttnn", "vllm", code=1).replace("|", "").split())
    assert (
        "numpy<2" in output
        and "opencv-python-headless>=4.13.0" in output
        and not list(toys.cache.glob("shelves/*/build"))
    )
    assert "[[recipe.NAME.edit]]" in output


def test_a_fork_gets_a_true_version_and_may_hold_the_plugin(toys):
    fork = toys.vllm_tree(toys.root / "fork", "0.1.dev1")
    toy_project(fork / "plugins/tt", "vllm-tt-plugin", PLUGIN, version="0.1.0")
    first = toys.commit(fork)
    toys.redirect("git@example.invalid:team/vllm", fork.as_uri())
    assert "has no version tag, so it is called 0.25.1" in toys.build(
        "vllm", "--source=vllm=git@example.invalid:team/vllm"
    )
    assert toys.record("vllm")["version"].startswith(f"0.25.1+empty.guessed.g{first[:7]}.")

    toys.commit(fork, tag="v0.27.0")
    commit = toys.commit(fork)
    url = f"git@example.invalid:team/vllm@{commit[:8]}"
    toys.build(
        "vllm", "vllm-tt-plugin", f"--source=vllm={url}", f"--source=vllm-tt-plugin={url}#subdirectory=plugins/tt"
    )
    assert toys.record("vllm")["version"].startswith(f"0.27.0+empty.g{commit[:7]}.")
    assert toys.record("vllm-tt-plugin")["commit"] == commit


def test_a_version_made_up_for_lack_of_tags_is_refused(toys):
    guess = "import os; os.environ['VLLM_VERSION_OVERRIDE'] = '0.1.dev5'"  # the toy backend obeys it
    write_files(toys.plugin, {"before.py": guess})
    assert "a clone without tags" in toys.build("vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", code=1)


def test_the_wrong_project_is_refused_before_it_is_built(toys):
    assert "is the project ttnn, not vllm-tt-plugin" in toys.build("--source=vllm-tt-plugin=tt-metal", code=2)


def test_a_branch_is_followed(toys):
    source = f"--source=vllm-tt-plugin={toys.plugin.as_uri()}@main"
    toys.build("vllm-tt-plugin", source)
    commit = toys.commit(toys.plugin, {"src/vllm_tt_plugin/new.py": ""})
    assert "because this changed: source.files" in toys.build("vllm-tt-plugin", source)
    assert toys.record("vllm-tt-plugin")["commit"] == commit


def test_uncommitted_changes_are_included_and_marked_and_the_checkout_is_untouched(toys):
    write_files(toys.metal, {"models/common/new.py": "NEW = 1\n"})
    (toys.metal / "models/model_targets.yaml").unlink()
    before = snapshot(toys.metal)
    home = {"HOME": str(toys.root), "TT_WHEELS_PYTHON": str(python_312())}
    toys.build("ttnn", "tt-metal-models", "--source=tt-metal-models=~/tt-metal", env=home)
    assert ".dirty." in toys.record("tt-metal-models")["version"] and snapshot(toys.metal) == before
    assert "models/common/new.py" in members(toys.wheel("tt-metal-models"))


def test_pin_shows_what_is_newer_and_rewrites_a_pin_with_its_comments(toys):
    sha256 = hashlib.sha256(toys.release_ttnn("0.80.0").read_bytes()).hexdigest()
    found = {source["source"]: source for source in toys.json("pin")["sources"]}
    assert (
        found["tt-metal"]["newest"] == "0.80.0" and not found["vllm"]["is_newer"] and found["vllm-tt-plugin"]["problem"]
    )

    file = toys.recipes / "toys.toml"
    file.write_text("# mine\n" + file.read_text().replace('"0.78.0"', '"0.78.0" # why'))
    before = file.read_text()
    toys.run("pin", "ttnn=0.79.0", code=1)
    assert file.read_text() == before
    assert "its patches were not tried" in toys.run("pin", "ttnn=v0.80.0")
    assert file.read_text() == before.replace('"0.78.0" # why\n', f'"0.80.0" # why\nsha256 = "{sha256}"\n')

    toys.reach_github()
    metal, plugin = toys.commit(toys.metal, tag="v0.80.0"), toys.commit(toys.plugin)
    assert "0001-mesh-device-names.py applies" in toys.run("pin", "tt-metal=0.80.0", "vllm_tt_plugin=main")
    assert f'commit = "{metal}"' in file.read_text() and f'commit = "{plugin}"' in file.read_text()


def test_pin_keeps_a_shipped_source_in_the_users_own_folder(toys):
    shutil.rmtree(toys.recipes)
    (toys.recipes / "patches").mkdir(parents=True)
    toys.release_vllm("0.27.0")
    toys.run("pin", "vllm=0.27.0")
    assert "vllm 0.27.0" in toys.run("build", "vllm", "--dry-run") and (toys.recipes / "pins.toml").exists()


def test_diff_compares_wheelhouses_and_wheels(toys):
    toys.build("vllm", "-w", "old")
    toys.release_vllm("0.27.0", {"src/vllm/new.py": "", "src/vllm/__init__.py": ""})
    toys.build("ttnn", "vllm", "--pin=vllm=0.27.0")
    output = toys.run("diff", "old", "wheelhouse")
    for text in (
        "ttnn: added",
        "-> 0.27.0+empty",
        "file added: vllm/new.py",
        "file changed: vllm/__init__.py",
        "requirement added: ttnn==0.78.0",
    ):
        assert text in output
    assert toys.run("diff", toys.wheel("vllm"), toys.wheel("vllm")) == "vllm: the same\n"


def test_a_repository_on_a_plain_file_server_is_fetched(toys):
    toys.git(toys.plugin, "update-server-info")
    toys.env["GIT_NO_LAZY_FETCH"] = "1"  # should the guard fail, git must not start itself without end
    toys.build("vllm-tt-plugin", f"--source=vllm-tt-plugin={toys.server.url}/plugin/.git@main")
    assert toys.record("vllm-tt-plugin")["commit"] == toys.git(toys.plugin, "rev-parse", "HEAD")
    assert not [config for config in toys.cache.rglob(".git/config") if "promisor" in config.read_text()]
