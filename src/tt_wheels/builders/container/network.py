"""The user's indexes, proxies and certificates, for inside a container. cibuildwheel passes on none of them."""

import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tt_wheels.builders.base import Problem
from tt_wheels.network import access
from tt_wheels.network.settings import Index, Settings
from tt_wheels.system.redact import redact

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_TRUST = ("PIP_CERT", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


@dataclass
class Network:
    variables: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    """The indexes and proxies that are not passed on. The build may not need them, so no problem is fatal."""


def _is_out_of_reach(url: str, shares_network: bool) -> bool:
    if "://" not in url:  # a proxy may be written without its scheme
        url = f"http://{url}"
    return not shares_network and bool(_LOOPBACK.fullmatch(urlsplit(url).hostname or ""))


def _out_of_reach(url: str) -> Problem:
    what = f"the container cannot reach {redact(url)} on this host's loopback, and goes without it"
    return Problem(what, "add `create_args: --network=host` to CIBW_CONTAINER_ENGINE", fatal=False)


def _add_proxies(network: Network, settings: Settings, shares_network: bool) -> None:
    for name in (*_PROXIES, "no_proxy"):
        value = settings.env.get(name) or settings.env.get(name.upper())
        if not value:
            continue
        if name in _PROXIES and _is_out_of_reach(value, shares_network):
            network.problems.append(_out_of_reach(value))
            continue
        network.variables[name] = value
        network.variables[name.upper()] = value


def _why_withheld(index: Index, settings: Settings, shares_network: bool) -> Problem | None:
    if not index.url.startswith(("http://", "https://")):
        return Problem(f"the container goes without the index {index.url}", "serve it over HTTP", fatal=False)
    if _is_out_of_reach(index.url, shares_network):
        return _out_of_reach(index.url)
    if access.authorization(settings, index.url):
        what = f"the container goes without {redact(index.url)}, as the source's scripts would see its login"
        return Problem(what, "to allow that, set PIP_INDEX_URL and name it in CIBW_ENVIRONMENT_PASS_LINUX", fatal=False)
    return None


def _add_indexes(network: Network, settings: Settings, shares_network: bool) -> None:
    others = []
    for index in settings.indexes:
        problem = _why_withheld(index, settings, shares_network)
        if problem:
            network.problems.append(problem)
        elif index is settings.default_index:
            network.variables["PIP_INDEX_URL"] = index.url
            network.variables["UV_DEFAULT_INDEX"] = index.url
        else:
            others.append(index.url)
    if others:
        network.variables["PIP_EXTRA_INDEX_URL"] = " ".join(others)
        network.variables["UV_INDEX"] = " ".join(others)
    insecure_hosts = settings.env.get("UV_INSECURE_HOST")
    if insecure_hosts:
        network.variables["PIP_TRUSTED_HOST"] = insecure_hosts
        network.variables["UV_INSECURE_HOST"] = insecure_hosts


def network_inside(settings: Settings, engine_setting: str) -> Network:
    shares_network = bool(re.search(r"--net(work)?[= ]host\b", engine_setting))
    network = Network()
    _add_proxies(network, settings, shares_network)
    _add_indexes(network, settings, shares_network)
    network.problems = list(dict.fromkeys(network.problems))
    return network


def share_certificates(settings: Settings, file: Path, seen_as: str) -> dict[str, str]:
    """If the user trusts authorities of their own, write them to `file`, and return the variables that name it."""
    is_named = settings.env.get("SSL_CERT_FILE") or settings.env.get("SSL_CERT_DIR")
    if not (is_named or settings.pip_certificates or settings.uses_system_certificates):
        return {}
    with access.certificate_bundle(settings) as bundle:
        shutil.copyfile(bundle, file)
    return dict.fromkeys(_TRUST, seen_as)
