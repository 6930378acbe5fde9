"""Which of the caller's environment variables reach a child."""

import os
import re
import unicodedata

from tt_wheels.errors import BadInput
from tt_wheels.system.globs import matches_any

NETWORK = ("*_PROXY", "*_proxy", "SSL_CERT_*", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
TOOLCHAIN = (
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CPATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "CARGO_HOME",
)
"""These variables configure compilers and linkers, so a build gets them."""


def inherited(*patterns: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if matches_any(name, patterns)}


def pasted_key(variable: str) -> str | None:
    """Return a key for an HTTP header, without the white space and invisible marks that pasting adds."""
    characters = os.environ.get(variable, "")
    key = "".join(each for each in characters if unicodedata.category(each) != "Cf").strip()
    stray = re.search(r"[^ -~]", key)
    if stray:
        raise BadInput(
            f"{variable} holds the character U+{ord(stray[0]):04X}, which cannot be part of a key",
            "Copy the key again.",
        )
    return key or None
