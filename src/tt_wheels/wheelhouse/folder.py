"""A folder of wheels that is replaced whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.records import WheelRecord
from tt_wheels.system.cache.store import held
from tt_wheels.system.files import sha256_of, write_whole
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS, Manifest, read_record
from tt_wheels.wheelhouse.swap import WORK, Swap, SwapUndone


def _wheels_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.whl"))


def wheels_by_name(path: Path) -> dict[str, Path]:
    """Return the wheels of a folder, or the one wheel that is named, by project name."""
    wheels = [path]
    if path.is_dir():
        wheels = _wheels_in(path)
    found: dict[str, Path] = {}
    for wheel in wheels:
        name = canonicalize_name(wheel.name.partition("-")[0])
        if name in found:
            raise BadInput(f"{path} holds both {found[name].name} and {wheel.name}", "Keep one version of each.")
        found[name] = wheel
    if not found:
        raise BadInput(f"{path} holds no wheel", "Name a folder of wheels, or make one with `tt-wheels build`.")
    return found


@dataclass(frozen=True)
class Wheelhouse:
    folder: Path

    @classmethod
    @contextlib.contextmanager
    def opened(cls, folder: Path, reporter: Reporter, *, create: bool = False) -> Iterator["Wheelhouse"]:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        elif not folder.is_dir():
            raise BadInput(f"{folder} is not a folder", "Name a wheelhouse, or make one with `tt-wheels build`.")
        wheelhouse = cls(folder.resolve())
        is_ours = any((folder / name).exists() for name in (MANIFEST, WORK))
        with contextlib.ExitStack() as stack:
            if create or (is_ours and os.access(folder, os.W_OK)):
                stack.enter_context(held(folder / ".lock", str(folder), reporter))
                wheelhouse._recover(reporter)
            yield wheelhouse

    def manifest(self) -> Manifest | None:
        file = self.folder / MANIFEST
        if not file.exists():
            return None
        return read_record(Manifest, file)

    def required_manifest(self) -> Manifest:
        manifest = self.manifest()
        if not manifest:
            raise BadInput(f"{self.folder} has no {MANIFEST}", "Name a folder that `tt-wheels build` wrote.")
        return manifest

    def wheels(self) -> list[Path]:
        return _wheels_in(self.folder)

    def holds(self, wheel: WheelRecord) -> bool:
        file = self.folder / wheel.file
        return file.is_file() and sha256_of(file) == wheel.sha256

    def _owned(self) -> set[str]:
        manifest = self.manifest()
        if not manifest:
            return set()
        return {*manifest.hashes, MANIFEST, SUMS}

    def refuse_foreign(self, to_write: Iterable[str]) -> None:
        """Raise for a foreign wheel, which would break the install glob, or a file that would be overwritten."""
        present = {name for name in to_write if (self.folder / name).exists()}
        present.update(wheel.name for wheel in self.wheels())
        foreign = sorted(present - self._owned())
        if foreign:
            raise BadInput(
                f"{self.folder} holds files that tt-wheels did not write: {', '.join(foreign)}",
                "Move them away, or choose another folder.",
            )

    def staging(self) -> contextlib.AbstractContextManager[Path]:
        return Swap(self.folder).staging()

    def commit(self, staging: Path, manifest: Manifest) -> None:
        self.refuse_foreign([*manifest.hashes, MANIFEST, SUMS])
        (staging / MANIFEST).write_bytes(manifest.text().encode())
        write_whole(staging / SUMS, manifest.sums((staging / MANIFEST).read_bytes()))
        obsolete = self._owned() - {*manifest.hashes, MANIFEST, SUMS}
        Swap(self.folder).start(staging, obsolete)

    def _recover(self, reporter: Reporter) -> None:
        """Finish the swap that a killed run began."""
        try:
            Swap(self.folder).finish()
        except SwapUndone as error:
            reporter.warn(f"an interrupted run is undone, and the set before it is back: {error}")
