"""Work side by side, in threads that mostly wait for child processes and downloads."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from tt_wheels.host import process

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextlib.contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """If the block fails or is interrupted, every command of this run is ended, and each thread tidies up."""
    pool = ThreadPoolExecutor(max(count, 1))
    try:
        yield pool
        pool.shutdown()
    except BaseException:
        with process.all_stopped():
            pool.shutdown(cancel_futures=True)
        raise


def for_each(work: Callable[[Item], Result], items: Sequence[Item], at_once: int) -> list[Result]:
    """The results in the items' order. The first failure stops the rest, and is raised."""
    with threads(at_once) as pool:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
    return [future.result() for future in futures]
