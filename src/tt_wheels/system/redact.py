"""Keep credentials out of everything that is printed or stored."""

import os
import re
from typing import Any
from urllib.parse import quote

MASK = "REDACTED"

_URL = re.compile(r"(?P<scheme>\w{1,10}://)(?P<rest>(?:(?!\w{1,10}://)[^\s\"])*)")
_HOST_AND_PATH = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:))(:\d+)?/")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*)(:\d*)?")
_SECRET_QUERY = re.compile(
    r"([?&][\w-]*(?:token|signature|sig|key|secret|password|credential)=)[^&\s\"'\\]+", re.IGNORECASE
)
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET|LICEN[SC]E)_?KEY"
    r"|_KEY|_PASS|_PAT|_AUTH)(_\d+)?$",
    re.IGNORECASE,
)
_SAFE_IN_PASSWORD = "%!$&'()*+,;:"
_SHORTEST_SECRET = 8  # masking a value such as "1" or "true" would garble every log
_noted: set[str] = set()


def _login_of(address: str) -> str:
    """Return the login of an address, which is a URL without its scheme.

    People paste passwords with a raw / or @, and a URL may end in @REF, so no URL parser can tell.
    """
    authority, slash, path = address.partition("/")
    login, _, host = authority.rpartition("@")
    if ":" not in authority or "@" not in path:
        return login
    if _HOST_AND_PATH.match(host + slash) and (login or "." in host or host.startswith("localhost:")):
        return login
    for at in re.finditer("@", path):
        if _HOST_AND_PATH.match(path, at.end()):
            return authority + slash + path[: at.start()]
    if login or _HOST_AND_PORT.fullmatch(host):
        return login
    return authority + slash + path.partition("@")[0]


def _without_login(url: re.Match[str]) -> str:
    login = _login_of(url["rest"])
    # An ssh user name is no secret, but a bare http user name is often a token.
    is_secret = ":" in login or url["scheme"].endswith(("http://", "https://", "redis://"))
    if login and is_secret:
        return url["scheme"] + url["rest"].removeprefix(f"{login}@")
    return url[0]


def redact(text: str) -> str:
    """Return the text without the credentials in its URLs. The rest is untouched."""
    if "://" in text:
        text = _URL.sub(_without_login, text)
    return _SECRET_QUERY.sub(rf"\1{MASK}", text)


def redact_values(data: Any) -> Any:
    """Return a copy of JSON-like data with every text redacted.

    Redact before serialising. In JSON a line break is no white space, so a URL would seem to run on to a later `@`.
    """
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, dict):
        return {redact_values(key): redact_values(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_values(item) for item in data]
    return data


def quote_password(url: str) -> str:
    """Return the URL with its password quoted, since git cannot read a raw / or # there."""
    scheme, separator, address = url.partition("://")
    login = _login_of(address)
    user, _, password = login.partition(":")
    if not password:
        return url
    return f"{scheme}{separator}{user}:{quote(password, safe=_SAFE_IN_PASSWORD)}{address.removeprefix(login)}"


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def note_secret(value: str) -> None:
    """Have `conceal` mask this value from now on."""
    for word in re.findall(r"[!-~]+", value):  # output comes by the line, and without pasted white space
        if len(word) >= _SHORTEST_SECRET:
            _noted.add(word)


def note_secrets_of_environment() -> None:
    for name, value in os.environ.items():
        if is_secret_name(name):
            note_secret(value)


def conceal(text: str) -> str:
    """Return the text for a message or a log: redacted, and with each noted secret masked."""
    text = redact(text)
    for secret in sorted(_noted, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
