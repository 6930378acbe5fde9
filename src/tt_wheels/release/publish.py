"""Decide whether a set may be published."""

from collections.abc import Collection

from tt_wheels.errors import Failed
from tt_wheels.levels import ADVISORY, Level
from tt_wheels.release import failures
from tt_wheels.release.notes import Notes
from tt_wheels.release.page import Release
from tt_wheels.release.verify import verify
from tt_wheels.release.wheelhouse import Wheelhouse


def admit(house: Wheelhouse, required: Collection[Level], notes: Notes, *, allow_private_index: bool) -> Release:
    """Refuse a set that is not fit to ship, with every reason at once."""
    verdict = verify(house)
    release = Release.of(house, notes)
    reasons = list(verdict.problems)
    for name in verdict.missing:
        reasons.append(f"the set is incomplete: it is missing {name}")
    if not verdict.complete and not verdict.missing:
        reasons.append("the set is incomplete")
    if release.manifest.private_indexes and not allow_private_index:
        names = ", ".join(release.manifest.private_indexes)
        reasons.append(f"the lock names a private index ({names}); --allow-private-index goes on")
    for result in verdict.levels:
        if result.level not in required:
            continue
        if result.status == "not run":
            reasons.append(
                f"{result.level} is required, and was not run on these wheels ({result.reason}); "
                "run `tt-wheels smoke` where it can be, or lower --require"
            )
        elif result.status == "failed" and result.level in ADVISORY:
            reasons.append(
                f"{result.level} is required, and failed: {result.reason}\n    {failures.how_to_clear([result])}"
            )
    if reasons:
        raise Failed("\n  - ".join([f"{house.folder} is not published:", *reasons]))
    return release
