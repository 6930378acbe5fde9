"""Where packages come from, and how to get there: the user's uv and pip settings, as one record."""

import configparser
import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from tt_wheels.errors import BadInput
from tt_wheels.system.redact import redact

Table = dict[str, Any]

_NAMED_INDEX = re.compile(r"([\w.-]+)=(.+)")  # a URL has a colon before any "=" of its password
_INCLUDED_FILE = re.compile(r"^\s*(?:-[cr]|--constraint|--requirement)[\s=]*(\S+)", re.MULTILINE)
_REQUIREMENT_FILE_VARIABLES = ("UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_EXCLUDE")
_RESOLVER_VARIABLES = (
    "UV_EXCLUDE_NEWER",
    "UV_FORK_STRATEGY",
    "UV_INDEX_STRATEGY",
    "UV_NO_BINARY",
    "UV_NO_BUILD",
    "UV_NO_SOURCES",
    "UV_PRERELEASE",
    "UV_RESOLUTION",
    "UV_TORCH_BACKEND",
)


@dataclass(frozen=True)
class Index:
    """An index, or a page or folder of links."""

    url: str
    name: str | None = None


@dataclass(frozen=True)
class Settings:
    default_index: Index | None
    """What stands in for the public index, if anything does."""
    other_indexes: list[Index]
    uv_files: list[Table]
    """What each uv.toml holds."""
    env: dict[str, str]
    """The caller's variables, with the settings of pip and of uv.toml that have one added under uv's names."""
    pip_certificates: list[str]
    """Files and folders of authorities, which uv would not read by itself."""

    @property
    def uses_system_certificates(self) -> bool:
        return _is_on(self.env.get("UV_SYSTEM_CERTS")) or _is_on(self.env.get("UV_NATIVE_TLS"))

    @property
    def indexes(self) -> list[Index]:
        if self.default_index:
            return [self.default_index, *self.other_indexes]
        return self.other_indexes


def _config_folders(tool: str) -> list[Path]:
    """From the weakest to the strongest."""
    return [
        platformdirs.site_config_path(tool),
        Path("/etc", tool),
        platformdirs.user_config_path(tool),
    ]


def _absolute(place: str) -> str:
    """uv runs in other folders than the caller's."""
    if "://" in place:
        return place
    return str(Path(os.path.expanduser(place)).absolute())  # noqa: PTH111 (Path.expanduser can raise)


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


def _find_uv_files(env: dict[str, str]) -> list[Path]:
    """From the weakest to the strongest. `env` gets what makes uv find the same from any folder."""
    if "UV_CONFIG_FILE" in env:
        env["UV_CONFIG_FILE"] = _absolute(env["UV_CONFIG_FILE"])
        return [Path(env["UV_CONFIG_FILE"])]
    if _is_on(env.get("UV_NO_CONFIG")):
        return []
    folders = _config_folders("uv")
    start = Path(_absolute(env.get("UV_PROJECT", ".")))
    for folder in [start, *start.parents]:
        if (folder / "uv.toml").is_file():
            env["UV_PROJECT"] = str(folder)
            folders.append(folder)
            break
    return [folder / "uv.toml" for folder in folders]


def _read_uv_file(file: Path) -> Table:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise BadInput(f"{file}: {error}", "Fix uv's settings.") from None


def _parse_index(text: str) -> Index:
    named = _NAMED_INDEX.fullmatch(text)
    if named:
        return Index(url=named[2], name=named[1])
    return Index(text)


def _indexes(uv_files: list[Table], env: Mapping[str, str]) -> tuple[Index | None, list[Index]]:
    """The default index, and the others."""
    default = None
    others: list[Index] = []
    for config in uv_files:
        for table in (config, config.get("pip", {})):
            if "index-url" in table:
                default = Index(table["index-url"])
            others += map(Index, table.get("extra-index-url", []))
            others += map(Index, table.get("find-links", []))
        for entry in config.get("index", []):
            index = Index(entry.get("url", ""), entry.get("name"))
            others.append(index)
            if entry.get("default"):
                default = index
    for variable in ("UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        if variable in env:
            default = _parse_index(env[variable])
    for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        others += map(_parse_index, env.get(variable, "").split())
    if "UV_FIND_LINKS" in env:
        others += map(Index, env["UV_FIND_LINKS"].split(","))
    return default, others


def _read_pip_files(env: Mapping[str, str]) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    named = env.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return parser
    folders = [Path("/etc"), Path("~/.pip").expanduser(), *_config_folders("pip")]
    if "VIRTUAL_ENV" in env:
        folders.append(Path(env["VIRTUAL_ENV"]))
    files = [folder / "pip.conf" for folder in folders]
    parser.read([*files, named], encoding="utf-8-sig")
    return parser


def _pip_settings(env: Mapping[str, str], *, must_be_readable: bool) -> dict[str, str]:
    """By the names of pip's options, such as `index-url`."""
    try:
        parser = _read_pip_files(env)
    except (configparser.Error, UnicodeError) as error:
        if must_be_readable:
            raise BadInput(redact(f"cannot read pip's settings: {error}"), "Fix pip.conf.") from None
        parser = configparser.RawConfigParser()
    found: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            found.update(parser[section])
    for name, value in env.items():
        if name.startswith("PIP_"):
            found[name.removeprefix("PIP_").lower()] = value
    return {name.replace("_", "-"): value.strip() for name, value in found.items()}


def _pip_places_for_uv(pip: Mapping[str, str], folders_too: bool) -> dict[str, str]:
    extra = pip.get("extra-index-url", "").split()
    links = []
    for link in map(_absolute, pip.get("find-links", "").split()):
        if "://" in link or Path(link).exists():  # pip passes over a missing folder, and uv stops at it
            links.append(link)
    if not folders_too:
        extra = [place for place in extra if place.startswith("http")]
        links = [place for place in links if place.startswith("http")]

    variables = {
        "UV_DEFAULT_INDEX": pip.get("index-url"),
        "UV_INDEX": " ".join(extra),
        "UV_FIND_LINKS": ",".join(links),
        "HTTP_PROXY": pip.get("proxy"),
        "HTTPS_PROXY": pip.get("proxy"),
    }
    if extra:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # uv's name for what pip does
    return {name: value for name, value in variables.items() if value}


def _add_network_settings(env: dict[str, str], uv_files: list[Table], pip: Mapping[str, str]) -> None:
    insecure_hosts = env.get("UV_INSECURE_HOST", "").split() + pip.get("trusted-host", "").split()
    stored = {}
    for config in uv_files:
        insecure_hosts += config.get("allow-insecure-host", [])
        stored.update(config | config.get("pip", {}))
    keyring = stored.get("keyring-provider")
    if not keyring and pip.get("keyring-provider") == "subprocess":
        keyring = "subprocess"
    variables = {
        "HTTP_PROXY": stored.get("http-proxy"),
        "HTTPS_PROXY": stored.get("https-proxy"),
        "NO_PROXY": ",".join(stored.get("no-proxy", [])),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "UV_KEYRING_PROVIDER": keyring,
    }
    if stored.get("system-certs") or stored.get("native-tls"):
        variables["UV_SYSTEM_CERTS"] = "1"
    for name, value in variables.items():
        if value:
            env.setdefault(name, value)
    if insecure_hosts:
        env["UV_INSECURE_HOST"] = " ".join(insecure_hosts)


def _make_paths_absolute(env: dict[str, str]) -> None:
    if "UV_FIND_LINKS" in env:
        env["UV_FIND_LINKS"] = ",".join(map(_absolute, env["UV_FIND_LINKS"].split(",")))
    if "SSL_CLIENT_CERT" in env:
        env["SSL_CLIENT_CERT"] = _absolute(env["SSL_CLIENT_CERT"])
    for variable in _REQUIREMENT_FILE_VARIABLES:
        files = requirement_files(variable)
        if files and not any(" " in file for file in files):  # a space separates them
            env[variable] = " ".join(files)


def load_settings(*, folders_too: bool = True) -> Settings:
    """pip's indexes count only if uv has none. `folders_too` keeps the local folders among them."""
    env = {name: value for name, value in os.environ.items() if value}
    uv_files = [_read_uv_file(file) for file in _find_uv_files(env) if file.is_file()]
    uv_has_indexes = any(_indexes(uv_files, env))
    pip = _pip_settings(env, must_be_readable=not uv_has_indexes)
    if not uv_has_indexes:
        env = _pip_places_for_uv(pip, folders_too) | env
    _add_network_settings(env, uv_files, pip)
    _make_paths_absolute(env)
    default, others = _indexes(uv_files, env)
    certificates = [pip.get("cert"), env.get("REQUESTS_CA_BUNDLE"), env.get("CURL_CA_BUNDLE")]
    return Settings(default, others, uv_files, env, [_absolute(place) for place in certificates if place])


def requirement_files(variable: str) -> list[str]:
    """The files that a variable such as UV_CONSTRAINT names."""
    return [_absolute(name) for name in os.environ.get(variable, "").split()]


def _add_with_includes(texts: dict[str, str], place: str) -> None:
    if place in texts:
        return
    texts[place] = ""
    file = Path(place)
    if file.is_file():
        texts[place] = file.read_text(errors="replace")
    for included in _INCLUDED_FILE.findall(texts[place]):
        _add_with_includes(texts, os.path.normpath(file.parent / included))


def resolver_inputs() -> dict[str, str]:
    """All of the user's settings that can change what uv resolves, for a cache key."""
    settings = load_settings()
    inputs: dict[str, object] = {
        "indexes": [index.url for index in settings.indexes],
        "uv.toml": settings.uv_files,
    }
    for variable in _RESOLVER_VARIABLES:
        inputs[variable] = settings.env.get(variable)
    for variable in _REQUIREMENT_FILE_VARIABLES:
        texts: dict[str, str] = {}
        for file in requirement_files(variable):
            _add_with_includes(texts, file)
        inputs[variable] = texts
    # A new password resolves to the same.
    return {name: redact(json.dumps(value, default=str)) for name, value in inputs.items()}
