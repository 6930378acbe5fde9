"""Turn an audit's findings into the rows of a table."""

from collections import defaultdict
from collections.abc import Iterable

from tt_wheels.records import Finding

_SHOWN_OF_A_KIND = 4


def finding_rows(findings: Iterable[Finding], *, everything: bool = False) -> list[tuple[str, str]]:
    messages_by_kind = defaultdict(list)
    for finding in findings:
        messages_by_kind[finding.severity, finding.code].append(finding.message)
    rows = []
    for (severity, code), messages in messages_by_kind.items():
        hidden = len(messages) - _SHOWN_OF_A_KIND
        if hidden > 1 and not everything:
            messages = [*messages[:_SHOWN_OF_A_KIND], f"and {hidden} more; `tt-wheels audit --all` lists them"]
        for message in messages:
            rows.append((f"  {severity}", f"[{code}] {message}"))
    return rows
