"""Show a job's steps on the terminal: a live bar for a person, plain lines for a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from tt_wheels.cli.console import say, warn
from tt_wheels.system.cache.store import new_log_folder
from tt_wheels.system.process import Progress
from tt_wheels.system.reporter import Reporter

_SECONDS_BETWEEN_LINES = 20
_SECONDS_WORTH_TELLING = 5


def _duration(seconds: float) -> str:
    if seconds > 90:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"


class _Estimate:
    """Says how much is left. Its clock starts at the first report, so that setting up does not count."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def text(self, done: float, total: float, is_even: bool) -> str:
        if not is_even:
            return f"step {done:.0f} of {total:.0f}"
        self._first = self._first or (time.monotonic(), done)
        started, done_then = self._first
        if done <= done_then or not total:
            return ""
        left = (time.monotonic() - started) * (total - done) / (done - done_then)
        return f"about {_duration(left)} left"


class _LiveBars:
    """One display with a bar for each step that is running. It is hidden while no step runs."""

    def __init__(self) -> None:
        from rich import console, progress

        self._lock = threading.Lock()
        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
        )

    @contextlib.contextmanager
    def show(self, title: str) -> Iterator[Progress]:
        started = time.monotonic()
        with self._lock:
            task = self._bars.add_task(title, total=None, left="")
            self._bars.start()
        estimate = _Estimate()

        def report(done: float, total: float, is_even: bool = True) -> None:
            self._bars.update(task, completed=done, total=total or None, left=estimate.text(done, total, is_even))

        try:
            yield report
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()
        say(f"{title} ({time.monotonic() - started:.1f} s)", err=True)


@contextlib.contextmanager
def _plain_progress(title: str) -> Iterator[Progress]:
    started = time.monotonic()
    shown = started

    estimate = _Estimate()

    def report(done: float, total: float, is_even: bool = True) -> None:
        nonlocal shown
        left = estimate.text(done, total, is_even)
        if left and time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            share = f"{done / total:.0%}, " if is_even else ""
            say(f"  {title}: {share}{left}", err=True)

    say(title, err=True)
    yield report
    seconds = time.monotonic() - started
    if seconds > _SECONDS_WORTH_TELLING:
        say(f"  {title}: done ({seconds:.1f} s)", err=True)


class ConsoleReporter(Reporter):
    def __init__(self) -> None:
        super().__init__(new_log_folder())
        self._live: _LiveBars | None = None
        if sys.stderr.isatty():
            self._live = _LiveBars()

    def note(self, text: str) -> None:
        say(text, err=True)

    def show_warning(self, text: str) -> None:
        warn(text)

    def show(self, title: str) -> contextlib.AbstractContextManager[Progress]:
        if self._live:
            return self._live.show(title)
        return _plain_progress(title)
