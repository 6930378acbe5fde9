"""We delete only what we can show that we wrote, and we do delete that."""

import os
import signal
import subprocess
import sys

import pytest

from support.sandbox import lack, need, snapshot, wait_for, write_files
from support.wheels import PURE, write_wheel
from tt_wheels.errors import BadInput
from tt_wheels.system import owned
from tt_wheels.system.cache.prune import prune
from tt_wheels.system.cache.store import RECIPES, CachePart
from tt_wheels.system.reporter import Reporter

USERS_OWN = [
    "logs/training/run.log",
    "logs/20240101-120000-1/loss.log",
    "scratch/thesis/draft.tex",
    "scratch/tmpabcd1234/data.csv",
    "scratch/tt-wheels-notes/todo.txt",
    "shelves/books/work/novel/one.txt",
    "other/tool/CACHEDIR.TAG",
]


def test_clean_takes_one_recipe_or_all_and_never_the_users_files(toys):
    mine = snapshot(write_files(toys.cache, dict.fromkeys(USERS_OWN, "mine")))
    toys.run("clean", "--all")
    assert snapshot(toys.cache) == mine

    toys.build("ttnn", "vllm")
    toys.run("clean", "books", code=2)
    toys.run("clean", "VLLM")
    assert not list(toys.cache.glob("shelves/vllm/*/*/")) and list(toys.cache.glob("shelves/ttnn/**/*.whl"))
    toys.run("clean", "--all")
    assert not list(toys.cache.rglob("*.whl")) and len(list(toys.cache.glob("logs/*"))) == 2
    assert mine.items() <= snapshot(toys.cache).items()


def test_a_folder_of_the_users_is_not_taken_over(tmp_path):
    write_files(tmp_path, {"shelves/books/work/novel/one.txt": "mine"})
    with pytest.raises(BadInput), CachePart(tmp_path, RECIPES, "books").locked(Reporter(tmp_path)):
        pass
    assert prune(tmp_path, 0) == []


def test_a_new_area_is_cleaned_unless_it_is_in_use(tmp_path):
    part = CachePart(tmp_path, "clones", "one")
    with part.locked(Reporter(tmp_path)):
        write_files(part.folder, {"file": "content"})
        assert [row.in_use for row in prune(tmp_path, 0)] == [True] and (part.folder / "file").exists()
    assert [row.name for row in prune(tmp_path, 0)] == ["clones"] and not part.folder.exists()


def test_what_a_killed_run_left_is_swept_up_and_what_a_live_one_uses_is_not(box):
    code = """
import pathlib, sys, time
from tt_wheels.system import owned
with owned.temporary_folder(pathlib.Path("tmp")), owned.whole_file(pathlib.Path("out/big.whl")) as file:
    file.write(bytes(100_000))
    print(flush=True)
    time.sleep(600)
"""
    mine = snapshot(write_files(box.root, {"tmp/tt-wheels-mine/file": "mine", "out/.mine.part": "mine"}) / "tmp")
    wheel = write_wheel(box.root / "in", {"demo.py": ""}, tag=PURE)
    env = {"TMPDIR": str(box.root / "tmp")}
    with subprocess.Popen([sys.executable, "-c", code], cwd=box.root, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            box.run("repair", wheel, "-w", "out", env=env)
            assert list(box.root.glob(f"tmp/*/{owned.TAG}")) and len(list(box.root.glob("out/*.part"))) == 2
        finally:
            writer.kill()
    (box.root / "out" / wheel.name).unlink()
    box.run("repair", wheel, "-w", "out", env=env)
    assert snapshot(box.root / "tmp") == mine
    assert [path.name for path in box.root.glob("out/*.part")] == [".mine.part"]


@pytest.mark.slow
@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_hang_up_is_as_sigterm_except_under_nohup(box, under_nohup):
    started = box.root / "started"
    code = f"import os, time\nopen({str(started)!r}, 'w')\nwhile os.path.exists({str(started)!r}): time.sleep(0.05)"
    write_wheel(box.house, {"demo.py": code}, tag=PURE)
    (box.root / "tmp").mkdir()
    inherited = signal.SIG_IGN if under_nohup else signal.SIG_DFL
    env = {"TMPDIR": str(box.root / "tmp")}
    process = box.start("smoke", env=env, preexec_fn=lambda: signal.signal(signal.SIGHUP, inherited))
    wait_for(started.exists)
    process.send_signal(signal.SIGHUP)
    started.unlink()
    process.communicate()
    assert process.returncode == (0 if under_nohup else 130)
    assert not list(box.root.glob("tmp/tt-wheels*")) and not list(box.cache.glob("scratch/*"))


def test_a_second_user_is_told_that_a_cache_is_one_users(toys):
    need("setpriv")
    if os.geteuid():
        lack("giving files to another user needs root")
    toys.build("vllm")
    subprocess.run(["chown", "-R", "12345", toys.cache], check=True)
    before = snapshot(toys.cache)
    without_roots_powers = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    command = [*without_roots_powers, sys.executable, "-m", "tt_wheels", "build", "vllm", "--no-smoke"]
    second = subprocess.run(command, cwd=toys.root, env=toys.env, capture_output=True, text=True)
    assert second.returncode == 2 and "Another user has written to this cache" in second.stderr
    assert snapshot(toys.cache) == before
