"""Logins for servers, and the certificates that we trust."""

import base64
import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from tt_wheels.errors import MissingOnHost
from tt_wheels.network.settings import Index, Settings

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HELPER_SECONDS = 60

Server = tuple[str, str | None, int | None]
"""A URL's scheme, host and port."""


class AccessRefused(MissingOnHost):
    """A server answers, but a certificate or a login is wrong. A build never skips a recipe for this."""


def bad_certificate(server: str, cause: str) -> AccessRefused:
    return AccessRefused(
        f"no secure connection to {server}, because of a certificate or TLS error: {cause}",
        "Check the URL and this machine's clock, or name your authority's certificate in SSL_CERT_FILE.",
    )


def bad_login(server: str, status: str) -> AccessRefused:
    return AccessRefused(
        f"{server} refused access ({status}): the login is wrong or missing",
        "Check the credentials: the user name and password in uv's or pip's settings, or in ~/.netrc.",
    )


@functools.cache
def _certificates_of(file: Path, changed_ns: int) -> list[bytes]:
    """Return a file's certificates. They are cached, as every call of uv needs hundreds of such files."""
    return _CERTIFICATE.findall(file.read_bytes())


def _certificates_in(*places: str | None) -> list[bytes]:
    files = []
    for place in filter(None, places):
        if Path(place).is_dir():
            files += sorted(Path(place).glob("*"))
        else:
            files.append(Path(place))
    found = []
    for file in files:
        with contextlib.suppress(OSError):  # uv too ignores a file that it cannot read
            found += _certificates_of(file, file.stat().st_ctime_ns)
    return found


@contextlib.contextmanager
def certificate_bundle(settings: Settings) -> Iterator[str]:
    """Yield the path of one file with every authority that the user's uv or pip trusts."""
    import ssl  # these are slow to import, and a warm run needs no network

    import certifi

    folders = settings.env.get("SSL_CERT_DIR", "").split(os.pathsep)
    trusted = _certificates_in(settings.env.get("SSL_CERT_FILE"), *folders)
    if not trusted or settings.uses_system_certificates:
        system = ssl.get_default_verify_paths()
        trusted += _certificates_in(certifi.where(), system.openssl_cafile, system.openssl_capath)
    trusted += _certificates_in(*settings.pip_certificates)
    with tempfile.NamedTemporaryFile(suffix=".pem") as bundle:
        bundle.write(b"\n".join(dict.fromkeys(trusted)))
        bundle.flush()
        yield bundle.name


def is_exempt_from_verification(settings: Settings, url: str) -> bool:
    """Tell whether pip's `trusted-host` or uv's `allow-insecure-host` names the URL's host."""
    _, host, port = origin_of(url)
    for entry in settings.env.get("UV_INSECURE_HOST", "").split():
        allowed = urlsplit("//" + entry.split("://")[-1])
        if entry == "*" or (allowed.hostname == host and allowed.port in (None, port)):
            return True
    return False


def origin_of(url: str) -> Server:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _basic_header(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _ask_helper(settings: Settings, command: list[str], question: str = "") -> str:
    """Return a credential helper's answer. A Runner is not used, since it would log the password."""
    try:
        done = subprocess.run(
            command, input=question, env=settings.env, text=True, capture_output=True, timeout=_HELPER_SECONDS
        )
    except subprocess.TimeoutExpired:
        return ""
    if done.returncode:
        return ""
    return done.stdout.rstrip("\n")


def _from_uv_auth(settings: Settings, url: str) -> str | None:
    command = [find_uv_bin(), "--no-config", "auth", "helper", "--protocol=bazel", "get"]
    answer = _ask_helper(settings, command, json.dumps({"uri": url}))
    headers = json.loads(answer or "{}").get("headers", {})
    return next(iter(headers.get("Authorization", [])), None)


def _password_from_keyring(settings: Settings, index: Index, user: str) -> str:
    if settings.env.get("UV_KEYRING_PROVIDER") != "subprocess" or not shutil.which("keyring"):
        return ""
    parts = urlsplit(index.url)
    host = parts.netloc.rpartition("@")[2]
    for service in (parts._replace(netloc=host).geturl(), host):
        password = _ask_helper(settings, ["keyring", "get", service, user])
        if password:
            return password
    return ""


def _user_and_password(settings: Settings, index: Index) -> tuple[str, str]:
    parts = urlsplit(index.url)
    user = unquote(parts.username or "")
    password = unquote(parts.password or "")
    if index.name:
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
        user = settings.env.get(f"{prefix}_USERNAME", user)
        password = settings.env.get(f"{prefix}_PASSWORD", password)
    if user and not password:
        password = _password_from_keyring(settings, index, user)
    return user, password


def _from_netrc(url: str) -> str | None:
    from requests.utils import get_netrc_auth

    login = get_netrc_auth(url)
    if login:
        return _basic_header(*login)
    return None


def authorization(settings: Settings, url: str) -> str | None:
    """Return the Authorization header for a URL. An index's login goes only to its own scheme, host and port."""
    scheme, host, _ = origin_of(url)
    indexes = [index for index in settings.indexes if origin_of(index.url) == origin_of(url)]
    is_secure_elsewhere = any(origin_of(index.url)[:2] == ("https", host) for index in settings.indexes)

    def shared_path(index: Index) -> int:
        return len(os.path.commonpath([urlsplit(place).path or "/" for place in (index.url, url)]))

    bare_user = None
    for index in [Index(url), *sorted(indexes, key=shared_path, reverse=True)]:
        user, password = _user_and_password(settings, index)
        if password:
            return _basic_header(user, password)
        if user and not bare_user:
            bare_user = _basic_header(user, "")  # often a token
    if scheme == "http" and is_secure_elsewhere and not indexes:
        return bare_user  # netrc knows no schemes, and would send the login in the clear

    header = _from_netrc(url)
    for place in [url, *(index.url for index in indexes)]:  # an index may serve its files from another path
        header = header or _from_uv_auth(settings, place)
    return header or bare_user
