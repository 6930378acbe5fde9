"""Show a job's steps on the terminal: a live bar for a person, plain lines for a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from tt_wheels.cli.console import say, warn
from tt_wheels.host.cache import new_log_folder
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.process import Progress

_PLAIN_PROGRESS_SECONDS = 20


@contextlib.contextmanager
def _live_progress(title: str) -> Iterator[Progress]:
    from rich import console, progress

    columns = [
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
    ]
    columns += [progress.TaskProgressColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()]
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


@contextlib.contextmanager
def _plain_progress(title: str) -> Iterator[Progress]:
    started = shown = time.monotonic()

    def report(done: float, total: float) -> None:
        nonlocal shown
        now = time.monotonic()
        if done and total and now - shown > _PLAIN_PROGRESS_SECONDS:
            shown, left = now, (now - started) * (total - done) / done
            say(
                f"  {done / total:.0%}, about {f'{left / 60:.0f} min' if left > 90 else f'{left:.0f} s'} left", err=True
            )

    say(title, err=True)
    yield report


class ConsoleReporter(Reporter):
    def __init__(self) -> None:
        super().__init__(new_log_folder())

    def note(self, text: str) -> None:
        say(text, err=True)

    def warn(self, text: str) -> None:
        super().warn(text)
        warn(text)

    @contextlib.contextmanager
    def show(self, title: str) -> Iterator[Progress]:
        started, is_live = time.monotonic(), sys.stderr.isatty()
        with (_live_progress if is_live else _plain_progress)(title) as progress:
            yield progress
        seconds = time.monotonic() - started
        if is_live or seconds > 5:
            say(f"{title if is_live else '  done'} ({seconds:.1f} s)", err=True)
