"""`tt-wheels run`, on toys."""

import os
import random
import signal
import subprocess
import sys

import pytest

from support.sandbox import PROJECT, snapshot, write_files
from support.toys import TTNN
from support.wheels import PURE, SCRIPTS, venv_with, write_wheel
from tt_wheels import api
from tt_wheels.tenstorrent.cards import Host

BALLAST = {"demo/ballast": random.Random(0).randbytes(600_000)}  # or a smoke test does not keep the wheel unpacked
SHOW = ["python", "-c", "import demo; print(demo.VALUE)"]


def build_demo(box, value, requires=()):
    write_wheel(box.house, {"demo/__init__.py": f"VALUE = {value}", **BALLAST}, tag=PURE, requires=requires)


def run(box, *arguments, code=0, **options):
    process = box.start("run", *arguments, **options)
    stdout, stderr = process.communicate()
    assert process.returncode == code, stderr
    return stdout, stderr


def test_the_command_gets_the_folder_streams_variables_and_signals_and_gives_the_exit_code(box):
    build_demo(box, 1)
    script = 'read line; echo "$line $PWD $MINE $1"; yes | head -n 1; exit 7'
    process = box.start("run", "--", "sh", "-c", script, "sh", "a $b", env={"MINE": "x"}, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate("typed\n")
    assert (process.returncode, stdout) == (7, f"typed {box.root} x a $b\ny\n") and "Broken pipe" not in stderr

    process = box.start("run", "sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done")
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    assert "install the set" not in process.communicate()[1] and process.returncode == 9
    assert [path.suffix for path in box.house.iterdir()] == [".whl"]


def test_a_rebuilt_wheel_is_followed_and_a_package_that_the_user_added_stays(toys):
    build_demo(toys, 1)
    assert "uv pip install" in run(toys, "absent", code=2)[1]
    run(toys, "uv", "pip", "install", "torch")
    build_demo(toys, 2)
    assert run(toys, "python", "-c", "import demo, torch; print(demo.VALUE)")[0] == "2\n"
    build_demo(toys, 3, requires=["numpy"])
    assert run(toys, "python", "-c", "import demo, numpy; print(demo.VALUE)")[0] == "3\n"


@pytest.mark.parametrize("variable", ["UV_PYTHON", "UV_SYSTEM_PYTHON", "VIRTUAL_ENV"])
def test_a_package_is_added_to_the_set_whichever_python_the_caller_has_chosen(toys, variable):
    build_demo(toys, 1)
    other = venv_with(toys.root / "other")
    values = {"UV_PYTHON": str(other), "UV_SYSTEM_PYTHON": "1", "VIRTUAL_ENV": str(other.parents[1])}
    run(toys, "sh", "-c", "uv pip install torch && python -c 'import torch'", env={variable: values[variable]})
    assert not list(toys.root.glob("other/**/torch.py"))


def test_the_pytest_of_another_python_is_not_started(box):
    build_demo(box, 1)
    write_files(box.root, {"test_it.py": "def test_it(): open('ran', 'w')"})
    run(box, "pytest", "test_it.py", code=2, env={"PATH": f"{SCRIPTS}:{os.environ['PATH']}"})
    assert not (box.root / "ran").exists()


def test_a_run_in_progress_holds_up_no_other_and_keeps_its_files_through_a_rebuild_and_clean(box):
    build_demo(box, 1)
    first = box.start("run", "sh", "-c", 'echo ready; read line; "$@"', "sh", *SHOW, stdin=subprocess.PIPE)
    first.stdout.readline()
    assert run(box, *SHOW)[0] == "1\n"
    build_demo(box, 2)
    assert run(box, *SHOW)[0] == "2\n"
    assert "in use" in box.run("clean", "--all")
    assert first.communicate("\n")[0] == "1\n"


@pytest.mark.slow
def test_an_edit_of_the_venv_reaches_no_cache_and_no_smoke_test(toys):
    build_demo(toys, 1, requires=["numpy"])
    toys.run("smoke", "--up-to=import")
    before = snapshot(toys.cache / "smoke")
    edit = "import demo, numpy\nfor module in demo, numpy: open(module.__file__, 'a').write('\\nharmed')"
    run(toys, "python", "-c", edit)
    run(toys, *SHOW, code=1)
    assert snapshot(toys.cache / "smoke") == before
    assert not [file for file in toys.root.glob("uv/**/*.py") if "harmed" in file.read_text()]
    toys.run("smoke", "--up-to=import")
    run(toys, "sh", "-c", 'rm -r "$VIRTUAL_ENV"')
    assert run(toys, *SHOW)[0] == "1\n"


def test_a_mock_has_its_own_lasting_kernels_and_hides_a_simulator_of_the_user(box):
    write_wheel(box.house, TTNN, name="ttnn", tag=PURE)
    script = 'echo "$MESH_DEVICE ${TT_METAL_MOCK_CLUSTER_DESC_PATH##*/} $TT_METAL_SIMULATOR"; mkdir "$TT_METAL_CACHE"'
    env = {"TT_METAL_SIMULATOR": "mine.so", "TT_METAL_CACHE": str(box.root / "mine")}
    stdout, stderr = run(box, "--mock", "--mesh=n300", "sh", "-c", script, env=env)
    assert stdout == "N300 n300.yaml \n" and "not a card" in stderr and not (box.root / "mine").exists()
    write_wheel(box.house, {**TTNN, "ttnn/kernel.cpp": ""}, name="ttnn", tag=PURE)
    run(box, "--mock", "sh", "-c", 'test -d "$TT_METAL_CACHE"')
    assert "has no mock; use --mesh P150" in box.run("run", "--mock", "--mesh=T3K", "true", code=3)


@pytest.mark.skipif(bool(Host().nodes()), reason="this host has a card")
def test_without_a_card_or_a_stand_in_it_exits_3_before_it_installs(box):
    write_wheel(box.house, TTNN, name="ttnn", tag=PURE)
    output = box.run("run", "true", code=3)
    assert "no card" in output and "--simulate" in output and "install the set" not in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no command"),
        (["--mock", "--simulate", "true"], "exclude each other"),
        (["--mock", "true"], "has no ttnn"),
        (["-w", "absent", "true"], "not a folder"),
    ],
)
def test_bad_input(box, arguments, cause):
    build_demo(box, 1)
    assert cause in box.run("run", *arguments, code=2)


def test_the_api_and_nox_run_in_the_callers_folder(box, monkeypatch):
    build_demo(box, 5)
    monkeypatch.setenv("TT_WHEELS_CACHE", str(box.cache))
    monkeypatch.chdir(box.root)
    write_files(box.root, {"mine.py": "import demo; raise SystemExit(demo.VALUE)"})
    assert api.run(["python", box.root / "mine.py"]).exit_code == 5

    nox = [sys.executable, "-m", "nox", "-f", PROJECT / "noxfile.py", "--no-venv", "--no-install", "-s", "run", "--"]
    env = {**box.env, "PATH": f"{SCRIPTS}:{os.environ['PATH']}"}
    done = subprocess.run(
        [*nox, "-w", "wheelhouse", "--", "python", "mine.py"], env=env, capture_output=True, text=True
    )
    assert "failed with exit code 5" in done.stderr
