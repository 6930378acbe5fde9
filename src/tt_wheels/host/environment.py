"""Which of the caller's environment variables reach a child."""

import os

from tt_wheels.globs import matches_any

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
)
"""These change what a build makes, so they are part of its cache key."""


def inherited(*patterns: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if matches_any(name, patterns)}
