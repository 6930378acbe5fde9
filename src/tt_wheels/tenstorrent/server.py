"""Start a server on loopback, and stop it whatever happens."""

import contextlib
import os
import resource
import signal
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.host import reaper
from tt_wheels.host.process import Command, Process, Runner
from tt_wheels.smoke.venv import Venv
from tt_wheels.tenstorrent.client import Client, NoAnswer
from tt_wheels.tenstorrent.server_log import explain

SERVING_SET = ("ttnn", "vllm", "vllm-tt-plugin", "tt-metal-models")
MAX_SEQUENCES = 32
_SECONDS_TO_LOG = 2


class ServerFailed(Failed):
    """Something failed while the server was meant to run. `output` is all that the server wrote."""

    def __init__(self, symptom: Failed, output: str) -> None:
        super().__init__(str(symptom), symptom.next_step)
        self.hung = isinstance(symptom, NoAnswer)
        self.output = output


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def _wait_until_healthy(process: Process, url: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while process.handle.poll() is None:
        with contextlib.suppress(Failed):
            Client(url, timeout=5).call("/health")
            return
        if time.monotonic() > deadline:
            raise NoAnswer(f"the server was not healthy by its deadline of {timeout:g} s")
        time.sleep(0.2)
    raise Failed(f"the server {process.ending} before it was healthy")


def _make_it_say_where_it_hangs(process: Process) -> None:
    """Under PYTHONFAULTHANDLER, an abort prints every thread's stack. One at a time, or the lines mix."""
    for pid in sorted(reaper.members(process.handle.pid), reverse=True):
        with contextlib.suppress(OSError):
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
            os.kill(pid, signal.SIGABRT)
            time.sleep(0.3)


@contextlib.contextmanager
def started(runner: Runner, command: Command, env: Mapping[str, str], cwd: Path, timeout: float) -> Iterator[str]:
    """Run a server on a free port for the block, and give its URL once it is healthy."""
    port = _free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with runner.start(command, cwd=cwd, env={**env, "PYTHONFAULTHANDLER": "1"}) as process:
        try:
            _wait_until_healthy(process, url, timeout)
            yield url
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
    venv: Venv, level: str, model: str, arguments: list[str], env: Mapping[str, str], timeout: float
) -> Iterator[Client]:
    """The venv's own `vllm serve`. A failure in the block is raised again with the engine's own cause."""
    home = venv.new_folder()
    command: list[str | Path] = [venv.folder / "bin/vllm", "serve", model]
    command += ["--block-size=64", f"--max-num-seqs={MAX_SEQUENCES}", *arguments]
    env = venv.env(home, {**env, "HF_MODEL": model})
    try:
        with started(venv.runner(level), command, env, home, timeout) as url:
            yield Client(url, venv.request.options.timeout)
    except ServerFailed as failure:
        raise explain(failure, failure.output, venv, hung=failure.hung) or failure from None
