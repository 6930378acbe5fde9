"""Read RECORD in all the spellings that tools write, and write it in one spelling."""

import base64
import csv
import io
import posixpath
from collections.abc import Iterable

ALGORITHMS = {
    "sha256",
    "sha384",
    "sha512",
    "sha3_256",
    "sha3_384",
    "sha3_512",
    "blake2b",
    "blake2s",
}


def member_name(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _encode(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def parse(data: bytes) -> dict[str, tuple[str, str, str]]:
    """Return each file's algorithm, digest and size, as text."""
    rows = {}
    for row in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")):
        name, digest, size = [*row, "", "", ""][:3]
        if name.strip() and not name.endswith("/"):
            algorithm, _, value = digest.strip().partition("=")
            rows[member_name(name)] = (algorithm.lower(), value, size.strip())
    return rows


def matches(stated: str, digest: bytes) -> bool:
    url_safe = stated.rstrip("=").replace("+", "-").replace("/", "_")
    return url_safe in (_encode(digest), digest.hex())


def render(files: Iterable[tuple[str, str, int]], own_name: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, sha256, size in files:
        writer.writerow([name, f"sha256={_encode(bytes.fromhex(sha256))}", size])
    writer.writerow([own_name, "", ""])
    return text.getvalue().encode()
