"""Random graphs of libraries, with the real loader as the judge of a repair.

gcc compiles each kind of file once, and `ld` links a copy for each library. Every library prints
its own path in the case when it is loaded, so a report shows which copies were taken, and how many.
"""

import os
import platform
import random
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from support.wheels import write_wheel
from tt_wheels import repair
from tt_wheels.errors import Failed
from tt_wheels.system.process import Runner
from tt_wheels.wheel.reader import open_wheel

NAMES = [f"libg{letter}.so" for letter in "abcde"]
HOMES = {
    "wheel": ["site/demo/lib", "site/demo/more"],
    "tree": ["tree/one", "tree/two"],
    "second wheel": ["site/other/lib"],
}
REFUSALS = {
    "which is not in the wheel": "a library is nowhere",
    "the wheel has different ones": "two different copies",
    "depending on what loads it": "which extension is imported",
    "must keep their name": "cannot be kept",
    "and no longer from": "would hide a library",
}
"""A part of each message, and the words with which docs/reference/repair.md lists it."""

_WHO = b"W" * 64
_OPENED = b"O" * 16
_SOURCE = f"""
long write(int, const void *, unsigned long);
unsigned long strlen(const char *);
void *dlopen(const char *, int);
void _exit(int);
static const char who[] = "{_WHO.decode()}";
__attribute__((constructor)) static void report(void) {{
    write(1, who, strlen(who));
#ifdef OPENS
    if (!dlopen("{_OPENED.decode()}", 2)) _exit(1);
#endif
}}
#ifdef EXTENSION
void PyInit_extension(void) {{}}
#endif
"""
# As `import` opens an extension, and each in a process of its own.
_LOAD = """
import _ctypes, posix, sys
for path in sys.argv[1:]:
    if not posix.fork():
        _ctypes.dlopen(path, posix.RTLD_NOW)
        posix._exit(0)
    if posix.wait()[1]:
        sys.exit(1)
    posix.write(1, b"\\n")
"""


@dataclass
class Library:
    path: str
    needs: list[str] = field(default_factory=list)
    opens: str | None = None
    filter: str | None = None
    search_path: list[str] = field(default_factory=list)
    has_runpath: bool = False

    @property
    def name(self):
        return Path(self.path).name

    @property
    def is_extension(self):
        return self.name not in NAMES


@dataclass
class Case:
    folder: Path
    libraries: list[Library]
    wheel: Path
    exclude: list[str]
    add_libs: list[str]
    as_built: list[list[str]]


def _entry(rng, asker, folder, root):
    """Return an RPATH entry by which a file reaches a folder, or None if it can have none."""
    relative = "$ORIGIN/" + os.path.relpath(folder, Path(asker).parent)
    if folder.startswith("tree/"):
        return relative if asker.startswith("tree/") and rng.random() < 0.5 else f"{root}/{folder}"
    is_ours = folder.startswith("site/demo/")
    if is_ours and (asker.startswith("tree/") or rng.random() < 0.25):
        return f"{root}/tree/copy/{folder}"  # the build tree holds the wheel's files too
    return relative if asker.startswith("site/") else None


def _draw(rng, root):
    folders = {}
    libraries = [Library(f"site/demo/ext{number}.so") for number in range(rng.choice([1, 1, 2]))]
    names = NAMES[: rng.randint(2, len(NAMES))]
    for name in names:
        home = HOMES[rng.choice(["wheel", "wheel", "tree", "tree", "tree", "second wheel"])]
        folders[name] = home if rng.random() < 0.3 else [rng.choice(home)]
        libraries += [Library(f"{folder}/{name}") for folder in folders[name]]
    for library in libraries:
        later = names if library.is_extension else names[names.index(library.name) + 1 :]
        if not later or library.path.startswith("site/other/"):
            continue
        wanted = rng.sample(later, min(len(later), rng.randint(library.is_extension, 3)))
        library.needs = list(wanted)
        if wanted and rng.random() < 0.15:
            library.opens = library.needs.pop()
        elif wanted and not library.is_extension and rng.random() < 0.08:
            library.filter = library.needs.pop()
        # Its own needs may be left to others, and it may serve the needs of those that it loads.
        served = [name for name in later if rng.random() < (0.85 if name in wanted else 0.5)]
        rng.shuffle(served)
        entries = [_entry(rng, library.path, rng.choice(folders[name]), root) for name in served]
        library.search_path = list(dict.fromkeys(filter(None, entries)))
        library.has_runpath = rng.random() < 0.4
    return libraries


def _load(folder, libraries):
    """Return the libraries that were loaded for each extension, or None if an extension fails to load."""
    paths = [folder / library.path for library in libraries if library.is_extension]
    environment = {key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"}
    done = subprocess.run([sys.executable, "-I", "-S", "-c", _LOAD, *paths], env=environment, capture_output=True)
    if done.returncode:
        return None
    return [sorted(line.split()) for line in done.stdout.decode().splitlines()]


class Graphs:
    def __init__(self, folder):
        self.folder = folder
        self.objects = {}
        folder.mkdir(parents=True, exist_ok=True)
        for kind in [(), ("-DOPENS",), ("-DEXTENSION",), ("-DOPENS", "-DEXTENSION")]:
            command = ["gcc", "-c", "-fPIC", "-fno-builtin", *kind, "-x", "c", "-", "-o", folder / "file.o"]
            subprocess.run(command, input=_SOURCE, text=True, check=True)
            self.objects[kind] = (folder / "file.o").read_bytes()
        for name in NAMES:  # to link against, for their sonames alone
            self._link(folder, Library(f"stubs/{name}"))

    def _link(self, root, library):
        kind = ()
        if library.opens:
            kind += ("-DOPENS",)
        if library.is_extension:
            kind += ("-DEXTENSION",)
        code = self.objects[kind].replace(_WHO, f"{library.path} ".encode().ljust(len(_WHO), b"\0"))
        code = code.replace(_OPENED, (library.opens or "").encode().ljust(len(_OPENED), b"\0"))
        (self.folder / "file.o").write_bytes(code)
        target = root / library.path
        target.parent.mkdir(parents=True, exist_ok=True)
        command = ["ld", "-shared", "-o", target, "-soname", library.name, self.folder / "file.o"]
        command += [self.folder / "stubs" / name for name in library.needs]
        if library.filter:
            command += ["--filter", library.filter]
        if library.search_path:
            command += ["--enable-new-dtags" if library.has_runpath else "--disable-new-dtags"]
            command += ["-rpath", ":".join(library.search_path)]
        subprocess.run(command, check=True)

    def case(self, seed):
        """Return the first graph of this seed that loads as it is built, with its build tree in place."""
        rng = random.Random(seed)
        root = self.folder / "case"
        as_built = None
        while not as_built:
            shutil.rmtree(root, ignore_errors=True)
            libraries = _draw(rng, root)
            for library in libraries:
                self._link(root, library)
            shutil.copytree(root / "site", root / "tree/copy/site", copy_function=os.link)
            as_built = _load(root, libraries)

        loaded = {path for report in as_built for path in report}
        # A library that is never loaded may stay as a decoy, unless it has needs of its own.
        used = [each for each in libraries if each.path in loaded or not (each.needs or each.opens or each.filter)]
        files = {each.path[5:]: root / each.path for each in used if each.path.startswith("site/demo/")}
        in_the_tree = {each.name for each in libraries if each.path.startswith("tree/")}
        return Case(
            folder=root,
            libraries=used,
            wheel=write_wheel(root / "raw", files, tag=f"py3-none-linux_{platform.machine()}"),
            exclude=[each.name for each in libraries if each.path.startswith("site/other/")],
            add_libs=sorted({each.opens for each in used} & in_the_tree),
            as_built=as_built,
        )


def repair_with_ours(case):
    """Return the repaired wheel or, for a refusal, the row of the docs that gives the reason."""
    options = repair.Options(exclude=case.exclude, add_libs=case.add_libs)
    with open_wheel(case.wheel) as wheel:
        try:
            repair.repair(Runner(), wheel, options)
        except Failed as refusal:
            for words, row in REFUSALS.items():
                if words in str(refusal):
                    return row
            raise
        return wheel.save(case.folder / "ours")


def works_the_same(case, wheel):
    """Install the wheel beside the second wheel, remove the build tree, and tell whether the same libraries load."""
    shutil.rmtree(case.folder / "tree", ignore_errors=True)
    for installed in (case.folder / "site").glob("demo*"):
        shutil.rmtree(installed)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(case.folder / "site")
    return _load(case.folder, case.libraries) == case.as_built
