"""A folder of wheels that is replaced whole or not at all.

The folder may be a mount point, so a new set is staged inside it. One rename, of .staging to .incoming, is the
point of no return: whoever opens the folder next moves the rest into place, the manifest last.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.host.cache import held
from tt_wheels.host.files import emptied, files_under, sha256_of
from tt_wheels.host.reporter import Reporter
from tt_wheels.records import WheelRecord
from tt_wheels.release.manifest import MANIFEST, SUMS, Manifest, read_record


def wheels_by_name(path: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for wheel in sorted(path.glob("[!.]*.whl")) if path.is_dir() else [path]:
        name = canonicalize_name(wheel.name.partition("-")[0])
        if name in found:
            raise BadInput(f"{path} holds both {found[name].name} and {wheel.name}", "Keep one version of each.")
        found[name] = wheel
    if not found:
        raise BadInput(f"{path} holds no wheel", "Name a folder of wheels, or make one with `tt-wheels build`.")
    return found


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
        house = cls(folder.resolve())
        is_ours = any((folder / name).exists() for name in (MANIFEST, ".incoming"))
        with contextlib.ExitStack() as stack:
            if create or (is_ours and os.access(folder, os.W_OK)):
                stack.enter_context(held(folder / ".lock", str(folder), reporter))
                house._finish_swap()
            yield house

    def manifest(self) -> Manifest | None:
        file = self.folder / MANIFEST
        return read_record(Manifest, file) if file.exists() else None

    def required_manifest(self) -> Manifest:
        if manifest := self.manifest():
            return manifest
        raise BadInput(f"{self.folder} has no {MANIFEST}", "Name a folder that `tt-wheels build` wrote.")

    def wheels(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.whl"))

    def holds(self, wheel: WheelRecord) -> bool:
        file = self.folder / wheel.file
        return file.is_file() and sha256_of(file) == wheel.sha256

    def _owned(self) -> set[str]:
        manifest = self.manifest()
        return {*manifest.hashes, MANIFEST, SUMS} if manifest else set()

    def refuse_foreign(self, to_write: Iterable[str]) -> None:
        """Another's wheel would break the install glob, and another's file must not be overwritten."""
        present = {name for name in to_write if (self.folder / name).exists()} | {p.name for p in self.wheels()}
        if foreign := sorted(present - self._owned()):
            raise BadInput(
                f"{self.folder} holds files that tt-wheels did not write: {', '.join(foreign)}",
                "Move them away, or choose another folder.",
            )

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        folder = emptied(self.folder / ".staging")
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, staging: Path, manifest: Manifest) -> None:
        text = manifest.text().encode()
        (staging / MANIFEST).write_bytes(text)
        (staging / SUMS).write_text(manifest.sums(text))
        names = files_under(staging)
        self.refuse_foreign([*manifest.hashes, MANIFEST, SUMS])
        for name in names:
            _sync(staging / name)
        staging.rename(self.folder / ".incoming")
        _sync(self.folder)
        self._finish_swap()

    def _finish_swap(self) -> None:
        incoming = self.folder / ".incoming"
        if (incoming / MANIFEST).exists():
            new = read_record(Manifest, incoming / MANIFEST)
            for name in self._owned() - {*new.hashes, MANIFEST, SUMS}:
                (self.folder / name).unlink(missing_ok=True)
                for parent in list(Path(name).parents)[:-1]:
                    with contextlib.suppress(OSError):  # it still holds something
                        (self.folder / parent).rmdir()
            for name in sorted(files_under(incoming), key=lambda name: name == MANIFEST):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (incoming / name).replace(self.folder / name)
        for leftover in (incoming, self.folder / ".staging"):
            shutil.rmtree(leftover, ignore_errors=True)
