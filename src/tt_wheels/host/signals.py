"""The signals that ask a run to stop."""

import contextlib
import signal
from collections.abc import Iterator

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_as_on_ctrl_c() -> None:
    """Have each raise KeyboardInterrupt, so that the run tidies up as it ends."""
    for signum in _STOPPING:
        is_under_nohup = signum == signal.SIGHUP and signal.getsignal(signum) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(signum, signal.default_int_handler)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """A signal that arrives in the block takes effect after it."""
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
