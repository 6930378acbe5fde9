"""The far end of an ssh session: it keeps a folder for us, runs one command, and leaves nothing running.

This file is sent as text, to a Python that has only its standard library. Orders and answers are lines of JSON.
A connection can be lost without a word, so the client also sends empty lines for as long as it lives.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import platform
import queue
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
import venv
from pathlib import Path
from typing import Any, NoReturn

MARK = "tt-wheels says: "
"""Tells our answers from the output of a login script."""
_GRACE_SECONDS = 20
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36


def _answer(**fields: object) -> None:
    os.write(1, f"\n{MARK}{json.dumps(fields)}\n".encode())


def _stop(signum: int, frame: object) -> NoReturn:
    for each in _STOPPING:  # tidying up must not be cut short
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _listen(orders: queue.Queue[bytes], silence: float) -> None:
    """Queue the client's lines. When it hangs up or falls silent, stop as on Ctrl-C."""
    pending = b""
    with contextlib.suppress(OSError):
        while select.select([0], [], [], silence)[0]:
            chunk = os.read(0, 65536)
            if not chunk:
                break
            *lines, pending = (pending + chunk).split(b"\n")
            for line in filter(None, lines):
                orders.put(line)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _cache_root() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("TT_WHEELS_CACHE") or f"{caches}/tt-wheels"
    return Path(root).expanduser().resolve()


def _lock_folder(tag_name: str, tag_text: str) -> Path:
    """Lock and return our folder. It is a part of the cache like any other, so `tt-wheels clean` knows it."""
    root = _cache_root()
    (root / "locks").mkdir(parents=True, exist_ok=True)
    lock = os.open(root / "locks/ssh_copy", os.O_RDWR | os.O_CREAT, 0o644)  # held until this process ends
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.write(2, b"waiting for another run of this user on that machine\n")
        fcntl.flock(lock, fcntl.LOCK_EX)

    folder = root / "ssh/copy"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    tag = folder / tag_name
    if not any(folder.iterdir()):
        tag.write_text(tag_text)
    if not tag.is_file() or tag.read_text(errors="replace") != tag_text:
        raise FileExistsError(f"{folder} holds files that tt-wheels did not write")
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir(exist_ok=True)
    return folder


def _make_venv(folder: Path, libraries: Path) -> Path:
    """Make a venv that has `libraries` on its path. PYTHONPATH would leak into the wheels under test."""
    venv.create(folder, clear=True, symlinks=True)
    site_packages = next(folder.glob("lib/python*/site-packages"))
    (site_packages / "libraries.pth").write_text(os.path.relpath(libraries, site_packages))
    (folder / "bin/uv").symlink_to(libraries / "bin/uv")
    return folder / "bin/python"


def _children() -> list[int]:
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.append(int(entry.name))
    return found


def _kill_descendants() -> None:
    """Kill every process that is left. Each orphan becomes our child, even a daemon that has left its session."""
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _run(folder: Path, order: dict[str, Any], orders: queue.Queue[bytes]) -> int:
    python = _make_venv(folder / "venv", Path(order["libraries"]))
    command = [str(python), "-I", *order["arguments"]]
    env = {**os.environ, **order["env"]}
    child = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, start_new_session=True)
    try:
        assert child.stdin
        with contextlib.suppress(BrokenPipeError), child.stdin:
            child.stdin.write(order["input"].encode())
        while child.poll() is None and orders.empty():  # the only order that can come now is to interrupt it
            time.sleep(0.05)
    finally:
        child.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
    return child.returncode


def main(tag_name: str, tag_text: str, silence: float) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for signum in _STOPPING:
        signal.signal(signum, _stop)
    orders: queue.Queue[bytes] = queue.Queue()
    try:
        threading.Thread(target=_listen, args=[orders, silence], daemon=True).start()
        folder = _lock_folder(tag_name, tag_text)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        _answer(folder=str(folder), python=python, cpu=platform.machine(), has_rsync=bool(shutil.which("rsync")))
        code = _run(folder, json.loads(orders.get()), orders)
        _kill_descendants()
        _answer(code=code)
        while True:  # the folder stays ours until the client has fetched the results and hung up
            orders.get()
    except KeyboardInterrupt:
        pass
    except OSError as error:
        _answer(error=str(error))
    finally:
        for signum in _STOPPING:
            signal.signal(signum, signal.SIG_IGN)
        _kill_descendants()
