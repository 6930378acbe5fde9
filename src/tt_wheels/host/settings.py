"""Where packages come from: the user's uv settings, or else pip's."""

import configparser
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from tt_wheels.errors import BadInput


@dataclass(frozen=True)
class Indexes:
    default: str | None = None
    """What stands in for the public index, if anything does."""
    others: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    """What uv must be told, because it does not read pip's settings."""

    @property
    def locations(self) -> tuple[str, ...]:
        if self.default:
            return (self.default, *self.others)
        return self.others


def _config_folders(tool: str) -> list[Path]:
    """From the weakest to the strongest."""
    return [
        platformdirs.site_config_path(tool),
        Path("/etc", tool),
        platformdirs.user_config_path(tool),
    ]


def _uv_config_files() -> list[Path]:
    if os.environ.get("UV_NO_CONFIG"):
        return []
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    return [folder / "uv.toml" for folder in _config_folders("uv")]


def _from_uv() -> Indexes:
    default = None
    others = []
    for file in filter(Path.is_file, _uv_config_files()):
        try:
            config = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise BadInput(f"{file}: {error}", "Fix uv's settings.") from None
        for table in (config, config.get("pip", {})):
            default = table.get("index-url", default)
            others += [*table.get("extra-index-url", []), *table.get("find-links", [])]
        for index in config.get("index", []):
            others.append(index["url"])
            if index.get("default"):
                default = index["url"]
    for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
        others += os.environ.get(variable, "").replace(",", " ").split()
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or default
    return Indexes(default, tuple(others))


def _pip_config() -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return parser
    folders = [Path("/etc"), Path("~/.pip").expanduser(), *_config_folders("pip")]
    files = [folder / "pip.conf" for folder in folders]
    try:
        parser.read([*files, named], encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise BadInput(f"cannot read pip's settings: {error}", "Fix pip.conf.") from None
    return parser


def _only_remote(places: list[str]) -> list[str]:
    return [place for place in places if place.startswith("http")]


def _from_pip(folders_too: bool) -> Indexes:
    config = _pip_config()

    def setting(name: str) -> list[str]:
        stored = config.get("install", name, fallback=config.get("global", name, fallback=""))
        variable = "PIP_" + name.upper().replace("-", "_")
        return os.environ.get(variable, stored).split()

    default = next(iter(setting("index-url")), None)
    extra = setting("extra-index-url")
    # pip passes over a folder that is not there, and uv stops at it.
    links = [link for link in setting("find-links") if "://" in link or Path(link).exists()]
    if not folders_too:
        extra = _only_remote(extra)
        links = _only_remote(links)

    env = {}
    if default:
        env["UV_DEFAULT_INDEX"] = default
    if extra:
        env["UV_INDEX"] = " ".join(extra)
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # uv's name for what pip does
    if links:
        env["UV_FIND_LINKS"] = ",".join(links)
    if trusted_hosts := setting("trusted-host"):
        env["UV_INSECURE_HOST"] = " ".join(trusted_hosts)
    if certificate := setting("cert"):
        env["SSL_CERT_FILE"] = "".join(certificate)
    return Indexes(default, (*extra, *links), env)


def indexes(*, folders_too: bool = True) -> Indexes:
    """`folders_too` keeps the local folders among pip's extra places."""
    own = _from_uv()
    if own.locations:
        return own
    return _from_pip(folders_too)
