"""Read the user's uv.toml files and UV_ variables, and keep the settings that choose or reach packages.

The other settings say where and how the user's own installs happen, such as `target` or UV_REQUIRE_HASHES. They would
break ours, so uv never sees them.
"""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tt_wheels.errors import BadInput
from tt_wheels.system.globs import matches_any

Table = dict[str, Any]

RESOLVER_VARIABLES = (
    "UV_EXCLUDE_NEWER",
    "UV_FORK_STRATEGY",
    "UV_INDEX_STRATEGY",
    "UV_NO_BINARY",
    "UV_NO_BINARY_PACKAGE",
    "UV_NO_BUILD",
    "UV_NO_BUILD_PACKAGE",
    "UV_NO_SOURCES",
    "UV_PRERELEASE",
    "UV_RESOLUTION",
    "UV_TORCH_BACKEND",
)
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX*", "UV_INDEX*", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_PROXY_INDEX*")
_ACCESS_VARIABLES = (
    "UV_*_ENDPOINT_URL",
    "UV_*_TIMEOUT",
    "UV_*_TOKEN",
    "UV_API_KEY",
    "UV_CREDENTIALS_DIR",
    "UV_GIT_LFS",
    "UV_HTTP_RETRIES",
    "UV_INSECURE_HOST",
    "UV_KEYRING_PROVIDER",
    "UV_MALWARE_CHECK*",
    "UV_NATIVE_TLS",
    "UV_NO_GITHUB_FAST_PATH",
    "UV_OFFLINE",
    "UV_PREVIEW*",
    "UV_SYSTEM_CERTS",
)
_CACHE_VARIABLES = ("UV_CACHE_DIR", "UV_CONCURRENT_*", "UV_LINK_MODE", "UV_NO_CACHE")
_KEPT_VARIABLES = (*RESOLVER_VARIABLES, *_INDEX_VARIABLES, *_ACCESS_VARIABLES, *_CACHE_VARIABLES)

RESOLVER_KEYS = (
    "config-settings*",
    "dependency-metadata",
    "exclude-newer*",
    "extra-build-*",
    "extra-index-url",
    "find-links",
    "fork-strategy",
    "index",
    "index-strategy",
    "index-url",
    "no-binary*",
    "no-build",
    "no-build-package",
    "no-index",
    "no-sources*",
    "only-binary",
    "prerelease*",
    "resolution",
    "torch-backend",
)
_ACCESS_KEYS = (
    "allow-insecure-host",
    "http-proxy",
    "https-proxy",
    "keyring-provider",
    "native-tls",
    "no-proxy",
    "offline",
    "preview*",
    "system-certs",
)
_CACHE_KEYS = ("cache-dir", "concurrent-*", "link-mode", "no-cache")
_KEPT_KEYS = (*RESOLVER_KEYS, *_ACCESS_KEYS, *_CACHE_KEYS)


def is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


def absolute(location: str, base: Path = Path()) -> str:
    """Return a URL as it is, and a path made absolute, since uv runs in other folders than the caller's."""
    if "://" in location:
        return location
    return str((base / os.path.expanduser(location)).absolute())  # noqa: PTH111 (Path.expanduser can raise)


def config_folders(tool: str, *, with_system: bool = True) -> list[Path]:
    """Return the folders of a tool's settings, the weakest first."""
    # Not with platformdirs: `./nox` reads these settings before anything is installed.
    site = os.environ.get("XDG_CONFIG_DIRS", "").partition(":")[0] or "/etc/xdg"
    user = os.environ.get("XDG_CONFIG_HOME") or absolute("~/.config")
    if not with_system:
        return [Path(user, tool)]
    return [Path(site, tool), Path("/etc", tool), Path(user, tool)]


def kept_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the UV_ variables that uv must not see."""
    return {name: env[name] for name in env if not name.startswith("UV_") or matches_any(name, _KEPT_VARIABLES)}


def only_keys(config: Table, patterns: tuple[str, ...] = _KEPT_KEYS) -> Table:
    """Return the settings whose keys match, at the top and under `[pip]`."""
    kept = {key: value for key, value in config.items() if matches_any(key, patterns)}
    for_pip = {key: value for key, value in config.get("pip", {}).items() if matches_any(key, patterns)}
    if for_pip:
        kept["pip"] = for_pip
    return kept


def _find_files(env: Mapping[str, str]) -> list[Path]:
    """Return the uv.toml files that uv would read, the weakest first."""
    if "UV_CONFIG_FILE" in env:
        return [Path(absolute(env["UV_CONFIG_FILE"]))]
    if is_on(env.get("UV_NO_CONFIG")):
        return []
    folders = config_folders("uv", with_system=not is_on(env.get("UV_NO_SYSTEM_CONFIG")))
    start = Path(absolute(env.get("UV_PROJECT", ".")))
    for folder in [start, *start.parents]:
        if os.path.isfile(folder / "uv.toml"):  # noqa: PTH113 (Path.is_file raises in a folder that is closed to us)
            folders.append(folder)
            break
    return [folder / "uv.toml" for folder in dict.fromkeys(folders) if os.path.isfile(folder / "uv.toml")]  # noqa: PTH113


def _make_paths_absolute(table: Table, folder: Path) -> None:
    if "cache-dir" in table:
        table["cache-dir"] = absolute(table["cache-dir"])
    if "index-url" in table:
        table["index-url"] = absolute(table["index-url"], folder)
    for key in ("extra-index-url", "find-links"):
        if key in table:
            table[key] = [absolute(location, folder) for location in table[key]]
    for index in table.get("index", []):
        index["url"] = absolute(index["url"], folder)


def _read_file(file: Path) -> Table:
    try:
        config = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise BadInput(f"{file}: {error}", "Fix uv's settings.") from None
    try:
        _make_paths_absolute(config, file.parent)
        _make_paths_absolute(config.get("pip", {}), file.parent)
    except (TypeError, KeyError, AttributeError):
        raise BadInput(f"{file}: an index is not written as uv expects", "Run `uv pip list` to see where.") from None
    return config


def merged(stronger: Table, weaker: Table) -> Table:
    """Combine two files as uv does: lists are joined, tables are merged, and otherwise the stronger value wins."""
    result = {**weaker, **stronger}
    for key in stronger.keys() & weaker.keys():
        if isinstance(stronger[key], list) and isinstance(weaker[key], list):
            result[key] = stronger[key] + weaker[key]
        elif isinstance(stronger[key], dict) and isinstance(weaker[key], dict):
            result[key] = merged(stronger[key], weaker[key])
    return result


def read_config(env: Mapping[str, str]) -> Table:
    """Return all of the user's uv.toml files as one table, with absolute paths."""
    config: Table = {}
    for file in _find_files(env):
        config = merged(_read_file(file), config)
    return config
