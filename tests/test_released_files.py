"""Today's code opens the files that each release stored.

Both versions are driven through the command line alone, on the release's own toy projects.
"""

import json
import shutil
from dataclasses import replace

import pytest

from support.released import PUBLISH, RELEASES, install_release, two_users
from support.servers import serving_model

pytestmark = pytest.mark.slow


@pytest.fixture(
    scope="module", params=[pytest.param(commit, marks=pytest.mark.xdist_group(commit)) for commit in RELEASES]
)
def release(request, tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"), request.param)


@pytest.fixture(scope="module")
def users(release, tmp_path_factory):
    with two_users(release, tmp_path_factory.mktemp("toys")) as made:
        yield made


@pytest.fixture(scope="module")
def stored(users):
    then, _ = users
    then.json("build", "--up-to=import")
    then.json(*PUBLISH.split(), "--folder=site")
    assert then.attempt("smoke", "--up-to=mock", "--require=mock", "--evidence=elsewhere").code == 1
    with serving_model() as server:
        then.json("smoke", f"--url={server.url}", "--evidence=elsewhere")


@pytest.fixture
def upgraded(release, users, stored, tmp_path):
    """Today's code, in a copy of all that the release left: its wheelhouse, its site and its cache.

    The release's recipes and patches are laid over today's, since a wheel whose recipe has changed is rightly stale.
    """
    then, now = users
    folder = shutil.copytree(then.folder, tmp_path / "home", symlinks=True)
    if not any(folder.glob("cache/*/*/CACHEDIR.TAG")):  # the changelog's upgrade step
        shutil.rmtree(folder / "cache")
    recipes = tmp_path / "recipes"
    shutil.copytree(release.tree / "patches", recipes / "patches")
    for file in release.tree.glob("recipes/*.toml"):
        shutil.copy(file, recipes)
    return replace(now, folder=folder).with_env(
        TT_WHEELS_CACHE=str(folder / "cache"),
        TT_WHEELS_RECIPES=f"{recipes}:{now.env['TT_WHEELS_RECIPES']}",
    )


def wheels_in(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    return {wheel["name"]: wheel["sha256"] for wheel in manifest["wheels"]}


def test_the_releases_bench_shapes_are_all_read(release, upgraded):
    (file,) = release.tree.rglob("bench.toml")
    with serving_model() as server:
        report = upgraded.json("smoke", f"--url={server.url}", "--bench", f"--shapes={file}", "--evidence=elsewhere")
    shapes = [(row["input"], row["output"], row["concurrency"]) for row in report["bench"]]
    assert shapes == [(1024, 128, 1), (1024, 128, 7), (2048, 128, 1), (4096, 128, 1), (128, 1024, 1)]


def test_the_releases_wheelhouse_and_site_verify_and_publish(upgraded):
    for folder in ("wheelhouse", "site"):
        verdict = upgraded.json("verify", folder)
        assert verdict["complete"]
        assert [level["status"] for level in verdict["levels"][:2]] == ["passed", "passed"]
    for target in ("site", "new-site"):
        upgraded.json(*PUBLISH.split(), "--folder", target)
        upgraded.json("verify", target)
        assert wheels_in(upgraded.folder / target) == wheels_in(upgraded.folder / "wheelhouse")


def test_a_failure_in_the_releases_evidence_stands(upgraded):
    """The release found that the toy ttnn has no mock."""
    shutil.copytree(upgraded.folder / "elsewhere", upgraded.folder / "wheelhouse/evidence", dirs_exist_ok=True)
    outcome = upgraded.attempt("verify", "--json")
    assert outcome.code == 1
    assert [level["level"] for level in outcome.json["levels"] if level["status"] == "failed"] == ["mock"]


def test_the_releases_wheelhouse_can_be_rebuilt(upgraded):
    """Newer code may write other bytes. It must get as far as comparing them."""
    outcome = upgraded.attempt("verify", "--rebuild", "--json")
    assert outcome.stdout, outcome.stderr
    problems = outcome.json["problems"]
    assert outcome.code == int(bool(problems))
    assert not problems or "rebuild" in problems[0]


def test_one_recipe_is_built_on_the_releases_wheelhouse_and_the_others_stay(upgraded, users):
    house = upgraded.folder / "wheelhouse"
    before = wheels_in(house)
    plugin = shutil.copytree(users[0].folder.parent / "plugin", upgraded.folder / "plugin")
    (plugin / "src/vllm_tt_plugin/added.py").write_text("")
    upgraded.json("build", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", "--no-smoke")
    after = wheels_in(house)
    assert after.keys() == before.keys()
    assert {name for name in before if after[name] != before[name]} == {"vllm-tt-plugin", "tt-serving-stack"}
    assert upgraded.json("verify")["complete"]


def test_the_releases_cache_and_recipe_files_build_a_set_and_the_cache_can_be_cleaned(upgraded):
    built = upgraded.json("build", "--no-smoke", "-w", "fresh")
    assert built["manifest"]["complete"]
    assert list(upgraded.folder.glob("cache/**/*.whl"))
    upgraded.json("clean", "--all")
    assert not list(upgraded.folder.glob("cache/**/*.whl"))
