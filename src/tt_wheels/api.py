"""Build, repair and test wheels from Python. The command line calls these same functions.

They print nothing, and work from any thread. A failed check is a result. `BadInput`, `MissingOnHost` and `Failed` are
raised for work that could not be done.
"""

from tt_wheels.calls.building import BuildResult, build
from tt_wheels.calls.checking import AuditResult, SmokeResult, VerifyResult, audit, smoke, verify
from tt_wheels.calls.repairing import RepairResult, repair
from tt_wheels.errors import BadInput, Error, Failed, MissingOnHost

__all__ = [
    "AuditResult",
    "BadInput",
    "BuildResult",
    "Error",
    "Failed",
    "MissingOnHost",
    "RepairResult",
    "SmokeResult",
    "VerifyResult",
    "audit",
    "build",
    "repair",
    "smoke",
    "verify",
]
