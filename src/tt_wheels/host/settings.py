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
        return (self.default, *self.others) if self.default else self.others


def _config_folders(tool: str) -> list[Path]:
    """From the weakest to the strongest."""
    return [platformdirs.site_config_path(tool), Path("/etc", tool), platformdirs.user_config_path(tool)]


def _from_uv() -> Indexes:
    default, others = None, []
    named = os.environ.get("UV_CONFIG_FILE")
    files = [Path(named)] if named else [folder / "uv.toml" for folder in _config_folders("uv")]
    for file in filter(Path.is_file, [] if os.environ.get("UV_NO_CONFIG") else files):
        try:
            config = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise BadInput(f"{file}: {error}", "Mend uv's settings.") from None
        for table in (config, config.get("pip", {})):
            default = table.get("index-url", default)
            others += [*table.get("extra-index-url", []), *table.get("find-links", [])]
        for index in config.get("index", []):
            others.append(index["url"])
            default = index["url"] if index.get("default") else default
    for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
        others += os.environ.get(variable, "").replace(",", " ").split()
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or default
    return Indexes(default, tuple(others))


def _from_pip(folders_too: bool) -> Indexes:
    parser = configparser.RawConfigParser(strict=False)
    named = os.environ.get("PIP_CONFIG_FILE", "")
    folders = [Path("/etc"), Path("~/.pip").expanduser(), *_config_folders("pip")]
    try:
        if named != os.devnull:
            parser.read([*(folder / "pip.conf" for folder in folders), named], encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise BadInput(f"cannot read pip's settings: {error}", "Mend pip.conf.") from None

    def setting(name: str) -> list[str]:
        stored = parser.get("install", name, fallback=parser.get("global", name, fallback=""))
        return os.environ.get("PIP_" + name.upper().replace("-", "_"), stored).split()

    default, extra = next(iter(setting("index-url")), None), setting("extra-index-url")
    # pip passes over a folder that is not there, and uv stops at it.
    links = [link for link in setting("find-links") if "://" in link or Path(link).exists()]
    if not folders_too:
        extra, links = ([place for place in places if place.startswith("http")] for places in (extra, links))
    env = {
        "UV_DEFAULT_INDEX": default,
        "UV_INDEX": " ".join(extra),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra else None,  # uv's name for what pip does
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(setting("trusted-host")),
        "SSL_CERT_FILE": "".join(setting("cert")),
    }
    return Indexes(default, (*extra, *links), {name: value for name, value in env.items() if value})


def indexes(*, folders_too: bool = True) -> Indexes:
    """`folders_too` keeps the local folders among pip's extra places."""
    own = _from_uv()
    return own if own.locations else _from_pip(folders_too)
