"""Say what is secret, and keep it out of everything that is printed or stored.

`hidden` judges what a user has typed, by name and by value. `redact` is its rule for values, which fits any text.
"""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote

MASK = "REDACTED"

_URL = re.compile(r"(?P<scheme>\w{1,10}://)(?P<rest>(?:(?!\w{1,10}://)[^\s\"])*)")
_HOST_AND_PATH = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:))(:\d+)?/")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*)(:\d*)?")
_LOGIN_WITHOUT_SCHEME = re.compile(r"[\w.%-]+:([^\s/@]+)@([\w.-]+(?::\d{1,5})?)")  # as a proxy may be written
_SECRET_QUERY = re.compile(
    r"([?&][\w-]*(?:token|signature|sig|key|secret|password|credential)=)([^&\s\"'\\]+)", re.IGNORECASE
)
_HEADER = re.compile(
    r"((?:authorization[\"']?[:=] ?[\"']?(?:bearer|basic|token)|\bbearer(?= [\w.~+/-]*\d| [\w.~+/-]{12})) )"
    r"([\w.~+/-]+=*)",
    re.IGNORECASE,
)
# Each starts with plain text, which makes the search of a large wheel many times faster.
_SHAPES = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[rn]|[\"'+-]|[\w-]+: [^\n\\]*(?=[\n\\]))*[A-Za-z0-9+/]{12}"
    r"(?:[\w\s\\+/=]*-----END [A-Z ]*-----|[\w+/=]*)",
    r"hf_(?<![A-Za-z0-9_]hf_)[A-Za-z0-9]{34,40}\b",
    r"gh[pousr]_(?<![A-Za-z0-9_]gh._)[A-Za-z0-9]{36}\b",
    r"github_pat_\w{40,}",
    r"glpat-[\w-]{20,}",
    r"xox[abprs]-\d+-[\w-]{10,}",
    r"AKIA(?<![A-Za-z0-9+/]AKIA)[A-Z0-9]{16}\b(?<!EXAMPLE)",
    r"AIza(?<![A-Za-z0-9+/]AIza)[\w-]{35}(?![\w+/-])",
    r"sk-(?<![\w-]sk-)(?:(?:ant|proj)-[\w-]{32,}|[A-Za-z0-9]{32,})",
    r"pypi-AgE[\w-]{40,}",
)
_SHAPE = re.compile("|".join(_SHAPES))
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET|LICEN[SC]E)_?KEYS?"
    r"|AUTHORIZATION|COOKIE|_KEY|_PASS|_PWD|_PAT|(^|_)AUTH)(_\d+)?$"
    r"|(^|_)(SECRET|PASSWORD)_(?!.*(FILE|PATH|DIR)$)",
    re.IGNORECASE,
)
_TOKEN_OF_A_MODEL = re.compile(r"(^|_)(EOS|BOS|PAD|UNK|SEP|CLS|MASK|STOP|START|END|IMAGE|PER)_TOKEN$", re.IGNORECASE)
_SWITCH = re.compile(r"|0|1|true|false|on|off|yes|no|none", re.IGNORECASE)
# NAME=, -DNAME:TYPE=, "name": , `Name: ` and `--name `. A requirement's == and a finding's CODE:SUBJECT are none.
_NAMED = re.compile(r"(?<![\w.-])(?:(--[\w.-]+) +(?!-)|([\w.-]+)(?:(?::[A-Z]+)? ?=(?!=) ?|[\"']: ?|: ))")
_VALUE = re.compile(r"""\[?(?:"([^"]*)"|'([^']*)'|(?:(?:Bearer|Basic|Token) )?([^\s"']+))""")
_SAFE_IN_PASSWORD = "%!$&'()*+,;:"
_SHORTEST_PART = 8  # a shorter secret may well be a part of an ordinary word
_SHORTEST_BARE_TOKEN = 20
_DEEPEST_JSON = 100
_secrets: set[str] = set()
_masked: set[str] = set()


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


def _without_login(url: re.Match[str], found: list[str]) -> str:
    login = _login_of(url["rest"])
    # An ssh user name is no secret, but a bare http user name is often a token.
    is_secret = ":" in login or url["scheme"].endswith(("http://", "https://", "redis://"))
    if not login or not is_secret:
        return url[0]
    user, _, password = login.partition(":")
    found += [password, unquote(password)]
    if len(user) >= _SHORTEST_BARE_TOKEN:
        found.append(user)
    return url["scheme"] + url["rest"].removeprefix(f"{login}@")


def _redact(text: str, found: list[str]) -> str:
    if "://" in text:
        text = _URL.sub(lambda url: _without_login(url, found), text)
    found += _SHAPE.findall(text)
    text = _SHAPE.sub(MASK, text)
    for pattern in (_SECRET_QUERY, _HEADER):
        found += [value for _, value in pattern.findall(text)]
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def redact(text: str) -> str:
    """Return the text without the logins in its URLs, its private keys, bearer headers and well-known tokens."""
    return _redact(text, [])


def redact_values(data: Any, rule: Callable[[str], str] = redact) -> Any:
    """Return a copy of JSON-like data with every text redacted.

    Redact before serialising. In JSON a line break is no white space, so a URL would seem to run on to a later `@`.
    """
    if isinstance(data, str):
        return rule(data)
    if isinstance(data, dict):
        return {redact_values(key, rule): redact_values(value, rule) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_values(item, rule) for item in data]
    return data


def quote_password(url: str) -> str:
    """Return the URL with its password quoted, since git cannot read a raw / or # there."""
    scheme, separator, address = url.partition("://")
    login = _login_of(address)
    user, _, password = login.partition(":")
    if not password:
        return url
    return f"{scheme}{separator}{user}:{quote(password, safe=_SAFE_IN_PASSWORD)}{address.removeprefix(login)}"


def is_secret_name(name: str) -> bool:
    """Tell whether this is the name of a secret, as a variable, an option, a header or a key of JSON."""
    name = re.sub(r"[.-]", "_", name.lstrip("-"))
    return bool(_SECRET_NAME.search(name)) and not _TOKEN_OF_A_MODEL.search(name)


def is_secret_by_name(name: str, value: str) -> bool:
    """Tell whether the name makes this value a secret. ENABLE_AUTH=1 is only a switch."""
    return is_secret_name(name) and not _SWITCH.fullmatch(value)


def _named_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value that follows a secret's name in the text."""
    end = 0
    for named in _NAMED.finditer(text):
        name = named[1] or named[2]
        if named.start() < end or not is_secret_name(name):
            continue
        value = _VALUE.match(text, named.end())
        if value and value.lastindex and is_secret_by_name(name, value[value.lastindex]):
            end = value.end()
            yield value.span(value.lastindex)


def _hide_text(text: str, found: list[str], depth: int) -> str:
    name, equals, value = text.partition("=")
    if equals and re.fullmatch(r"[\w.-]+", name) and not value.startswith("="):
        if name.startswith("-") and is_secret_name(name):
            value = re.split(r" (?=-)", value)[0]  # more options may follow, as in CMAKE_ARGS
        rest = text[len(f"{name}={value}") :]
        return f"{name}={_hide(value, name, found, depth)}{_hide(rest, '', found, depth)}"
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            data = json.loads(text)
            masked = _hide(data, "", found, depth)
            return text if masked == data else json.dumps(masked)
    login = _LOGIN_WITHOUT_SCHEME.fullmatch(text)
    if login:
        found.append(login[1])
        return login[2]
    text = _redact(text, found)
    for start, end in reversed(list(_named_secrets(text))):
        found.append(text[start:end])
        text = text[:start] + MASK + text[end:]
    return text


def _hide(data: Any, name: str, found: list[str], depth: int) -> Any:
    if depth > _DEEPEST_JSON:
        return MASK
    if isinstance(data, dict):
        table = {}
        for key, value in data.items():
            inner_name = name if is_secret_name(name) else key
            table[_redact(key, found)] = _hide(value, inner_name, found, depth + 1)
        return table
    if isinstance(data, list | tuple):
        items = []
        option = ""
        for item in data:
            is_option = isinstance(item, str) and bool(re.match(r"--?[A-Za-z][\w.-]*(=|$)", item))
            if is_option:
                option = ""
            items.append(_hide(item, option or name, found, depth + 1))
            if is_option and is_secret_name(item) and "=" not in item:  # the words up to the next option are its values
                option = item
        return type(data)(items)
    if isinstance(data, str | int) and is_secret_by_name(name, str(data)):
        found.append(str(data))
        _redact(str(data), found)  # a header's token may be printed without its "Bearer"
        return MASK
    if isinstance(data, str) and data:
        return _hide_text(data, found, depth + 1)
    return data


def hidden(data: Any, name: str = "") -> Any:
    """Return a copy of what a user has typed, without its secrets. It equals `data` if there are none.

    `data` is a text, a list of arguments, or a table, nested in any way, also as JSON in a text.
    """
    return _hide(data, name, [], 0)


def secrets_in(data: Any) -> set[str]:
    """Return the values that `hidden` takes out."""
    found: list[str] = []
    _hide(data, "", found, 0)
    return set(found) - {"", MASK}


def note_private(value: str) -> None:
    """Have `conceal` mask this value from now on, though it need not be a secret."""
    words = re.findall(r"[!-~]+", value)  # output comes by the line, and without pasted white space
    _masked.update(word for word in words if len(word) >= _SHORTEST_PART)


def note_secret(value: str) -> None:
    """Have `conceal` mask this value from now on, and have nothing published that holds it."""
    if not _SWITCH.fullmatch(value.strip()):
        _secrets.add(value.strip())
        note_private(value)


def note_secrets_in(data: Any) -> None:
    for secret in secrets_in(data):
        note_secret(secret)


def note_secrets_of_environment() -> None:
    note_secrets_in([dict(os.environ), sys.argv])


def noted_secrets() -> set[str]:
    return set(_secrets)


def _mask_short_secrets(text: str) -> str:
    short = [secret for secret in noted_secrets() if len(secret) < _SHORTEST_PART and secret in text]
    for secret in short:
        # Masking "test" or "42" wherever it stands would garble every log, so that is masked only after its name.
        if not re.fullmatch(r"[a-z]+|.{1,3}", secret):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
            continue
        for start, end in reversed(list(_named_secrets(text))):
            if text[start:end].rstrip(",;)}]") == secret:
                text = text[:start] + MASK + text[start + len(secret) :]
    return text


def conceal(text: str) -> str:
    """Return the text for a message or a log: redacted, and with each noted secret masked."""
    text = redact(text)
    for secret in sorted(_masked, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _mask_short_secrets(text)


# Other people's code is full of examples, so in a file a value counts only if it looks like a real one.
_SHAPES_IN_FILES = [re.compile(shape.encode()) for shape in _SHAPES]
_VALUES_IN_FILES = [
    re.compile(rb"://[\w.%+-]{0,99}:([\w.%+=/~!-]{1,200})@\w"),
    re.compile(rb"Bearer ([\w.~+/-]{12,})"),
]
_EXAMPLE = re.compile(r"[a-z_-]{1,15}|[A-Z_]+|[/~$%{<].*|\d+/.*|.*(?i:example|xxxx|your).*", re.DOTALL)


def _looks_real(value: str) -> bool:
    return len(value) >= _SHORTEST_PART and not _EXAMPLE.fullmatch(value)


def conceal_in_result(text: str) -> str:
    """Return a text that a program will read. Unlike `conceal`, it masks nothing that may be a name or a path."""
    text = redact(text)
    for secret in sorted(filter(_looks_real, noted_secrets()), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def holds_value(content: bytes, secrets: set[str]) -> bool:
    """Tell whether a file holds one of these secrets. A short one or a plain word would be found everywhere."""
    return any(os.fsencode(secret) in content for secret in secrets if _looks_real(secret))


def holds_secret(content: bytes, *, by_name: bool) -> bool:
    """Tell whether a file holds a secret. `by_name` is for settings: in code, `cache_key = ...` is none."""
    if holds_value(content, noted_secrets()):
        return True
    if any(shape.search(content) for shape in _SHAPES_IN_FILES):
        return True
    values = [value.decode() for pattern in _VALUES_IN_FILES for value in pattern.findall(content)]
    if by_name:
        text = content.decode(errors="replace")
        values += [value for _, value in _SECRET_QUERY.findall(text) if re.fullmatch(r"[\w%.-]+", value)]
        values += re.findall(r"\blogin\s+\S+\s+password\s+(\S+)", text)  # netrc
        for start, end in _named_secrets(text):
            if re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d|hf_)[\w+/=!@#-]+", text[start:end]):
                values.append(text[start:end])
    return any(map(_looks_real, values))
