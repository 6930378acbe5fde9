"""Reach another machine through the system's ssh and rsync, so that the user's own config and keys work."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tt_wheels.errors import BadInput, Error, MissingOnHost, Unreachable
from tt_wheels.smoke.ssh import far_end
from tt_wheels.system import owned
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter
from tt_wheels.system.tools import install_command

SILENCE_SECONDS = 60
"""After so long without a sign of life, each side takes the other for gone."""
_SECONDS_TO_HANG_UP = 30
_PYTHONS = ("3.14", "3.13", "3.12", "3.11")
"""The versions that tt-wheels itself runs on."""
_NO_PYTHON = 97
_HOST = re.compile(r"(?!-)(?!.*@-)[\w.@:/%+\[\]-]+")
_PROGRESS = re.compile(r"^\s*[\d,.]+\s+(\d+)%")
_BYTES_SENT = re.compile(r"^Total bytes sent: (\d+)", re.MULTILINE)

# One line, without ! or a backslash, so that csh and fish hand it to sh unchanged. Its arguments are versions.
_START_PYTHON = (
    "for version; do "
    'for python in "$TT_WHEELS_PYTHON" "python$version" "$HOME/.local/bin/python$version" '
    '"${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python '
    '"$HOME/.local/share/uv/python/cpython-$version"*/bin/python; do '
    '"$python" -IS -c "import sys; sys.exit(sys.version_info < (3, 11))" </dev/null 2>/dev/null && '
    'exec "$python" -I -c "import json; exec(json.loads(input()))"; '
    f"done; done; exit {_NO_PYTHON}"
)
# rsync would take the output of a login script for its own protocol, so all is dropped up to this line.
_RSYNC_STARTS = "tt-wheels-starts-rsync"
_SKIP_LOGIN_OUTPUT = f'"$@" | {{ while read -r line && [ "$line" != {_RSYNC_STARTS} ]; do :; done; exec cat; }}'


def check_host(host: str) -> None:
    """Raise unless `host` is a plain name. ssh takes a leading - for an option, and a ProxyCommand uses a shell."""
    if not _HOST.fullmatch(host):
        raise BadInput(
            f"--ssh {host!r} is not the name of a machine",
            "Write HOST, USER@HOST or ssh://USER@HOST:PORT. Options for ssh go in ~/.ssh/config.",
        )


class _Session:
    """The ssh process that talks to far_end.py. It keeps the terminal, where ssh may ask for a password."""

    def __init__(self, host: str, command: list[str], reporter: Reporter) -> None:
        self.host = host
        self.reporter = reporter
        self.is_logged_in = False
        self._closed = threading.Event()
        self._writing = threading.Lock()
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Ctrl-C is for us alone: we hang up, and ssh must stay to tell when all has ended there.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        )
        self._relay = threading.Thread(target=self._show_progress, args=[self._process.stderr], daemon=True)
        self._relay.start()

    def _show_progress(self, stderr: IO[bytes]) -> None:
        for line in stderr:
            self.reporter.note(f"{self.host}: {line.decode(errors='replace').rstrip()}")

    def _write(self, line: str) -> None:
        pipe = self._process.stdin
        # If ssh has gone, `receive` says so.
        with self._writing, contextlib.suppress(BrokenPipeError):
            if pipe and not pipe.closed:
                pipe.write(line.encode() + b"\n")
                pipe.flush()

    def send(self, message: object) -> None:
        self._write(json.dumps(message))

    def keep_alive(self) -> None:
        while not self._closed.wait(SILENCE_SECONDS / 10):
            self._write("")

    def receive(self) -> dict[str, Any]:
        for raw in self._process.stdout or []:
            line = raw.decode(errors="replace")
            if not line.startswith(far_end.MARK):
                continue
            self.is_logged_in = True
            answer: dict[str, Any] = json.loads(line.removeprefix(far_end.MARK))
            if "error" in answer:
                raise MissingOnHost(
                    f"{self.host}: {answer['error']}", "Fix that, or name another folder in TT_WHEELS_CACHE there."
                )
            return answer
        raise self._why_it_ended()

    def _why_it_ended(self) -> Error:
        if self._process.wait() == _NO_PYTHON:
            return MissingOnHost(
                f"{self.host} has no Python {_PYTHONS[-1]} or newer, which tt-wheels itself needs",
                "Install one there, beside the set's own if that is older, or name one in TT_WHEELS_PYTHON there.",
            )
        if self.is_logged_in:
            return Unreachable(
                f"the connection to {self.host} was lost", "The test stops there by itself. Run it again."
            )
        return Unreachable(f"cannot start a command on {self.host}", f"Check that `ssh {self.host} true` works.")

    def close(self) -> None:
        self._closed.set()
        try:
            if self.is_logged_in:
                with self._writing, contextlib.suppress(BrokenPipeError):
                    if self._process.stdin:
                        self._process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_SECONDS_TO_HANG_UP)
        finally:
            self._process.terminate()
            self._process.wait()
            self._relay.join(1)  # a ProxyCommand may hold the pipe for longer


@dataclass(frozen=True)
class Remote:
    """A folder on another machine, which is locked for this run."""

    host: str
    folder: Path
    target: Target
    """The Python that `run_python` starts, and its CPU."""
    _ssh: list[str]
    _session: _Session

    @property
    def inbox(self) -> Path:
        return self.folder / "in"

    @property
    def outbox(self) -> Path:
        """Return the folder for the results, which starts empty."""
        return self.folder / "out"

    def _rsync(self, runner: Runner, *arguments: str) -> str:
        """Run rsync. Its rules for hosts and remote paths differ by release, so it is shown neither.

        It runs RSH HOST PROGRAM. RSH names the real host, and the "host" `cd` starts the command that ssh is given.
        """
        ssh = [*self._ssh, "-o", "ControlMaster=no", "-o", "ClearAllForwardings=yes", "--", self.host]
        remote_shell = ["sh", "-c", _SKIP_LOGIN_OUTPUT, "sh", *ssh]
        command = [
            "rsync",
            f"--rsh={shlex.join(remote_shell)}",
            "--blocking-io",  # which cat needs
            f"--rsync-path={shlex.quote(str(self.folder))} && echo && echo {_RSYNC_STARTS} && rsync",
            f"--timeout={SILENCE_SECONDS}",
            "--recursive",
            *arguments,
        ]

        def on_line(line: str) -> None:
            done = _PROGRESS.match(line)
            if done:
                runner.progress(int(done[1]), 100)

        process = runner.run(command, on_line=on_line, check=False)
        if not process.ok:
            error = Unreachable(f"rsync {process.ending}", "Fix that and run it again: the copy will resume.")
            on_stdout = set(process.stdout_lines)  # progress and statistics
            error.excerpt = "".join(line for line in process.lines if line not in on_stdout).strip()
            raise error
        return process.stdout

    def send(self, runner: Runner, tree: Path) -> int:
        """Mirror each folder of `tree` in the inbox, following links. Return the number of bytes sent."""
        options = [
            "--copy-links",
            "--checksum",  # a rebuilt wheel may have the size and the time of the last one
            "--perms",
            "--chmod=u+w,go=",
            "--partial",
            "--fuzzy",  # a wheel's next version starts from the last
            "--delete-delay",
            "--filter=-p __pycache__/",
            "--filter=- /own/**/.*",  # such as .env, or an editor's lock
            "--info=progress2,stats2",
            "--no-inc-recursive",
            "--no-human-readable",
        ]
        folders = map(str, sorted(tree.iterdir()))
        output = self._rsync(runner, *options, *folders, f"cd:{self.inbox.name}/")
        return sum(map(int, _BYTES_SENT.findall(output)))

    def fetch(self, runner: Runner, destination: Path) -> None:
        self._rsync(runner, f"cd:{self.outbox.name}/", f"{destination}/")

    def run_python(
        self, arguments: Sequence[str], *, libraries: Path, stdin: str, env: Mapping[str, str]
    ) -> int | None:
        """Run Python there, and return its exit code, or None after an interrupt. `stdin` and `env` touch no file."""
        self._session.send({"arguments": arguments, "libraries": str(libraries), "input": stdin, "env": env})
        try:
            return int(self._session.receive()["code"])
        except KeyboardInterrupt:  # stay connected, to fetch what it has finished
            self._session.send("interrupt")
            with contextlib.suppress(Error):
                self._session.receive()
            return None


def _far_end_source() -> str:
    arguments = (owned.TAG, owned.TAG_TEXT.decode(), SILENCE_SECONDS)
    return f"{Path(far_end.__file__).read_text()}\nmain{arguments!r}"


def _ssh_command(host: str, socket: Path) -> list[str]:
    """Return the ssh command. All connections share one login: the user's running master, or else our session's."""
    command = ["ssh", "-T", "-o", "RemoteCommand=none"]
    if not Runner().run(["ssh", "-O", "check", "--", host], check=False).ok:
        command += ["-S", str(socket)]
    return command


@contextlib.contextmanager
def connected(host: str, python: str, reporter: Reporter) -> Iterator[Remote]:
    """Log in, and yield the folder there. `python` is tried first. No process started there survives the block."""
    check_host(host)
    for program, package in {"ssh": "openssh-client", "rsync": "rsync"}.items():
        if not shutil.which(program):
            raise MissingOnHost(f"--ssh needs {program}", f"Run `{install_command(package)}`.")

    with contextlib.ExitStack() as stack:
        # Not in TMPDIR, which may be longer than a socket's path can be.
        sockets = stack.enter_context(owned.temporary_folder(Path("/tmp")))
        ssh = _ssh_command(host, sockets / "ssh")
        options = ["-o", "ControlMaster=auto", "-o", "ControlPersist=no"]
        options += ["-o", f"ServerAliveInterval={SILENCE_SECONDS // 3}", "-o", "ServerAliveCountMax=3"]
        start = shlex.join(["exec", "sh", "-c", _START_PYTHON, "sh", python, *_PYTHONS])
        reporter.note(f"connect to {host}")
        session = _Session(host, [*ssh, *options, "--", host, start], reporter)
        stack.callback(session.close)
        session.send(_far_end_source())
        threading.Thread(target=session.keep_alive, daemon=True).start()

        facts = session.receive()
        if not facts["has_rsync"]:
            raise MissingOnHost(f"{host} has no rsync", "Install it there.")
        yield Remote(host, Path(facts["folder"]), Target(facts["python"], facts["cpu"]), ssh, session)
