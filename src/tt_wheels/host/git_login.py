"""Give git the login of a URL without letting git store it in a clone."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from tt_wheels.host.redact import redact

_rules: dict[Path, tuple[str, str]] = {}


def url_to_store(url: str, clone: Path) -> str:
    """The URL without its login, which this run's commands in the clone get through `login_env`."""
    public = redact(url)
    with_login = urlsplit(url)
    without = urlsplit(public)
    if with_login.netloc == without.netloc:
        _rules.pop(clone, None)
        return url
    # The rule is for the whole host, since submodules with relative URLs need the login too.
    key = f"url.{with_login.scheme}://{with_login.netloc}/.insteadOf"
    _rules[clone] = (key, f"{without.scheme}://{without.netloc}/")
    return with_login._replace(netloc=without.netloc).geturl()


def login_env(clone: Path) -> dict[str, str]:
    if clone not in _rules:
        return {}
    key, value = _rules[clone]
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)  # the user's own settings keep their places
    return {"GIT_CONFIG_COUNT": str(count + 1), f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
