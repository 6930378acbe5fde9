"""Read the `Key: value` lines above a patch, and warn of lines that look like headers but have no effect."""

import difflib
import re
from collections.abc import Iterable

_KEYS = ("File", "Any-Of", "Versions", "Optional", "Affects", "Build-Without")
_BY_LOWER_CASE = {key.lower(): key for key in _KEYS}
_CHOICES = {"Optional": ("yes", "no", "true", "false"), "Affects": ("build",)}
_HEADER = re.compile(rf'(?ai)(?:#\s*|""")?({"|".join(_KEYS)}):[ \t]*(.*?)(?:""")?\s*')
_LOOKS_LIKE_ONE = re.compile(r"""[\s#"'/*-]*([A-Za-z][\w -]{2,20}?)\s*[:=]""")


def _meant_key(line: str) -> str | None:
    found = _LOOKS_LIKE_ONE.match(line)
    if not found:
        return None
    close = difflib.get_close_matches(found[1].lower(), _BY_LOWER_CASE, n=1, cutoff=0.75)
    if not close:
        return None
    return _BY_LOWER_CASE[close[0]]


def read_headers(text: str) -> tuple[dict[str, str], list[str]]:
    """Return the values by their keys, and a warning for each line that has no effect."""
    values: dict[str, str] = {}
    warnings = []
    for line in text.split("\n"):
        found = _HEADER.fullmatch(line)
        if not found:
            meant = _meant_key(line)
            if meant:
                warnings.append(f"`{line.strip()}` is not read; write `{meant}:` at the start of the line")
            continue
        key = _BY_LOWER_CASE[found[1].lower()]
        value = found[2]
        if values.get(key, value) != value:
            warnings.append(f"`{key}: {values[key]}` is not read, as a later `{key}:` replaces it")
        if key in _CHOICES and value.lower() not in _CHOICES[key]:
            warnings.append(f"`{key}: {value}` has no effect; write `{key}: {_CHOICES[key][0]}`")
        elif not value:
            warnings.append(f"`{key}:` has no effect, as there is no value on its line")
        values[key] = value
    return values, warnings


def misplaced_headers(lines_below: Iterable[str]) -> list[str]:
    warnings = []
    for line in lines_below:
        found = _HEADER.fullmatch(line)
        if found and found[1] in _KEYS:
            warnings.append(f"`{line.strip()}` is not read; move it to the top of the file")
    return warnings
