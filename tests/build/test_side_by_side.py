"""Recipes are built at once, and the dependencies are downloaded meanwhile."""

import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from support.sandbox import processes_in, wait_for
from support.toys import toy_project

WAITS = """
import pathlib, time
pathlib.Path({root!r}, {own!r}).touch()
deadline = time.monotonic() + 100
while not list(pathlib.Path({root!r}).glob({awaited!r})):
    assert time.monotonic() < deadline
    time.sleep(0.02)
{then}
"""


def add_projects(toys, **plans):
    """Each build leaves a mark, waits for a file, and then runs its code."""
    recipes = ""
    for name, (awaited, then) in plans.items():
        script = WAITS.format(root=str(toys.root), own=f"{name}.started", awaited=awaited, then=then)
        toy_project(toys.root / name, name, {"before.py": script}, requires=["pandas"])
        recipes += f'[source.{name}]\npath = "../{name}"\n[recipe.{name}]\n'
    toys.add_recipes(recipes)


@pytest.mark.slow
def test_two_builds_and_the_download_overlap_and_a_terminal_shows_each(toys):
    add_projects(toys, one=("two.started", ""), two=("uv/archive-*/*/pandas.py", ""))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tt_wheels", "build", "one", "two", "--up-to=install"]
    env = {**toys.env, "TERM": "xterm"}
    process = subprocess.Popen(command, cwd=toys.root, env=env, stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # at the end of the output
        while True:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert process.wait() == 0, shown
    text = re.sub(rb"\x1b\[[\d;?]*[A-Za-z]", b"\n", shown)  # any escape code may come right before a line
    finished = set(re.findall(rb"(\w[\w: ]+) \(\d+\.\d s\)", text))
    assert {b"one: build the wheel", b"two: build the wheel"} < finished


def test_a_failure_stops_the_other_builds_and_is_the_one_shown(toys):
    add_projects(toys, one=("two.started", "raise SystemExit('no luck')"), two=("never", ""))
    output = toys.build("two", "one", code=1)
    assert "| no luck" in output and output.count("error:") == 1 and "AssertionError" not in output
    assert not processes_in(toys.root) and not list(toys.house.glob("*.whl"))
    assert not (toys.cache / "shelves/two/build/last.json").exists()


def test_an_interrupt_stops_every_build(toys):
    add_projects(toys, one=("never", ""), two=("never", ""))
    process = toys.start("build", "one", "two", "--no-smoke")
    wait_for(lambda: len(list(toys.root.glob("*.started"))) == 2)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in output and not processes_in(toys.root)


def test_each_backends_warnings_go_into_its_own_log(toys):
    warn = "import warnings; warnings.warn('odd in {}')"
    after_the_first = "cache/shelves/one/build/last.json"
    add_projects(toys, one=("two.started", warn.format("one")), two=(after_the_first, warn.format("two")))
    assert "odd in" not in toys.build("one", "two")
    for name in ("one", "two"):
        (log,) = toys.cache.glob(f"logs/*/*-{name}-build-the-wheel.log")
        assert set(re.findall(r"odd in (\w+)", log.read_text())) == {name}
