"""Talk to any OpenAI-compatible server."""

import contextlib
import json
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tt_wheels.errors import Failed

if TYPE_CHECKING:
    import requests

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CONNECT_SECONDS = 10


class NoSuchEndpoint(Failed):
    pass


class NoAnswer(Failed):
    """The server took the request, and passed the deadline."""


def _refusal(path: str, response: "requests.Response") -> Failed:
    status = response.status_code
    text = response.text.lower().replace("_", " ")
    if status in (401, 403):
        return Failed(f"{path} answered {status}: the server wants an API key", "Put it in TT_WHEELS_API_KEY.")
    if "chat template" in text:
        return Failed(f"{path} answered {status}: the model has no chat template", "Serve an instruct model.")
    message = f"{path} answered {status}: {response.text[:300]}"
    if status in (404, 405) and "model" not in text:
        return NoSuchEndpoint(message)
    return Failed(message)


@dataclass(frozen=True)
class Client:
    url: str
    timeout: float
    key: str | None = None

    @contextlib.contextmanager
    def _response(self, path: str, body: Mapping[str, object] | None) -> Iterator["requests.Response"]:
        """Give the response as soon as it starts, and close its connection after the block."""
        import requests  # slow to import, and most smoke tests start no server
        from urllib3.exceptions import ReadTimeoutError

        method = "POST" if body else "GET"
        timeout = (_CONNECT_SECONDS, self.timeout)
        try:
            with requests.Session() as session:
                is_local = urlsplit(self.url).hostname in ("127.0.0.1", "localhost")
                session.trust_env = not is_local  # a proxy cannot reach this host's loopback
                if self.key:
                    session.headers["Authorization"] = f"Bearer {self.key}"
                with session.request(method, self.url + path, json=body, timeout=timeout, stream=True) as response:
                    if not response.ok:
                        raise _refusal(path, response)
                    yield response
        except requests.RequestException as error:
            if any(isinstance(cause, ReadTimeoutError) for cause in error.args):
                raise NoAnswer(f"{path} gave no answer in {self.timeout:g} s") from None
            raise Failed(f"no server answers at {self.url}: it is dead, or not started") from None

    def call(self, path: str, body: Mapping[str, object] | None = None) -> str:
        with self._response(path, body) as response:
            return response.text

    def stream(self, path: str, body: Mapping[str, object]) -> Generator[Any, None, None]:
        """Yield the events of a streamed answer. Closing the generator cancels the request."""
        with self._response(path, {**body, "stream": True}) as response:
            for line in response.iter_lines():
                if line.startswith(b"data: {"):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise Failed(f"{path} ended its stream with an error: {str(event['error'])[:300]}")
                    yield event

    def field(self, path: str, body: Mapping[str, object] | None, *keys: str | int) -> Any:
        """Return the part of the JSON answer that the keys lead to."""
        text = self.call(path, body)
        try:
            value = json.loads(text)
            for key in keys:
                value = value[key]
        except (ValueError, LookupError, TypeError):
            raise Failed(f"{path} did not answer as OpenAI's API does: {text[:300]}") from None
        return value

    def models(self) -> dict[str, Any]:
        return {model["id"]: model for model in self.field("/v1/models", None, "data")}
