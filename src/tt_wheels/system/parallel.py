"""Work side by side, in threads that wait for child processes and downloads, or hash and compress."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from tt_wheels.system import stopping

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        self._group = stopping.Group()
        super().__init__(max(count, 1), initializer=self._group.join)

    def stop(self) -> None:
        """End the commands and the waits of this pool's threads, and let each thread tidy up."""
        self.shutdown(wait=False, cancel_futures=True)
        self._group.stop()
        self.shutdown()


@contextlib.contextmanager
def threads(count: int) -> Iterator[Pool]:
    """Wait for the pool's work after the block, or stop it if the block fails or is interrupted."""
    pool = Pool(count)
    try:
        yield pool
        pool.shutdown()
    except BaseException:
        pool.stop()
        raise


def for_each(work: Callable[[Item], Result], items: Sequence[Item], at_once: int) -> list[Result]:
    """Run `work` on each item, and return the results in order. The first failure stops the rest, and is raised."""
    with threads(at_once) as pool:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
    return [future.result() for future in futures]


def cores() -> int:
    return len(os.sched_getaffinity(0))


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `for_each`, for thousands of short jobs: each core's thread takes the next item itself."""
    waiting = iter(enumerate(items))
    results: dict[int, Result] = {}

    def work_through(_: int) -> None:
        for number, item in waiting:
            stopping.stop_if_asked()
            results[number] = work(item)

    count = min(cores(), len(items))
    for_each(work_through, range(count), count)
    return [results[number] for number in range(len(items))]
