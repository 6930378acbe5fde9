"""Name a vendored library so that no different library, in any wheel, has the same name."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from tt_wheels.system.files import sha256_of
from tt_wheels.wheel.loader import File, Link


class HashedNames:
    def __init__(self, links: Iterable[Link]) -> None:
        self._hashes: dict[File, str] = {}
        self._dependencies: dict[File, list[File]] = defaultdict(list)
        for request, found in links:
            if found.file and (found.file.outside or found.file.project):
                self._dependencies[request.asker] += [found.file, *found.variants]

    def sha256(self, file: File) -> str:
        assert file.outside
        if file not in self._hashes:
            self._hashes[file] = sha256_of(file.outside)
        return self._hashes[file]

    def name_of(self, file: File) -> str:
        """Return the file's name with a hash of the library and of all that it loads from outside the wheel.

        The loader takes two libraries of one name for the same. If the hash covered the file alone,
        a second wheel would run on the first wheel's copy, and so on the first wheel's dependencies.
        """
        assert file.outside
        digest = self.sha256(file)
        dependencies = {self.sha256(each) if each.outside else each.name for each in self._reached_from(file)}
        if dependencies:
            digest = hashlib.sha256(" ".join([digest, *sorted(dependencies)]).encode()).hexdigest()
        stem, dot, suffix = file.outside.resolve().name.partition(".")
        return f"{stem}-{digest[:8]}{dot}{suffix}"

    def _reached_from(self, file: File) -> set[File]:
        reached = {file}
        waiting = [file]
        while waiting:
            new = set(self._dependencies[waiting.pop()]) - reached
            reached |= new
            waiting += new
        return reached - {file}
