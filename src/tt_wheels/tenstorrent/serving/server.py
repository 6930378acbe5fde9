"""Start a server on loopback, and stop it whatever happens."""

import contextlib
import os
import re
import resource
import signal
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.system import watchdog
from tt_wheels.system.process import Command, Process, Runner
from tt_wheels.tenstorrent.serving.client import Client, NoAnswer
from tt_wheels.tenstorrent.serving.defaults import BLOCK_SIZE, MAX_SEQUENCES
from tt_wheels.tenstorrent.serving.server_log import explain
from tt_wheels.tenstorrent.serving.variables import filled_in

_LOOKS_PER_TIMEOUT = 20
_SECONDS_TO_LOG = 2


class ServerFailed(Failed):
    """Something failed while the server was meant to run. `output` is all that the server wrote."""

    def __init__(self, symptom: Failed, output: str) -> None:
        super().__init__(str(symptom), symptom.next_step)
        self.hung = isinstance(symptom, NoAnswer)
        self.excerpt = symptom.excerpt
        self.output = output


@dataclass(frozen=True)
class Server:
    client: Client
    process: Process


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def _progress(process: Process, growing: Sequence[Path]) -> tuple[int, int]:
    """Return how many kinds of line the server has logged, and how many bytes the folders hold.

    A hung server spins, and may log one line with ever new times. So neither CPU time nor digits count.
    """
    kinds = {re.sub(r"\d+", "", line) for line in list(process.lines)}
    size = 0
    for folder in growing:
        for top, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):  # the server renames files as it goes
                    size += Path(top, name).lstat().st_size
    return len(kinds), size


def _wait_until_healthy(process: Process, url: str, timeout: float, growing: Sequence[Path]) -> None:
    progress = _progress(process, growing)
    last_look = last_progress = time.monotonic()
    while process.handle.poll() is None:
        with contextlib.suppress(Failed):
            Client(url, timeout=5).call("/health")
            return
        now = time.monotonic()
        if now - last_look > timeout / _LOOKS_PER_TIMEOUT:
            last_look = now
            earlier = progress
            progress = _progress(process, growing)
            if progress != earlier:
                last_progress = now
            if now - last_progress > timeout:
                raise NoAnswer(f"the server was not healthy by its deadline: {timeout:g} s without progress")
        time.sleep(0.2)
    raise Failed(f"the server {process.ending} before it was healthy")


def _make_it_say_where_it_hangs(process: Process) -> None:
    """Abort each process, which prints every thread's stack. They take turns, or the lines would mix."""
    for pid in sorted(watchdog.members(process.handle.pid), reverse=True):
        with contextlib.suppress(OSError):
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
            os.kill(pid, signal.SIGABRT)
            time.sleep(0.3)


@contextlib.contextmanager
def started(
    runner: Runner, command: Command, env: Mapping[str, str], cwd: Path, timeout: float, growing: Sequence[Path] = ()
) -> Iterator[Server]:
    """Run a server on a free port for the block, which begins once the server is healthy.

    The timeout starts again whenever it logs something new, or writes into a folder of `growing`.
    """
    port = _free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with runner.start(command, cwd=cwd, env={**env, "PYTHONFAULTHANDLER": "1"}) as process:
        try:
            _wait_until_healthy(process, url, timeout, growing)
            yield Server(Client(url, timeout), process)
            return
        except Failed as error:
            symptom = error
        if isinstance(symptom, NoAnswer):
            _make_it_say_where_it_hangs(process)
        else:
            time.sleep(_SECONDS_TO_LOG)
        # Taken before the server is stopped, since that makes even a healthy one log errors.
        failure = ServerFailed(symptom, process.output)
        failure.excerpt = process.tail
    raise failure


@contextlib.contextmanager
def vllm_serving(
    venv: Venv,
    level: str,
    model: str,
    arguments: list[str],
    env: Mapping[str, str],
    timeout: float,
    growing: Sequence[Path] = (),
) -> Iterator[Server]:
    """Run the venv's own `vllm serve`. A failure in the block is raised again with the engine's own cause."""
    home = venv.new_folder()
    command: list[str | Path] = [venv.folder / "bin/vllm", "serve", model]
    command += [f"--block-size={BLOCK_SIZE}", f"--max-num-seqs={MAX_SEQUENCES}"]
    command += [filled_in(argument, venv) for argument in arguments]
    env = venv.env(home, {**env, "HF_MODEL": model})
    try:
        with started(venv.runner(level), command, env, home, timeout, growing) as server:
            yield server
    except ServerFailed as failure:
        cause = explain(failure, failure.output, venv, hung=failure.hung)
        if cause:
            raise ServerFailed(cause, failure.output) from None
        raise
