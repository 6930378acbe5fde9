"""Read the user's pip.conf files and PIP_ variables, and translate them into uv's settings."""

import configparser
import os
from collections.abc import Mapping
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.network.uv_config import Table, absolute, config_folders, is_on
from tt_wheels.system.redact import redact

Options = Mapping[str, str]
"""Values by the names of pip's options, such as `index-url`."""


def _read_files(env: Mapping[str, str]) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    named = env.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return parser
    folders = [Path("/etc"), Path(absolute("~/.pip")), *config_folders("pip")]
    if "VIRTUAL_ENV" in env:
        folders.append(Path(env["VIRTUAL_ENV"]))
    files = [folder / "pip.conf" for folder in folders]
    parser.read([*files, named], encoding="utf-8-sig")
    return parser


def read_options(env: Mapping[str, str], *, must_be_readable: bool) -> Options:
    """Return the options that `pip install` would start with."""
    try:
        parser = _read_files(env)
    except (configparser.Error, UnicodeError) as error:
        if must_be_readable:
            raise BadInput(redact(f"cannot read pip's settings: {error}"), "Fix pip.conf.") from None
        parser = configparser.RawConfigParser()
    sources = [dict(parser[section]) for section in ("global", "install") if parser.has_section(section)]
    sources.append({name.removeprefix("PIP_"): value for name, value in env.items() if name.startswith("PIP_")})
    options = {}
    for source in sources:
        for name, value in source.items():
            options[name.lower().replace("_", "-")] = value.strip()
    return options


def index_variables(options: Options, *, with_folders: bool) -> dict[str, str]:
    """Return pip's indexes and proxy as uv's variables."""
    extra = options.get("extra-index-url", "").split()
    links = []
    for link in map(absolute, options.get("find-links", "").split()):
        if "://" in link or Path(link).exists():  # pip ignores a missing folder, and uv stops at it
            links.append(link)
    if not with_folders:
        extra = [location for location in extra if location.startswith("http")]
        links = [location for location in links if location.startswith("http")]

    variables = {
        "UV_DEFAULT_INDEX": options.get("index-url"),
        "UV_INDEX": " ".join(extra),
        "UV_FIND_LINKS": ",".join(links),
        "HTTP_PROXY": options.get("proxy"),
        "HTTPS_PROXY": options.get("proxy"),
    }
    if extra:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # uv's name for pip's behaviour
    return {name: value for name, value in variables.items() if value}


def resolver_config(options: Options) -> Table:
    """Return pip's choice among the releases of a package as the contents of a uv.toml."""
    config: Table = {}
    if is_on(options.get("pre")):
        config["prerelease"] = "allow"
    if options.get("uploaded-prior-to"):
        config["exclude-newer"] = options["uploaded-prior-to"]
    for key in ("only-binary", "no-binary"):
        names = options.get(key, "").replace(",", " ").split()
        if names:
            config.setdefault("pip", {})[key] = names
    return config
