"""The one check of all that `publish`, `index` and `bundle` hand on."""

import posixpath
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.recipe.model import Recipe
from tt_wheels.records import Finding, WheelRecord
from tt_wheels.system.environment import inherited
from tt_wheels.system.globs import matches_any
from tt_wheels.system.redact import hidden, holds_secret, holds_value, note_secrets_of_environment, secrets_in
from tt_wheels.wheel.reader import readable
from tt_wheels.wheelhouse.lock.urls import exposed_logins

_CODE = "secret"
_SETTINGS = (".*", "*.env", "*.cfg", "*.conf", "*.ini", "*.json", "*.toml", "*.yaml", "*.yml", "*.patch", "*.diff")
_CHUNK = 1 << 22
_OVERLAP = 1 << 13  # a secret may lie across the end of a chunk


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    end = b""
    with archive.open(member) as file:
        while chunk := file.read(_CHUNK):
            yield end + chunk
            end = chunk[-_OVERLAP:]


def _members_with(file: Path, is_hit: Callable[[str, bytes], bool]) -> list[str]:
    names = []
    with readable(file), zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if any(is_hit(member.filename, chunk) for chunk in _chunks(archive, member)):
                names.append(member.filename)
    return names


def _member_holds_secret(name: str, content: bytes) -> bool:
    return holds_secret(content, by_name=matches_any(posixpath.basename(name), _SETTINGS))


def _is_known(member: str, wheels: Sequence[WheelRecord]) -> bool:
    known = [glob for wheel in wheels for glob in wheel.recipe.get("audit", {}).get("known", [])]
    return _CODE in known or matches_any(f"{_CODE}:{member}", known)


def with_leaks(wheel: WheelRecord, file: Path, recipe: Recipe) -> WheelRecord:
    """Add a finding for each member that holds a secret of the wheel's build. A later command does not know those."""
    secrets = secrets_in([recipe.model_dump(), inherited(*recipe.pass_env)])
    if not secrets:
        return wheel
    findings = list(wheel.audit.findings)
    for member in _members_with(file, lambda name, content: holds_value(content, secrets)):
        if member not in leaked_members(wheel) and not _is_known(member, [wheel]):
            message = f"{member} holds a secret that the build was given"
            findings.append(Finding(code=_CODE, subject=member, message=message, severity="warning"))
    return wheel.model_copy(update={"audit": wheel.audit.model_copy(update={"findings": findings})})


def leaked_members(wheel: WheelRecord) -> list[str]:
    return [finding.subject for finding in wheel.audit.findings if finding.code == _CODE]


def _in_archive(file: Path, wheels: Sequence[WheelRecord]) -> list[str]:
    own = [wheel for wheel in wheels if wheel.file == file.name]
    members = _members_with(file, _member_holds_secret)
    for wheel in own:
        members += leaked_members(wheel)
    unknown = [member for member in sorted(set(members)) if not _is_known(member, own or wheels)]
    return [f"[{_CODE}:{member}] {member} in {file.name} holds a secret" for member in unknown]


def refuse_secrets(
    refusal: str,
    wheels: Sequence[WheelRecord],
    files: Sequence[Path],
    texts: Mapping[str, str],
    typed: Mapping[str, object],
) -> None:
    """Raise if anything that is about to leave holds a secret, and name the file.

    `texts` are the files that are not written yet. `typed` has, by file, what it repeats of the user's settings.
    """
    note_secrets_of_environment()
    reasons = exposed_logins(file for file in files if file.suffix == ".whl")
    names = [name for name, data in typed.items() if hidden(data) != data]
    names += [name for name, text in texts.items() if holds_secret(text.encode(errors="replace"), by_name=True)]
    for file in files:
        if file.suffix in (".whl", ".zip"):
            reasons += _in_archive(file, wheels)
        elif holds_secret(file.read_bytes(), by_name=True):
            names.append(file.name)
    reasons += [f"{name} holds a secret" for name in dict.fromkeys(names)]
    if reasons:
        raise Failed(
            "\n  - ".join([refusal, *reasons]),
            "Take it out, and build again; delete a file of evidence. "
            "If it is meant for everyone, list the bracketed name under `known` in the recipe's audit table.",
        )
