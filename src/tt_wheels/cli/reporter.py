"""Show a job's steps on the terminal: a live bar for a person, plain lines for a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from tt_wheels.cli.console import say, warn
from tt_wheels.host.cache import new_log_folder
from tt_wheels.host.process import Progress
from tt_wheels.host.reporter import Reporter

_SECONDS_BETWEEN_LINES = 20
_SECONDS_WORTH_TELLING = 5


@contextlib.contextmanager
def _live_progress(title: str) -> Iterator[Progress]:
    from rich import console, progress

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        speed_estimate_period=600,
    )
    started = time.monotonic()
    with bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
    say(f"{title} ({time.monotonic() - started:.1f} s)", err=True)


def _duration(seconds: float) -> str:
    if seconds > 90:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"


@contextlib.contextmanager
def _plain_progress(title: str) -> Iterator[Progress]:
    started = time.monotonic()
    shown = started

    def report(done: float, total: float) -> None:
        nonlocal shown
        now = time.monotonic()
        if done and total and now - shown > _SECONDS_BETWEEN_LINES:
            shown = now
            left = (now - started) * (total - done) / done
            say(f"  {done / total:.0%}, about {_duration(left)} left", err=True)

    say(title, err=True)
    yield report
    seconds = time.monotonic() - started
    if seconds > _SECONDS_WORTH_TELLING:
        say(f"  done ({seconds:.1f} s)", err=True)


class ConsoleReporter(Reporter):
    def __init__(self) -> None:
        super().__init__(new_log_folder())

    def note(self, text: str) -> None:
        say(text, err=True)

    def warn(self, text: str) -> None:
        super().warn(text)
        warn(text)

    def show(self, title: str) -> contextlib.AbstractContextManager[Progress]:
        if sys.stderr.isatty():
            return _live_progress(title)
        return _plain_progress(title)
