"""End a command together with everything that it started.

Each command leads its own session. A process group is not enough: Ninja gives each compiler a
new one. Run as a script, this file outlives its parent just long enough to end the sessions that
a SIGKILL orphaned.
"""

import contextlib
import os
import signal
import sys
import time

GRACE_SECONDS = 8


def members(session: int) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (faster, and this runs after every command)
        with contextlib.suppress(OSError):
            if os.getsid(int(name)) == session:
                with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123 (pathlib would double the script's start)
                    state = stat.read().rpartition(b")")[2].split()[0]
                if state != b"Z":
                    found.append(int(name))
    return found


def end_session(session: int) -> None:
    # SIGINT first, so that Ninja saves its log and cibuildwheel removes its container.
    for signum in (signal.SIGINT, signal.SIGKILL):
        signalled: set[int] = set()
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            alive = set(members(session))
            if not alive:
                return
            for pid in alive - signalled:
                with contextlib.suppress(OSError):
                    os.kill(pid, signum)
            signalled |= alive
            time.sleep(0.02)


if __name__ == "__main__":
    running: set[int] = set()
    for line in sys.stdin:  # the parent names each session twice: as it starts and as it ends
        running ^= {int(line)}
    for orphan in running:
        end_session(orphan)
