"""Stop the threads of one run, with their commands and their waits, and leave other runs of the process alone."""

import contextlib
import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from tt_wheels.system import watchdog

T = TypeVar("T")

POLL_SECONDS = 0.05


class Stopped(BaseException):
    """Ends a thread whose work is no longer wanted. Like an interrupt, it is no error to be handled."""


class Group:
    """Threads that are stopped together. Stopping a group also stops the groups that its threads have made."""

    def __init__(self) -> None:
        self._outer = _groups.get()
        self.is_stopped = False
        self.sessions: set[int] = set()

    def join(self) -> None:
        """Put the calling thread into this group."""
        _groups.set((*self._outer, self))

    def stop(self) -> None:
        self.is_stopped = True
        for session in list(self.sessions):
            watchdog.end_session(session)


_groups: contextvars.ContextVar[tuple[Group, ...]] = contextvars.ContextVar("groups", default=())


def stop_if_asked() -> None:
    if any(group.is_stopped for group in _groups.get()):
        raise Stopped


@contextlib.contextmanager
def ended_on_stop(session: int) -> Iterator[None]:
    groups = _groups.get()
    for group in groups:
        group.sessions.add(session)
    try:
        stop_if_asked()
        yield
        stop_if_asked()
    finally:
        for group in groups:
            group.sessions.discard(session)


def sleep(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        stop_if_asked()
        time.sleep(POLL_SECONDS)


def abandon_on_stop(work: Callable[[], T]) -> T:
    """Run work that may block where nothing can wake it, such as on a silent server. A stop does not wait for it."""
    result: Future[T] = Future()
    group = Group()

    def run() -> None:
        group.join()
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([result], POLL_SECONDS).done:
            stop_if_asked()
        return result.result()
    finally:
        group.stop()


_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_as_on_ctrl_c() -> None:
    """Have SIGINT, SIGTERM and SIGHUP raise KeyboardInterrupt, so that the run tidies up as it ends."""
    for signum in _STOPPING:
        is_under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(signum, signal.default_int_handler)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Hold back stopping signals until the block has ended."""
    if threading.current_thread() is not threading.main_thread():  # only that thread is ever interrupted
        yield
        return
    arrived: list[int] = []
    handlers = {}
    try:
        for signum in _STOPPING:
            handlers[signum] = signal.signal(signum, lambda number, frame: arrived.append(number))
        yield
    finally:
        for signum, handler in handlers.items():
            signal.signal(signum, handler)
        for number in arrived:
            signal.raise_signal(number)
