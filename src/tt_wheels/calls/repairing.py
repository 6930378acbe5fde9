"""Repair wheel files, for `api.repair` and `tt-wheels repair`.

This runs inside build containers too, on Python 3.10 and without pydantic.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.calls.lists import OneOrMore, as_list
from tt_wheels.repair import Options
from tt_wheels.repair.batch import Batch, Outcome
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.files import user_path
from tt_wheels.wheel.sbom import Vendored
from tt_wheels.wheel.zipio import EARLIEST


@dataclass(frozen=True)
class RepairResult:
    path: Path
    vendored: Sequence[Vendored]
    dropped: Sequence[str]
    warnings: Sequence[str]


def repair_each(
    wheels: Sequence[Path], out_dir: Path, options: Options, *, slim: bool, epoch: int, only_explain: bool = False
) -> Iterator[Outcome]:
    """Repair the wheels in turn. A wheel that fails has the error in its outcome, and does not stop the rest."""
    return Batch(wheels, out_dir, options, slim=slim, epoch=epoch, only_explain=only_explain).run()


@explaining_errors()
def repair(
    wheel: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    *,
    exclude: OneOrMore[str] = (),
    lib_dirs: OneOrMore[str | os.PathLike[str]] = (),
    add_libs: OneOrMore[str] = (),
    plat: str = "auto",
    only_plat: bool = False,
    disable_isa_ext_check: bool = False,
    slim: bool = False,
    epoch: int = EARLIEST,
) -> RepairResult:
    """Make a Linux wheel portable, and write the result into `out_dir`. `epoch` is the date of its members."""
    typed: list[str | os.PathLike[str]] = as_list(lib_dirs)
    folders = [user_path(folder) for folder in typed]
    options = Options(plat, only_plat, as_list(exclude), folders, as_list(add_libs), disable_isa_ext_check)
    (outcome,) = repair_each([user_path(wheel)], user_path(out_dir), options, slim=slim, epoch=epoch)
    if outcome.error:
        raise outcome.error
    assert outcome.file
    return RepairResult(
        outcome.file.absolute(), tuple(outcome.vendored), tuple(outcome.dropped), tuple(outcome.warnings)
    )
