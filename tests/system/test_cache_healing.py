"""Whatever is damaged in the cache is made again, and whatever changes on the host is seen."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading

import pytest

from support.own_project import OwnProject
from support.sandbox import need, snapshot, wait_for, write_files
from support.toys import TTNN
from support.wheels import gcc, members
from tt_wheels.network.download import download
from tt_wheels.system import parallel
from tt_wheels.system.cache.store import RECIPES, CachePart
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter

BALLAST = {"ttnn/ballast": random.Random(0).randbytes(600_000)}  # so that the wheel is kept unpacked
DOWNLOADS = f"""
from pathlib import Path
from {download.__module__} import download
from {parallel.__name__} import for_each
from {Runner.__module__} import Runner
for_each(lambda url: download(Runner(), url, Path("file"), {{{{}}}}), ["http://127.0.0.1:{{port}}/file"], 1)
"""


def cut_short(path):
    if path.is_file():
        content = path.read_bytes()
        path.unlink()  # it may be a hard link into the wheelhouse
        path.write_bytes(content[: len(content) // 2])


def remove_some(path):
    if path.is_file() and path.name != "CACHEDIR.TAG" and sum(path.name.encode()) % 2:
        path.unlink()


def make_read_only(path):
    if path.parent.name != "locks":
        path.chmod(path.stat().st_mode & ~0o222)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [cut_short, remove_some, make_read_only])
def test_a_cache_that_is_damaged_all_over_gives_the_same_set(toys, damage):
    toys.reach_github()
    toys.release_ttnn("0.90.0", {**TTNN, **BALLAST})
    build = ["build", "--up-to=import", "--pin=ttnn=0.90.0", "--allow-mismatch"]
    toys.run(*build)
    for path in list(toys.cache.glob("*/*/**/*")):
        if not path.is_symlink():
            damage(path)

    as_a_user = []
    if os.geteuid() == 0:
        need("setpriv")
        as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner", "--inh-caps=-all"]
    for arguments in ([*build, "--require=import", "-w", "again"], ["clean", "--all"]):
        command = [*as_a_user, sys.executable, "-m", "tt_wheels", *arguments]
        done = subprocess.run(command, cwd=toys.root, env=toys.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert (toys.root / "again/SHA256SUMS").read_text() == (toys.house / "SHA256SUMS").read_text()
    assert not list(toys.cache.rglob("*.whl"))


def test_a_failed_builds_half_made_venv_and_read_only_folders_stop_nothing(box, monkeypatch):
    project = OwnProject(box, monkeypatch)
    write_files(project.folder, {"before.py": "import os; os.makedirs('go/mod'); os.chmod('go', 0o555); 1 / 0"})
    project.command(code=1)
    next(box.cache.rglob("pyvenv.cfg")).unlink()
    (project.folder / "before.py").unlink()
    project.command()
    assert "demo/__init__.py" in members(box.wheel("demo"))


@pytest.mark.parametrize("change", ["the link moves", "an earlier folder gains it", "a copy for newer CPUs"])
def test_the_library_that_the_loader_would_now_find_is_vendored(box, monkeypatch, change):
    def install(folder, number):
        file = gcc(box.root / folder / f"libanswer.so.1.{number}", f"int n = {number};", "-Wl,-soname,libanswer.so.1")
        link = file.with_name("libanswer.so.1")
        link.unlink(missing_ok=True)
        link.symlink_to(file.name)
        return link

    project = OwnProject(box, monkeypatch)
    gcc(project.folder / "src/demo/libask.so", "", needs=[install("late", 1)])
    project.write_recipe(recipe=f'repair.lib-dirs = ["{box.root}/early", "{box.root}/late"]')
    before = project.shipped()
    folders = {"the link moves": "late", "an earlier folder gains it": "early"}
    install(folders.get(change, "late/glibc-hwcaps/x86-64-v3"), 2)
    assert project.shipped() == project.shipped(cache=box.root / "cold") != before


@pytest.mark.parametrize("ref", ["", "@main", "@COMMIT"])
def test_a_new_tag_on_the_same_commit_reaches_the_build(box, monkeypatch, ref):
    project = OwnProject(box, monkeypatch)
    tell = "import subprocess; subprocess.run(['git', 'tag'], stdout=open('src/demo/tags', 'w'))"
    commit = box.commit(project.folder, {"before.py": tell}, tag="v1.0")
    sources = [f"demo={project.folder}{ref.replace('COMMIT', commit)}"]
    assert project.shipped(sources=sources)["demo/tags"] == b"v1.0\n"
    box.git(project.folder, "tag", "v1.1")
    box.git(project.folder, "tag", "--delete", "v1.0")
    assert project.shipped(sources=sources)["demo/tags"] == b"v1.1\n"


def interrupted(process, is_waiting):
    wait_for(is_waiting)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=10)
    return process.returncode


def test_ctrl_c_ends_a_workers_wait_for_a_lock(toys):
    toys.reach_github()
    toys.build("vllm-tt-plugin")
    toys.run("clean", "vllm-tt-plugin")
    (clone,) = toys.cache.glob("shelves/git_*")
    before = snapshot(toys.house)
    with CachePart(toys.cache, RECIPES, clone.name).locked(Reporter(toys.root)):
        process = toys.start("build", "vllm-tt-plugin", "--no-smoke")
        assert interrupted(process, lambda: "waiting" in process.stderr.readline()) == 130
    assert snapshot(toys.house) == before


def test_ctrl_c_ends_a_workers_wait_for_a_silent_server(toys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        write_files(toys.root, {"wait.py": DOWNLOADS.format(port=server.getsockname()[1])})
        process = subprocess.Popen([sys.executable, "wait.py"], cwd=toys.root, env=toys.env, stderr=subprocess.PIPE)
        with server.accept()[0]:
            assert interrupted(process, lambda: True) == -signal.SIGINT


def test_stopping_one_pool_leaves_another_alone(tmp_path):
    flag = tmp_path / "go on"
    started = threading.Barrier(3)

    def wait():
        with Runner().start(["sh", "-c", 'until [ -e "$0" ]; do sleep 0.02; done', flag]) as process:
            started.wait()
            return process.handle.wait()

    with parallel.threads(1) as healthy:
        result = healthy.submit(wait)
        with pytest.raises(ZeroDivisionError), parallel.threads(1) as failing:
            stopped = failing.submit(wait)
            started.wait()
            raise ZeroDivisionError
        flag.touch()
    assert result.result() == 0 and stopped.exception()
