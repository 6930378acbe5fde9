"""Start a server, and talk to any that is OpenAI-compatible."""

import contextlib
import functools
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from tt_wheels.errors import Failed
from tt_wheels.host.process import Runner

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class NoSuchEndpoint(Failed):
    pass


@dataclass(frozen=True)
class Server:
    url: str
    chosen_model: str | None
    timeout: float
    key: str | None = None

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> requests.Response:
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            with requests.Session() as session:
                session.trust_env = urlsplit(self.url).hostname not in ("127.0.0.1", "localhost")  # no proxy there
                method = "POST" if body else "GET"
                response = session.request(
                    method, self.url + path, json=body, headers=headers, timeout=(10, self.timeout)
                )
        except requests.ReadTimeout:
            raise Failed(f"{path} gave no answer in {self.timeout:g} s") from None
        except requests.RequestException:
            raise Failed(f"no server answers at {self.url}: it is dead, or not started") from None
        status = response.status_code
        if status in (401, 403):
            raise Failed(f"{path} answered {status}: the server wants an API key", "Put it in TT_WHEELS_API_KEY.")
        if not response.ok and "chat template" in response.text.lower().replace("_", " "):
            raise Failed(f"{path} answered {status}: the model has no chat template", "Serve an instruct model.")
        if not response.ok:
            kind = NoSuchEndpoint if status in (404, 405) and "model" not in response.text.lower() else Failed
            raise kind(f"{path} answered {status}: {response.text[:300]}")
        return response

    def field(self, path: str, body: Mapping[str, Any] | None, *keys: str | int) -> Any:
        response = self.call(path, body)
        try:
            return functools.reduce(lambda value, key: value[key], keys, response.json())
        except (ValueError, LookupError, TypeError):
            raise Failed(f"{path} did not answer as OpenAI's API does: {response.text[:300]}") from None

    @functools.cached_property
    def models(self) -> dict[str, Any]:
        return {model["id"]: model for model in self.field("/v1/models", None, "data")}

    @property
    def model(self) -> str:
        return self.chosen_model or (
            DEFAULT_MODEL if DEFAULT_MODEL in self.models else next(iter(self.models), DEFAULT_MODEL)
        )


@contextlib.contextmanager
def started(
    runner: Runner, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path, timeout: float
) -> Iterator[str]:
    """Run a server on a free loopback port for the block, and give its URL once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + timeout
    with runner.start([*command, "--host", "127.0.0.1", "--port", str(port)], cwd=cwd, env=env) as process:
        while process.handle.poll() is None and not process.timed_out:
            try:
                Server(url, None, 5).call("/health")
            except Failed:
                time.sleep(0.5)
                process.timed_out = time.monotonic() > deadline
            else:
                yield url
                return
    error = Failed(f"the server {process.ending} before it was healthy")
    error.excerpt = process.tail
    raise error
