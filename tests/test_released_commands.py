"""Today's code honours the last release's flags, exit codes and JSON keys, as that release honoured the one before.

Both versions are driven through the command line alone, on the release's own toy projects.
"""

import json
import shutil
import sys

import pytest

from support.released import PUBLISH, RELEASES, commands_of, install_release, json_breaks, two_users
from support.servers import serving_model
from support.wheels import gcc, write_wheel

pytestmark = pytest.mark.xdist_group("released-commands")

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


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"), RELEASES[-1])


@pytest.fixture(scope="module")
def users(release, tmp_path_factory):
    with two_users(release, tmp_path_factory.mktemp("toys")) as made:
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_scenario_keeps_its_exit_code_and_its_json(outcomes, scenario):
    old, new = (results[scenario] for results in outcomes)
    assert SCENARIOS[scenario] in (old.code, None), old.stderr
    assert new.code == old.code, new.stderr + new.stdout
    if "--json" in scenario:
        assert json_breaks(old.json, new.json) == []


@pytest.mark.slow
def test_stored_files_keep_their_names_and_keys(users, outcomes):
    then, now = (user.folder / "wheelhouse" for user in users)
    for file in then.glob("[!.]*"):
        assert file.suffix == ".whl" or (now / file.name).exists()
    for pattern in ("manifest.json", "evidence/*.json"):
        (old,) = then.glob(pattern)
        (new,) = now.glob(pattern)
        assert json_breaks(json.loads(old.read_text()), json.loads(new.read_text())) == []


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
