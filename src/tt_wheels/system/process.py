"""Run commands, log their output, and end every process that they start."""

import contextlib
import functools
import io
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.system import excerpt, stopping, watchdog
from tt_wheels.system.redact import conceal, hidden

Command = Sequence[str | Path]


class Progress(Protocol):
    def __call__(self, done: float, total: float, is_even: bool = True) -> None:
        """`is_even` says that equal parts of the work take equal time."""


def no_progress(done: float, total: float, is_even: bool = True) -> None:
    pass


@dataclass
class Process:
    command: list[str]
    handle: subprocess.Popen[bytes]
    timed_out: bool = False
    lines: list[str] = field(default_factory=list)
    """Both streams, in the order of arrival."""
    stdout_lines: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.handle.returncode == 0 and not self.timed_out

    @property
    def stdout(self) -> str:
        return "".join(self.stdout_lines)

    @property
    def output(self) -> str:
        return conceal("".join(self.lines)).strip()

    @property
    def tail(self) -> str:
        return "\n".join(self.output.splitlines()[-excerpt.LINES :])

    @property
    def ending(self) -> str:
        code = self.handle.returncode
        if self.timed_out:
            return "passed its deadline and was killed"
        if code < 0:
            names = {int(known): known.name for known in signal.Signals}
            return f"was killed by {names.get(-code, f'signal {-code}')} ({signal.strsignal(-code)})"
        return f"exited with {code}"

    def failure(self, next_step: str = "") -> Failed:
        error = Failed(f"{Path(self.command[0]).name} {self.ending}", next_step)
        error.excerpt = excerpt.cause_in(self.output)
        return error


_starting_watchdog = threading.Lock()


@functools.cache
def _watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",  # it outlives the run by a moment, and must not hold the user's folder
        bufsize=0,
        start_new_session=True,
    )


def _tell_watchdog(session: int) -> None:
    with _starting_watchdog:
        pipe = _watchdog().stdin
    if pipe:
        with contextlib.suppress(BrokenPipeError):  # the run can go on after someone has killed the watchdog
            pipe.write(b"%d\n" % session)


@dataclass(frozen=True)
class Runner:
    """Runs the commands of one step, and keeps their output in its log."""

    log: Path | None = None
    progress: Progress = no_progress

    def write(self, text: str) -> None:
        if self.log:
            # A full disk must not stall a child on its pipe; the child reports it soon enough.
            with contextlib.suppress(OSError), self.log.open("a", errors="replace") as log:
                log.write(conceal(text))

    def _read(self, process: Process, pipe: IO[bytes], on_line: Callable[[str], None]) -> None:
        # A carriage return ends a line too, and is kept: it is how progress is printed.
        with io.TextIOWrapper(pipe, encoding="utf-8", errors="surrogateescape", newline="") as lines:
            for line in lines:
                process.lines.append(line)
                if pipe is process.handle.stdout:
                    process.stdout_lines.append(line)
                self.write(line)
                on_line(line)

    @contextlib.contextmanager
    def start(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] = lambda line: None,
    ) -> Iterator[Process]:
        """Keep a command running for the block; nothing that it started survives the block."""
        arguments = [str(argument) for argument in command]
        self.write(f"$ {shlex.join(hidden(arguments))}\n")
        with _starting_watchdog:
            _watchdog()
        try:
            handle = subprocess.Popen(
                arguments,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                umask=0o022,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise MissingOnHost(
                f"cannot run {error.filename}: {error.strerror}",
                "Install it; `tt-wheels doctor` lists what is missing on this host.",
            ) from None
        process = Process(arguments, handle)
        readers = []
        for pipe in (handle.stdout, handle.stderr):
            reader = threading.Thread(target=self._read, args=[process, pipe, on_line], daemon=True)
            readers.append(reader)
        try:
            _tell_watchdog(handle.pid)
            with stopping.ended_on_stop(handle.pid):
                for reader in readers:
                    reader.start()
                yield process
        finally:
            watchdog.end_session(handle.pid)
            handle.poll()
            _tell_watchdog(handle.pid)
            for reader in readers:
                if reader.is_alive():
                    reader.join(5)  # a daemon that left the session may hold the pipe for ever

    def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] = lambda line: None,
        timeout: float | None = None,
        check: bool = True,
    ) -> Process:
        with self.start(command, cwd=cwd, env=env, on_line=on_line) as process:
            try:
                process.handle.wait(timeout)
            except subprocess.TimeoutExpired:
                process.timed_out = True
        if check and not process.ok:
            raise process.failure()
        return process
