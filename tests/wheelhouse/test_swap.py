"""Whatever stops a swap, and wherever, the folder holds the old set or the new one."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from support.sandbox import lack, snapshot, write_files
from tt_wheels.errors import Error
from tt_wheels.system import stopping
from tt_wheels.system.files import hashes_under
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import Manifest

OLD = {"a-1.whl": "a1", "same-1.whl": "s", "pylock.toml": "old", "dependencies/d-1.whl": "d1"}
NEW = {"a-2.whl": "a2", "same-1.whl": "s", "pylock.toml": "new", "simple/a/index.html": "page"}
EVIDENCE = {"evidence/run.json": "{}"}
CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir")
DELIVERED, FAILED, INTERRUPTED, NOT_REACHED = 0, 1, 130, 99


def deliver(folder, files, extra=None, before_commit=lambda: None):
    with Wheelhouse.opened(folder, Reporter(folder.parent / "logs"), create=True) as house, house.staging() as staging:
        hashes = hashes_under(write_files(staging, files))
        write_files(staging, extra or {})
        before_commit()
        house.commit(staging, Manifest(complete=True, python="3.12", hardware=None, wheels=[], files=hashes))


def next_command(folder):
    with Wheelhouse.opened(folder, Reporter(folder.parent / "logs")):
        pass


def visible(folder):
    return {path: content for path, content in snapshot(folder).items() if not path.parts[0].startswith(".")}


def sums_are_true(folder):
    return subprocess.run(["sha256sum", "--check", "--quiet", "--strict", "SHA256SUMS"], cwd=folder).returncode == 0


@pytest.fixture
def sets(tmp_path):
    """A folder with the old set and a file of the user's, and how it looks after the swap."""
    old = write_files(tmp_path / "old", {"notes.txt": "mine"})
    deliver(old, OLD)
    new = shutil.copytree(old, tmp_path / "new")
    deliver(new, NEW, EVIDENCE)
    assert {str(path) for path in visible(new)} == {*NEW, *EVIDENCE, "notes.txt", "manifest.json", "SHA256SUMS"}
    return old, new


def disturbed_swap(folder, first, count, disturb, changes=CHANGES):
    """In a child, call `disturb` before `count` file operations, from the `first`. Returns how the child ended."""
    seen = []

    def hook(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in changes or is_write:
            seen.append(event)
            if first < len(seen) <= first + count:
                disturb()

    child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = 2
    try:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
        stopping.stop_as_on_ctrl_c()
        deliver(folder, NEW, EVIDENCE, lambda: sys.addaudithook(hook))
        code = DELIVERED if len(seen) > first else NOT_REACHED
    except (Error, OSError):
        code = FAILED
    except KeyboardInterrupt:
        code = INTERRUPTED
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def each_disturbed_swap(old, count, disturb):
    for first in itertools.count():
        folder = shutil.copytree(old, old.with_name(f"at-{first}"))
        code = disturbed_swap(folder, first, count, disturb)
        if code == NOT_REACHED:
            assert first > 30
            return
        assert sums_are_true(folder) and list(folder.glob("a-*.whl")), first
        yield folder, code


def fail():
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def test_a_failed_operation_leaves_the_old_set_or_the_new(sets):
    old, new = sets
    codes = set()
    for folder, code in each_disturbed_swap(old, 1, fail):
        codes.add(code)
        expected = {DELIVERED: new, FAILED: old}[code]
        assert visible(folder) == visible(expected), folder
        next_command(folder)
        assert snapshot(folder) == snapshot(expected), folder
    assert codes == {DELIVERED, FAILED}


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 1000])
def test_a_disk_that_goes_on_failing_leaves_what_the_next_command_can_finish(sets, count):
    old, new = sets
    for folder, _ in each_disturbed_swap(old, count, fail):
        next_command(folder)
        assert snapshot(folder) in (snapshot(old), snapshot(new)), folder


def test_a_disk_that_fills_and_stays_full_leaves_one_whole_set(sets):
    """Links, renames and deletions still work there, and no file can be written."""

    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old, new = sets
    for first in itertools.count():
        folder = shutil.copytree(old, old.with_name(f"at-{first}"))
        code = disturbed_swap(folder, first, 1000, fill, changes=())
        assert visible(folder) == visible(old if code == FAILED else new), first
        if code == NOT_REACHED:
            break
    assert first > 1


def test_a_signal_waits_for_the_swap(sets):
    old, new = sets
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    for folder, code in each_disturbed_swap(old, 1, lambda: signal.raise_signal(signals[0])):
        assert code == INTERRUPTED, signals[0]
        assert snapshot(folder) in (snapshot(old), snapshot(new)), folder
        signals.append(signals.pop(0))


def test_after_sigkill_the_next_command_finishes_the_swap(sets):
    old, new = sets
    for folder, code in each_disturbed_swap(old, 1, lambda: signal.raise_signal(signal.SIGKILL)):
        assert code == -signal.SIGKILL
        had_begun = visible(folder) != visible(old)
        next_command(folder)
        assert snapshot(folder) == snapshot(new) or (not had_begun and snapshot(folder) == snapshot(old)), folder


def test_evidence_may_lie_on_another_disk(sets):
    old, _ = sets
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        if Path(elsewhere).stat().st_dev == old.stat().st_dev:
            lack("there is no second disk")
        (old / "evidence").symlink_to(elsewhere)
        deliver(old, NEW, EVIDENCE)
        assert snapshot(Path(elsewhere)) == {Path("run.json"): b"{}"} and sums_are_true(old)


def test_evidence_that_cannot_be_written_leaves_the_old_set(sets):
    old, _ = sets
    before = snapshot(write_files(old, {"evidence": "a file, which even root cannot enter"}))
    with pytest.raises(Error, match="evidence"):
        deliver(old, NEW, EVIDENCE)
    assert snapshot(old) == before


def test_the_users_own_hidden_folders_stay(sets):
    old, _ = sets
    mine = {".staging/draft.txt": "mine", ".incoming/upload.txt": "mine"}
    deliver(write_files(old, mine), NEW)
    assert all((old / name).exists() for name in mine)
    assert json.loads((old / "manifest.json").read_text())["files"].keys() == NEW.keys()
