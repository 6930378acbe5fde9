"""HTTP for download.py: retries, resuming, and the cause of a failure. It is slow to import."""

import re
import warnings
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from tt_wheels.errors import Error, Failed, Unreachable
from tt_wheels.network import access
from tt_wheels.network.settings import Settings, load_settings
from tt_wheels.system import stopping
from tt_wheels.system.process import Runner
from tt_wheels.system.redact import redact

_PAUSES = (0.2, 0.5, 1, 2, 4)
"""Seconds before each retry. The list starts over whenever an attempt receives more than any before it."""
_TIMEOUTS = (15, 60)
"""Seconds to connect, and between two reads."""
_CHUNK = 1 << 18
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_LOGIN_STATUSES = (401, 403, 407)
_TLS_CAUSE = re.compile(r"\[SSL(?:: (?!UNEXPECTED_EOF)\w+)?\] ([^(]+)|(hostname .+ doesn't match)")


class _RetryableFailure(Exception):
    """A failure that is worth a retry. `error` is raised when no retry is left."""

    def __init__(self, error: Error) -> None:
        self.error = error


class _Adapter(HTTPAdapter):
    """Chooses the login and the certificates for each URL, so that a redirect inherits neither."""

    def __init__(self, settings: Settings, bundle: str, logins: Mapping[access.Server, str]) -> None:
        super().__init__()
        self.logins = logins
        self.settings = settings
        self.bundle = bundle

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        url = request.url or ""
        request.headers.pop("Authorization", None)
        login = self.logins.get(access.origin_of(url)) or access.authorization(self.settings, url)
        if login:
            request.headers["Authorization"] = login
        options["cert"] = self.settings.env.get("SSL_CLIENT_CERT")
        options["verify"] = self.bundle
        if access.is_exempt_from_verification(self.settings, url):
            options["verify"] = False
        options["proxies"] = _proxies(self.settings, url) or options["proxies"]
        with warnings.catch_warnings(action="ignore", category=urllib3.exceptions.InsecureRequestWarning):
            return super().send(request, **options)


def _proxies(settings: Settings, url: str) -> dict[str, str]:
    """Return the proxy for a URL. requests reads the variables itself, but not uv.toml or pip.conf."""
    scheme = urlsplit(url).scheme
    proxy = settings.env.get(f"{scheme.upper()}_PROXY")
    if not proxy or requests.utils.should_bypass_proxies(url, settings.env.get("NO_PROXY")):
        return {}
    return {scheme: proxy}


def _server(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _is_rate_limit(response: requests.Response) -> bool:
    """GitHub gives its limit the status of a wrong login."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return False
    return response.headers.get("X-RateLimit-Remaining") == "0" or "rate limit" in response.text.lower()


def _check_status(response: requests.Response) -> None:
    if response.ok:
        return
    status = f"{response.status_code} {response.reason}"
    if _is_rate_limit(response):
        raise Failed(f"the rate limit of {_server(response.url)} is reached ({status})", "Try again later.")
    if response.status_code in _LOGIN_STATUSES:
        raise access.bad_login(_server(response.url), status)
    message = redact(f"{response.url} answers {status}")
    if response.status_code in _TEMPORARY_STATUSES:
        raise _RetryableFailure(Failed(message, "Try again later."))
    raise Failed(message, "Check the URL. Some servers answer so when a login is missing.")


def _explain(url: str, error: Exception) -> Exception:
    """Return the exception to raise for a connection error."""
    request = getattr(error, "request", None)
    server = _server(getattr(request, "url", url))  # a redirect may have led elsewhere
    tls = _TLS_CAUSE.search(str(error))
    if tls:
        return access.bad_certificate(server, (tls[1] or tls[2]).strip())
    if "Tunnel connection failed: 407" in str(error):
        return access.bad_login("the proxy", "407 Proxy Authentication Required")
    if isinstance(error, ValueError | requests.TooManyRedirects):
        return Failed(redact(f"cannot download {url}: {error}"), "Check the URL and the proxy settings.")
    unreachable = Unreachable(f"{server} cannot be reached", "Check the network.")
    unreachable.excerpt = redact(str(error))
    return _RetryableFailure(unreachable)


def _attempt(session: requests.Session, runner: Runner, url: str, file: Path, start: int) -> None:
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    try:
        with session.get(url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
            if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # the connection broke after the last byte
            _check_status(response)
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                start = 0
            total = start + (response.raw.length_remaining or 0)
            with file.open("r+b") as out:
                out.truncate(start)
                out.seek(start)
                # Not decoded: some servers call a .tar.gz an encoded .tar.
                for chunk in response.raw.stream(_CHUNK, decode_content=False):
                    out.write(chunk)
                    runner.progress(out.tell(), total)
                    stopping.stop_if_asked()
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _explain(url, error) from None


def _retry(session: requests.Session, runner: Runner, url: str, file: Path, may_resume: bool) -> None:
    pauses = list(_PAUSES)
    furthest = 0
    start = 0
    while True:
        try:
            return _attempt(session, runner, url, file, start)
        except _RetryableFailure as failure:
            received = file.stat().st_size
            if received > furthest:
                furthest = received
                pauses = list(_PAUSES)
            if not pauses:
                raise failure.error from None
            if may_resume:
                start = received
            runner.write(f"{failure.error}; trying again from byte {start}\n")
            stopping.sleep(pauses.pop(0))


def transfer(runner: Runner, url: str, file: Path, *, may_resume: bool, token: str | None) -> None:
    settings = load_settings()
    logins = {access.origin_of(url): f"Bearer {token}"} if token else {}
    file.write_bytes(b"")
    with access.certificate_bundle(settings) as bundle, requests.Session() as session:
        adapter = _Adapter(settings, bundle, logins)
        session.mount("http://", adapter)
        session.mount("https://", adapter)
        stopping.abandon_on_stop(lambda: _retry(session, runner, url, file, may_resume))
