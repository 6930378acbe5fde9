"""The user's uv and pip settings as one record: which packages are chosen, and how their servers are reached."""

import atexit
import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urljoin

from tt_wheels.errors import BadInput
from tt_wheels.network import pip_config, uv_config
from tt_wheels.network.uv_config import Table, absolute, is_on
from tt_wheels.system.redact import redact_values

_NAMED_INDEX = re.compile(r"([\w.-]+)=(.+)")  # a URL has a colon before any "=" of its password
_INCLUDED_FILE = re.compile(r"^\s*(?:-[cr]|--constraint|--requirement)[\s=]*(\S+)", re.MULTILINE)
_temporary_files: dict[str, Path] = {}


@dataclass(frozen=True)
class Index:
    """An index, or a page or folder of links."""

    url: str
    name: str | None = None


@dataclass(frozen=True)
class RequirementList:
    """A setting such as the constraints, which the user gives as files or as lines in uv.toml."""

    named_files: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def files(self) -> list[str]:
        """Return absolute paths and URLs. The lines are written to a file that lasts as long as the process."""
        if not self.lines:
            return self.named_files
        return [*self.named_files, _temporary_file("\n".join(self.lines) + "\n")]

    def texts(self) -> dict[str, str]:
        """Return the text of each file, and of each file that it includes."""
        texts: dict[str, str] = {}
        if self.lines:
            texts["uv.toml"] = "\n".join(self.lines)
        for file in self.named_files:
            _add_with_includes(texts, file)
        return texts


@dataclass(frozen=True)
class Settings:
    default_index: Index | None
    """The index that replaces the public one."""
    other_indexes: list[Index]
    config: Table
    """The contents of the uv.toml that uv is given."""
    env: dict[str, str]
    """The environment that uv is given."""
    pip_certificates: list[str]
    """Files and folders of authorities, which uv would not read by itself."""
    constraints: RequirementList = field(default_factory=RequirementList)
    build_constraints: RequirementList = field(default_factory=RequirementList)
    excludes: RequirementList = field(default_factory=RequirementList)

    @property
    def uses_system_certificates(self) -> bool:
        return is_on(self.env.get("UV_SYSTEM_CERTS")) or is_on(self.env.get("UV_NATIVE_TLS"))

    @property
    def indexes(self) -> list[Index]:
        if self.default_index:
            return [self.default_index, *self.other_indexes]
        return self.other_indexes

    @property
    def no_index(self) -> bool:
        return bool(_flattened(self.config).get("no-index"))

    @property
    def mixes_indexes(self) -> bool:
        """Whether the user lets a project come from several indexes, as pip does. uv's own default does not."""
        strategy = self.env.get("UV_INDEX_STRATEGY") or _flattened(self.config).get("index-strategy", "")
        return str(strategy).startswith("unsafe")

    def without_extra_indexes(self) -> "Settings":
        settings = self._without(("extra-index-url", "UV_EXTRA_INDEX_URL", "find-links", "UV_FIND_LINKS"))
        return replace(settings, env={name: value for name, value in settings.env.items() if name != "UV_INDEX"})

    def allowing_wheels(self) -> "Settings":
        return self._without(("no-binary", "UV_NO_BINARY"))

    def allowing_sdists(self) -> "Settings":
        return self._without(("no-build", "only-binary", "UV_NO_BUILD"))

    def _without(self, prefixes: tuple[str, ...]) -> "Settings":
        def filtered(table: Table) -> Table:
            return {key: value for key, value in table.items() if not key.startswith(prefixes)}

        config = filtered(self.config)
        config["pip"] = filtered(config.get("pip", {}))
        return replace(self, config=config, env=filtered(self.env))


def _temporary_file(text: str) -> str:
    file = _temporary_files.get(text)
    if not file or not file.exists():
        with tempfile.NamedTemporaryFile("w", suffix=".txt", delete=False) as opened:
            opened.write(text)
        file = _temporary_files[text] = Path(opened.name)
        atexit.register(file.unlink, missing_ok=True)
    return str(file)


def _downloaded_text(url: str) -> str:
    from tt_wheels.network.download import download  # `./nox` imports this module before anything is installed
    from tt_wheels.system.process import Runner

    with tempfile.TemporaryDirectory() as folder:
        download(Runner(), url, Path(folder, "file"), {})
        return Path(folder, "file").read_text(errors="replace")


def _add_with_includes(texts: dict[str, str], location: str) -> None:
    if location in texts:
        return
    texts[location] = ""
    file = Path(location)
    if "://" in location:
        texts[location] = _downloaded_text(location)
    elif file.is_file():
        texts[location] = file.read_text(errors="replace")
    for included in _INCLUDED_FILE.findall(texts[location]):
        if "://" in location or "://" in included:
            _add_with_includes(texts, urljoin(location, included))
        else:
            _add_with_includes(texts, os.path.normpath(file.parent / included))


def _flattened(config: Table) -> Table:
    return uv_config.merged(config.get("pip", {}), config)


def _parse_index(text: str) -> Index:
    named = _NAMED_INDEX.fullmatch(text)
    if named:
        return Index(url=named[2], name=named[1])
    return Index(text)


def _indexes(config: Table, env: Mapping[str, str]) -> tuple[Index | None, list[Index]]:
    """Return the default index, and the others."""
    table = _flattened(config)
    default = None
    if "index-url" in table:
        default = Index(table["index-url"])
    others = [Index(url) for url in table.get("extra-index-url", []) + table.get("find-links", [])]
    for entry in reversed(table.get("index", [])):  # the first default wins
        index = Index(entry["url"], entry.get("name"))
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


def _add_network_settings(env: dict[str, str], config: Table, pip: pip_config.Options) -> None:
    """Put the settings of the files into variables too, where our own downloads read them."""
    table = _flattened(config)
    keyring = table.get("keyring-provider")
    if not keyring and pip.get("keyring-provider") == "subprocess":
        keyring = "subprocess"
    variables = {
        "HTTP_PROXY": table.get("http-proxy"),
        "HTTPS_PROXY": table.get("https-proxy"),
        "NO_PROXY": ",".join(table.get("no-proxy", [])),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "UV_KEYRING_PROVIDER": keyring,
    }
    if table.get("system-certs") or table.get("native-tls"):
        variables["UV_SYSTEM_CERTS"] = "1"
    for name, value in variables.items():
        if value:
            env.setdefault(name, value)

    insecure_hosts = env.get("UV_INSECURE_HOST", "").split() + pip.get("trusted-host", "").split()
    insecure_hosts += table.get("allow-insecure-host", [])
    if insecure_hosts:
        env["UV_INSECURE_HOST"] = " ".join(insecure_hosts)


def _make_paths_absolute(env: dict[str, str]) -> None:
    if "UV_FIND_LINKS" in env:
        env["UV_FIND_LINKS"] = ",".join(map(absolute, env["UV_FIND_LINKS"].split(",")))
    for name in ("SSL_CLIENT_CERT", "UV_CACHE_DIR", "UV_CREDENTIALS_DIR"):
        if name in env:
            env[name] = absolute(env[name])


def _requirement_list(settings: Mapping[str, str | None], lines: list[str]) -> RequirementList:
    """Gather the files that these settings name. Spaces separate the files in a value."""
    files = []
    for setting, value in settings.items():
        for location in map(absolute, (value or "").split()):
            if "://" not in location and not Path(location).exists():
                raise BadInput(f"{setting} names {location}, which does not exist", "Correct or remove that setting.")
            files.append(location)
    return RequirementList(list(dict.fromkeys(files)), lines)


def load_settings(*, with_folders: bool = True) -> Settings:
    """Read the settings. pip's indexes count only if uv has none, and its local folders only `with_folders`."""
    users_env = {name: value for name, value in os.environ.items() if value}
    users_config = uv_config.read_config(users_env)
    env = uv_config.kept_variables(users_env)
    config = uv_config.only_keys(users_config)

    uv_has_indexes = any(_indexes(config, env))
    pip = pip_config.read_options(env, must_be_readable=not uv_has_indexes)
    config = uv_config.merged(config, pip_config.resolver_config(pip))
    if not uv_has_indexes:
        env = pip_config.index_variables(pip, with_folders=with_folders) | env
        if is_on(pip.get("no-index")):
            config["no-index"] = True
    _add_network_settings(env, config, pip)
    _make_paths_absolute(env)

    default, others = _indexes(config, env)
    certificates = [pip.get("cert"), env.get("REQUESTS_CA_BUNDLE"), env.get("CURL_CA_BUNDLE")]
    return Settings(
        default_index=default,
        other_indexes=others,
        config=config,
        env=env,
        pip_certificates=[absolute(location) for location in certificates if location],
        constraints=_requirement_list(
            {"UV_CONSTRAINT": users_env.get("UV_CONSTRAINT"), "pip's `constraint`": pip.get("constraint")},
            users_config.get("constraint-dependencies", []),
        ),
        # Current pip keeps `constraint` away from build requirements, as uv does.
        build_constraints=_requirement_list(
            {
                "UV_BUILD_CONSTRAINT": users_env.get("UV_BUILD_CONSTRAINT"),
                "pip's `build-constraint`": pip.get("build-constraint"),
            },
            users_config.get("build-constraint-dependencies", []),
        ),
        excludes=_requirement_list(
            {"UV_EXCLUDE": users_env.get("UV_EXCLUDE")}, users_config.get("exclude-dependencies", [])
        ),
    )


def build_constraint_files() -> list[str]:
    """Return the absolute paths, or the URLs, of the files that bound build requirements."""
    return load_settings().build_constraints.files()


def resolver_inputs() -> dict[str, str]:
    """Return all of the user's settings that can change what uv resolves, for a cache key."""
    settings = load_settings()
    inputs: dict[str, object] = {
        "indexes": [index.url for index in settings.indexes],
        "uv.toml": uv_config.only_keys(settings.config, uv_config.RESOLVER_KEYS),
        "UV_CONSTRAINT": settings.constraints.texts(),
        "UV_BUILD_CONSTRAINT": settings.build_constraints.texts(),
        "UV_EXCLUDE": settings.excludes.texts(),
    }
    for variable in uv_config.RESOLVER_VARIABLES:
        inputs[variable] = settings.env.get(variable)
    # A new password changes no result, so logins are left out.
    return {name: json.dumps(redact_values(value), default=str) for name, value in inputs.items()}
