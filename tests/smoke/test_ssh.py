"""`smoke --ssh`, against a real sshd on loopback and as another user."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest

from support.sandbox import Sandbox, snapshot, wait_for, write_files
from support.servers import serving_folder
from support.sshd import other_machine
from support.toys import Toys
from support.wheels import PURE, write_wheel
from tt_wheels.cli.smoke import smoke
from tt_wheels.errors import BadInput, MissingOnHost, Unreachable
from tt_wheels.smoke.ssh import connection
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter

TOKEN = "hf_not_a_real_token_1234"
PUBLISH = ["publish", "--folder=site", "--require=import", "--allow-private-index"]
TEXT = "a 'b' $(c); *"
REPORTS_WHAT_IT_GOT = """
import getpass, hashlib, json, os, pathlib
token = os.environ["HF_TOKEN"].encode()  # a running check has other variables
home = pathlib.Path.home()
def test_what_arrived(venv):
    options = venv.request.options
    commands = b""
    for file in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            commands += file.read_bytes()
        except OSError:
            pass
    assert token not in commands
    seen = {"user": getpass.getuser(), "token": hashlib.sha256(token).hexdigest(), **options.model_dump()}
    seen["shapes"] = pathlib.Path(options.shapes).read_text()
    (home / "seen.json").write_text(json.dumps(seen))
"""
STARTS_A_DAEMON_AND_HANGS = """
import subprocess, time
subprocess.Popen(["sleep", "601"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
time.sleep(600)
"""


@pytest.fixture(scope="module")
def machine():
    with other_machine("3.12") as made:
        yield made


@pytest.fixture
def here(box, machine):
    """Unlike the toys, it reaches the index that has tt-wheels' own libraries."""
    box.env["PATH"] = machine.path
    return box


@pytest.fixture
def reporter(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", machine.path)
    return Reporter(tmp_path / "logs")


def bytes_sent(output):
    number, unit = re.search(r"sent ([\d.]+) (\w+)", output).groups()
    return float(number) * {"kB": 1e3, "MB": 1e6}[unit]


def wait_for_daemon(machine):
    wait_for(lambda: "sleep 601 " in machine.processes().values())


@pytest.mark.slow
def test_a_set_is_tested_there_and_its_evidence_lets_it_be_published(machine, tmp_path):
    with serving_folder(tmp_path) as index:
        toys = Toys(tmp_path, index.url)
        toys.reach_github()
        toys.build()
        toys.run(*PUBLISH, code=1)

        here = Sandbox(tmp_path)
        here.env |= {"PATH": machine.path, "HF_TOKEN": TOKEN}
        write_files(toys.recipes, {"checks/test_import.py": REPORTS_WHAT_IT_GOT, "checks/.env": TOKEN})
        write_files(tmp_path, {f"{TEXT}.toml": "my shapes", "wheelhouse/notes.txt": TOKEN})
        options = ["--up-to=import", "--timeout=77", f"--serve-arg={TEXT}", f"--shapes={TEXT}.toml"]
        process = here.start("smoke", "--ssh=card", "--recipes=recipes", "--json", *options, env={"MESH_DEVICE": "1x2"})
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert "card:   import" in stderr

    report = json.loads(stdout)
    assert [Path(tmp_path, report["file"])] == list(toys.house.glob("evidence/*.json"))
    assert {check["name"]: check["status"] for check in report["levels"][1]["checks"]}["what arrived"] == "passed"
    toys.run(*PUBLISH)
    assert list(tmp_path.glob("site/**/ttnn-*.whl"))

    seen = json.loads((machine.home / "seen.json").read_text())
    assert (seen["user"], seen["timeout"], seen["shapes"]) == (machine.user, 77, "my shapes")
    assert (seen["mesh"], seen["serve_args"]) == ("1x2", [TEXT])
    assert seen["token"] == hashlib.sha256(TOKEN.encode()).hexdigest()
    assert not [name for name, data in snapshot(machine.home).items() if TOKEN.encode() in data]
    wait_for(lambda: not machine.processes(), 5)


@pytest.mark.slow
def test_exit_codes_and_logs_come_back_and_only_changes_are_sent(here, machine):
    ballast = {"ballast": os.urandom(3_000_000)}
    write_wheel(here.house, {**ballast, "demo.py": "raise OSError('no good')"}, tag=PURE)
    output = here.run("smoke", "--ssh=card", code=1)
    assert "no good" in output and bytes_sent(output) > 3e6
    assert machine.root.name in next(here.cache.glob("logs/*/remote/smoke-imports.log")).read_text()

    # A run that sends no wheels must not cost the copy of them.
    assert "no/venv is not a virtual environment" in here.run("smoke", "--ssh=card", "--venv=no/venv", code=2)

    shutil.rmtree(here.house)
    wheel = write_wheel(here.house, {**ballast, "demo.py": ""}, version="2.0", tag=PURE)
    output = here.run("smoke", "--ssh=card", "--require=device", code=3)
    assert "device was required" in output and bytes_sent(output) < 2e5
    assert [path.name for path in machine.copy.glob("in/wheelhouse/*")] == [wheel.name]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["Ctrl-C", "ssh dies"])
def test_nothing_is_left_running(here, machine, how):
    write_wheel(here.house, {"demo.py": STARTS_A_DAEMON_AND_HANGS}, tag=PURE)
    process = here.start("smoke", "--ssh=card", "--only=import", start_new_session=True)
    wait_for_daemon(machine)
    if how == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
        assert process.returncode == 130
        assert all(command.startswith("sshd") for command in machine.processes().values())
        (file,) = here.house.glob("evidence/*.json")
        causes = [level["cause"] for level in json.loads(file.read_text())["levels"]]
        assert causes[:3] == [None, "interrupted", "not asked for"]
    else:
        os.kill(ssh_started_by(process.pid), signal.SIGKILL)
        assert "connection to card was lost" in process.communicate()[1] and process.returncode == 3
        assert not list(here.house.glob("evidence/*"))
    wait_for(lambda: not machine.processes(), 30)


def ssh_started_by(parent):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            status = (entry / "status").read_text()
            if status.startswith("Name:\tssh\n") and f"\nPPid:\t{parent}\n" in status:
                return int(entry.name)
    raise AssertionError("no ssh is running")


@pytest.mark.slow
def test_a_connection_that_falls_silent_ends_the_run_there(machine, reporter, monkeypatch):
    """As when a laptop's lid is closed: no packet tells the other side."""
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 2)
    with connection.connected("card", "3.12", reporter) as remote, ThreadPoolExecutor() as pool:
        run = pool.submit(remote.run_python, ["-c", STARTS_A_DAEMON_AND_HANGS], libraries=Path("/"), stdin="", env={})
        wait_for_daemon(machine)
        time.sleep(2.5)
        assert not run.done(), "a quiet test on a good connection must go on"
        client = ssh_started_by(os.getpid())
        os.kill(client, signal.SIGSTOP)
        try:
            wait_for(lambda: all(command.startswith("sshd") for command in machine.processes().values()), 30)
        finally:
            os.kill(client, signal.SIGCONT)
        assert isinstance(run.exception(), Unreachable)


@pytest.mark.slow
def test_a_change_that_keeps_size_and_time_is_sent_with_progress(machine, reporter, tmp_path):
    shown = []
    with connection.connected(f"ssh://{machine.user}@card", "3.12", reporter) as remote:
        for text in ("old", "new"):
            os.utime(write_files(tmp_path / "tree/part", {TEXT: text}) / TEXT, (1, 1))
            remote.send(Runner(progress=lambda done, total: shown.append(done / total)), tmp_path / "tree")
        assert snapshot(remote.inbox / "part") == {Path(TEXT): b"new"}
    assert 1 in shown


def test_a_folder_that_is_not_ours_is_left_alone(machine, reporter):
    with connection.connected("card", "3.12", reporter):
        pass
    tag = machine.copy / "CACHEDIR.TAG"
    tag.rename(machine.copy / "out/theirs")
    try:
        with pytest.raises(MissingOnHost, match="did not write"), connection.connected("card", "3.12", reporter):
            pass
    finally:
        (machine.copy / "out/theirs").rename(tag)


@pytest.mark.parametrize(("host", "cause"), [("bare", "no Python 3.11 or newer"), ("closed", "cannot start")])
def test_a_machine_that_cannot_run_it_is_named(reporter, host, cause):
    with pytest.raises(MissingOnHost, match=cause), connection.connected(host, "3.10", reporter):
        pass


@pytest.mark.parametrize("host", ["-V", "", "me@-V", "card -p 22", "card;true", "$(true)", "card\n"])
def test_a_host_is_only_a_name(host):
    with pytest.raises(BadInput):
        connection.check_host(host)


def test_every_option_that_names_a_path_is_known_to_travel():
    """Other options travel inside the job. A new file must also be packed, in smoke/ssh/remote_test.py."""
    paths = {option.name for option in smoke.params if isinstance(option.type, click.Path)}
    assert paths == {"folder", "shapes", "simulator", "evidence", "recipes"}
