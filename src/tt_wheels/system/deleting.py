"""Delete a large folder in many threads.

Many disks, such as a virtual one that is mounted with `discard`, make each deletion wait for the device. Those
waits overlap, so threads delete a source tree several times as fast as `shutil.rmtree` does.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_THREADS = 32


def _delete(folder: str, files: list[str]) -> None:
    with contextlib.suppress(OSError):  # it is read-only, holds a link, or another thread is still at work inside
        for name in files:
            os.unlink(f"{folder}/{name}")  # noqa: PTH108 (for 200,000 files)
        Path(folder).rmdir()


@contextlib.contextmanager
def deleting_most_of(top: Path) -> Iterator[None]:
    """Delete in the background, and wait for that after the block. The caller removes the little that is left."""
    folders = os.walk(top, topdown=False)
    walking = threading.Lock()

    def work() -> None:
        while True:
            with walking:
                found = next(folders, None)
            if not found:
                return
            folder, _, files = found
            _delete(folder, files)

    # Plain threads, since a pool takes no more work once Python has begun to exit.
    threads = [threading.Thread(target=work) for _ in range(_THREADS)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        for thread in threads:
            thread.join()
