"""Today's code honours each release: its flags, exit codes, JSON keys and stored files.

Both versions are driven through the command line alone, on the release's own toy projects.
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support.released import RELEASES, User, commands_of, install_release, json_breaks, make_toys
from support.servers import serving_folder, serving_model
from support.wheels import gcc, write_wheel

PUBLISH = "publish --require=import --allow-private-index"

# In order, since the later ones use the wheelhouse of the earlier. Each has the release's exit code.
SCENARIOS = {
    "build --dry-run --json": 0,
    "build --up-to=import --json": 0,
    "build no-such-recipe": 2,
    "build --no-smoke --require=import": 2,
    "build vllm --pin=vllm=9.9 --no-smoke -w other": 1,
    "verify --json": 0,
    "verify ../damaged --json": 1,
    "verify ../plugin": 2,
    f"{PUBLISH} --folder=site --json": 0,
    "publish --folder=refused": 1,
    "index -o index": 0,
    "diff wheelhouse site --json": 0,
    "smoke --up-to=mock --require=mock --evidence=elsewhere --json": 1,
    "smoke --url={server} --bench --shapes={shapes} --evidence=elsewhere --json": 0,
    "build vllm-tt-plugin --source=vllm-tt-plugin=https://github.com/no/such@main --strict --no-smoke -w other": 3,
    "build pyyaml --recipes={release}/examples/pyyaml --dry-run --json": 0,
    "audit {demo} --json": 1,
    "repair {demo} -w repaired --json": 0,
    "repair ../gitconfig": 2,
    "patch ../tt-metal --check --json": 1,
    "pin --json": 0,
    "doctor --root=../plugin --json": None,  # 0 or 3, by the tools of this host
    "clean --json": 0,
}


@pytest.fixture(
    scope="module", params=[pytest.param(commit, marks=pytest.mark.xdist_group(commit)) for commit in RELEASES]
)
def release(request, tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"), request.param)


@pytest.fixture(scope="module")
def users(release, tmp_path_factory):
    """A user of the release and one of today's code, each with a cache, who share the toy projects."""
    root = tmp_path_factory.mktemp("toys")
    with serving_folder(root) as server:
        env = make_toys(release, root, server.url)
        made = []
        for name, python in [("then", release.python), ("now", Path(sys.executable))]:
            (root / name).mkdir()
            user = User(python, root / name, env)
            made.append(user.with_env(TT_WHEELS_CACHE=str(root / name / "cache")))
        yield made


def unrepaired_wheel(folder):
    library = gcc(folder / "lib/libouter.so.1", "int outer(void) { return 1; }")
    code = "int outer(void); int inner(void) { return outer(); }"
    module = gcc(folder / "inner.so", code, needs=[library], rpath=library.parent)
    return write_wheel(folder, {"demo/inner.so": module})


@pytest.fixture(scope="module")
def outcomes(release, users):
    """What each scenario gave under the release, and what it gives today."""
    root = users[0].folder.parent
    shutil.copytree(release.tree / "tests/formats/1", root / "damaged")  # a manifest without its wheels
    demo = unrepaired_wheel(root / "demo")

    (shapes,) = release.tree.rglob("bench.toml")

    def play(user):
        results = {}
        for scenario in SCENARIOS:
            words = [
                word.format(server=server.url, release=release.tree, demo=demo, shapes=shapes)
                for word in scenario.split()
            ]
            results[scenario] = user.attempt(*words)
        return results

    with serving_model() as server:
        return list(map(play, users))


@pytest.fixture
def upgraded(release, users, outcomes, tmp_path):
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


def test_every_command_flag_and_variable_is_still_accepted(release):
    old_commands = commands_of(release.python)
    new_commands = commands_of(sys.executable)
    assert old_commands["build"]["--jobs"]["variables"] == ["CMAKE_BUILD_PARALLEL_LEVEL"]
    for command, parameters in old_commands.items():
        assert command in new_commands
        for name, old in parameters.items():
            where = f"{command} {name}"
            new = new_commands[command].get(name)
            assert new, f"{where} is gone"
            assert new["count"] == old["count"], where
            assert old["required"] or not new["required"], where
            if name.startswith("-"):
                assert new["repeats"] or not old["repeats"], where
                assert set(old["variables"]) <= set(new["variables"]), where
                assert not new["choices"] or set(old["choices"]) <= set(new["choices"]), where
        for name in new_commands[command].keys() - parameters.keys():
            assert not new_commands[command][name]["required"], f"{command} {name} is new and required"


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_scenario_keeps_its_exit_code_and_its_json(outcomes, scenario):
    old, new = (results[scenario] for results in outcomes)
    assert SCENARIOS[scenario] in (old.code, None), old.stderr
    assert new.code == old.code, new.stderr + new.stdout
    if "--json" in scenario:
        assert json_breaks(old.json, new.json) == []


def test_stored_files_keep_their_names_and_keys(users, outcomes):
    then, now = (user.folder / "wheelhouse" for user in users)
    for file in then.glob("[!.]*"):
        assert file.suffix == ".whl" or (now / file.name).exists()
    for pattern in ("manifest.json", "evidence/*.json"):
        (old,) = then.glob(pattern)
        (new,) = now.glob(pattern)
        assert json_breaks(json.loads(old.read_text()), json.loads(new.read_text())) == []


def test_the_releases_bench_shapes_are_all_read(outcomes):
    (scenario,) = [scenario for scenario in SCENARIOS if "--shapes" in scenario]
    shapes = [(row["input"], row["output"], row["concurrency"]) for row in outcomes[1][scenario].json["bench"]]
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


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ({"a": [{"b": 2.5, "more": 1}], "levels": [{"level": "x"}, {"level": "y"}], "more": 1}, False),
        ({"a": [{"c": 1}], "levels": [{"level": "x"}]}, True),
        ({"a": [{"b": "1"}], "levels": [{"level": "x"}]}, True),
        ({"a": [], "levels": [{"level": "x"}]}, True),
        ({"a": [{"b": 1}], "levels": [{"level": "y"}, {"level": "x"}]}, False),
        ({"a": [{"b": 1}], "levels": [{"level": "y"}]}, True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(new, is_break):
    old = {"a": [{"b": 1}], "levels": [{"level": "x"}]}
    assert bool(json_breaks(old, new)) == is_break
