"""Report a job's steps and warnings without printing them."""

import contextlib
import itertools
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from tt_wheels.system import owned
from tt_wheels.system.causes import note_step
from tt_wheels.system.process import Progress, Runner, no_progress
from tt_wheels.system.redact import conceal
from tt_wheels.system.stopping import stop_if_asked


class Reporter:
    """Gives each step a log file. The command line subclasses it to show steps and notes."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.warnings: list[str] = []
        self.remarks: list[str] = []
        self._numbers = itertools.count(1)
        self._logs_lock = threading.Lock()

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        text = conceal(text)
        if text not in self.warnings:
            self.warnings.append(text)
            self.show_warning(text)

    def remark(self, text: str) -> None:
        """Warn now, and again in the closing report: something was left out, guessed or ignored."""
        text = conceal(text)
        self.warn(text)
        if text not in self.remarks:
            self.remarks.append(text)

    def show_warning(self, text: str) -> None:
        pass

    def show(self, title: str) -> contextlib.AbstractContextManager[Progress]:
        return contextlib.nullcontext(no_progress)

    def runner(self, title: str) -> Runner:
        """Return a runner with a log, for work too quick to be shown as a step."""
        with self._logs_lock:
            if not self.logs.exists():
                self.logs.mkdir(parents=True, exist_ok=True)
                owned.tag(self.logs)
        slug = re.sub(r"[^\w.]+", "-", conceal(title))[:60]
        return Runner(self.logs / f"{next(self._numbers):02}-{slug}.log")

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Runner]:
        stop_if_asked()
        log = self.runner(title).log
        try:
            with self.show(conceal(title)) as progress:
                yield Runner(log, progress)
        except Exception as error:
            note_step(error, title, log)
            raise
