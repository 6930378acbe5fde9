"""Generate a project from a seed, build it with `pip wheel` and with tt-wheels, and compare the two wheels."""

import random
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field

from support.sandbox import snapshot, write_files
from support.wheels import venv_with

_HEAD = '[build-system]\nrequires = {requires}\nbuild-backend = "{backend}"\n'
_PROJECT = '[project]\nname = "demo"\ndescription = "A demo"\n{version}\n'
_CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.15)
project(demo NONE)
configure_file({package}/data/tracked.json configured.json)
install(FILES ${{CMAKE_BINARY_DIR}}/configured.json DESTINATION demo)
"""
_MESON_BUILD = """
project('demo', version: '1.0')
install_subdir('{package}', install_dir: import('python').find_installation().get_install_dir())
"""


@dataclass(frozen=True)
class Backend:
    requires: list[str]
    module: str
    settings: str = ""
    """`{root}` is the way to the top of the checkout, and `{package}` the package's folder."""
    asks_git_for_the_version: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """Its own build files, with `{package}` as in the settings."""


BACKENDS = {
    "setuptools": Backend(
        ["setuptools>=77"], "setuptools.build_meta", '[tool.setuptools.package-data]\ndemo = ["**/*.json", "*.sh"]\n'
    ),
    "setuptools-scm": Backend(
        ["setuptools>=77", "setuptools-scm>=8"],
        "setuptools.build_meta",
        '[tool.setuptools_scm]\nroot = "{root}"\n',
        asks_git_for_the_version=True,
    ),
    "hatchling": Backend(
        ["hatchling"],
        "hatchling.build",
        '[tool.hatch.build.targets.wheel]\npackages = ["{package}"]\nartifacts = ["*_pb2.py"]\n',
    ),
    "flit": Backend(["flit_core>=3.9"], "flit_core.buildapi"),
    "pdm": Backend(["pdm-backend"], "pdm.backend"),
    "scikit-build-core": Backend(
        ["scikit-build-core"], "scikit_build_core.build", files={"CMakeLists.txt": _CMAKE_LISTS}
    ),
    "meson-python": Backend(["meson-python"], "mesonpy", files={"meson.build": _MESON_BUILD}),
}
PLACES = ("checkout", "subfolder", "worktree", "unpacked sdist")
EXTRAS = ("staged", "untracked", "ignored", "edited", "deleted", "submodule", "script", "link", "old build", "log")


@dataclass
class Case:
    backend: str
    place: str
    extras: list[str]
    package: str
    tag: str
    commits_past_tag: int
    wrong: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    """The differences that the report names."""


def case_for(seed):
    """The first seeds have every backend, and any 28 in a row have every backend in every place."""
    chance = random.Random(seed)
    return Case(
        backend=list(BACKENDS)[seed % len(BACKENDS)],
        place=PLACES[seed % len(PLACES)],
        extras=[extra for extra in EXTRAS if chance.random() < 0.6],
        package=chance.choice(["demo", "src/demo"]),
        tag=chance.choice(["v0.1.0", "v2.3"]),
        commits_past_tag=chance.choice([0, 2]),
    )


def _pyproject(case):
    backend = BACKENDS[case.backend]
    version = 'dynamic = ["version"]' if backend.asks_git_for_the_version else 'version = "1.0"'
    settings = backend.settings.format(root="../.." if case.place == "subfolder" else ".", package=case.package)
    return _HEAD.format(requires=backend.requires, backend=backend.module) + _PROJECT.format(version=version) + settings


def _commit_project(box, case):
    """Return the project's folder, with all that is committed."""
    top = box.root / "checkout"
    project = top / "plugins/demo" if case.place == "subfolder" else top
    write_files(top, {".gitignore": "*_pb2.py\n*.log\ngenerated/\nbuild/\n*.egg-info\n", "docs/notes.txt": "notes"})
    write_files(project, {"pyproject.toml": _pyproject(case)})
    for name, text in BACKENDS[case.backend].files.items():
        write_files(project, {name: text.format(package=case.package)})
    package = write_files(project / case.package, {"__init__.py": "", "old.py": "", "data/tracked.json": "1"})
    if "script" in case.extras:
        (write_files(package, {"run.sh": "#!/bin/sh\n"}) / "run.sh").chmod(0o755)
    if "link" in case.extras:
        (package / "linked.json").symlink_to("data/tracked.json")
    box.commit(top)
    if "submodule" in case.extras:
        box.commit(box.root / "tables", {"limits.json": "2"})
        box.git(package, "submodule", "add", box.root / "tables")
    box.commit(top, tag=case.tag)
    for _ in range(case.commits_past_tag):
        box.commit(top)
    if case.place != "worktree":
        return project
    box.git(top, "worktree", "add", "../worktree")
    box.git(box.root / "worktree", "submodule", "update", "--init")
    return box.root / "worktree"


def _work_on(box, case, project):
    package = project / case.package
    if "staged" in case.extras:
        write_files(package, {"data/staged.json": "3"})
        box.git(package, "add", "data/staged.json")
    if "untracked" in case.extras:
        write_files(package, {"new.py": "", "fresh/untracked.json": "4"})
    if "ignored" in case.extras:
        write_files(package, {"api_pb2.py": "", "generated/table.json": "5"})
    if "edited" in case.extras:
        write_files(package, {"__init__.py": "EDITED = 1\n"})
    if "deleted" in case.extras:
        box.git(package, "rm", "old.py")
    if "old build" in case.extras:  # pip ships what an earlier build left there
        write_files(project, {"build/lib/demo/stale.py": ""})
        (project / "build/bdist.linux-x86_64").mkdir()
    if "log" in case.extras:
        write_files(package, {"run.log": "6"})


def _contents(wheel):
    """Return each member's bytes and executable bit. Only the local part of the version is ours to change."""
    contents = {}
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if member.is_dir() or member.filename.endswith(".dist-info/RECORD"):
                continue
            data = archive.read(member)
            if member.filename.endswith(".dist-info/METADATA"):
                data = re.sub(rb"(?m)^(Version: [^+\n]*)\+.*", rb"\1", data)
            if member.filename.endswith("/.git"):  # flit ships a submodule's pointer, which may name the user's folder
                data = re.sub(rb"gitdir: .*/worktrees/.*|gitdir: .*/nested/.*", b"", data)
            name = re.sub(r"\+[^/]*\.dist-info/", ".dist-info/", member.filename)
            contents[name] = (data, bool(member.external_attr >> 16 & 0o100))
    return contents


def _is_named(member, case, report):
    names = [name for line in re.findall(r"left out of the source: (.*?) \(", report) for name in line.split(", ")]
    if member == "demo/stale.py":
        return "build/" in names
    return case.package.removesuffix("demo") + member in names


class Judge:
    """pip builds in a venv that is made once for each backend, with the versions that uv gives our build too."""

    def __init__(self, folder):
        self.folder = folder
        self.pythons = {}

    def _python(self, case):
        if case.backend not in self.pythons:
            requires = BACKENDS[case.backend].requires
            self.pythons[case.backend] = venv_with(self.folder / case.backend, "--compile-bytecode", *requires)
        return self.pythons[case.backend]

    def _run(self, box, case, *command, cwd):
        env = {**box.env, "SOURCE_DATE_EPOCH": "315532800", "PATH": f"{self._python(case).parent}:{box.env['PATH']}"}
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _unpacked_sdist(self, box, case, project):
        script = f"import {BACKENDS[case.backend].module} as backend; backend.build_sdist({str(box.root / 'sdist')!r})"
        (box.root / "sdist").mkdir()
        self._run(box, case, self._python(case), "-c", script, cwd=project)
        (box.root / "unpacked").mkdir()
        self._run(box, case, "tar", "xf", next((box.root / "sdist").iterdir()), cwd=box.root / "unpacked")
        return next((box.root / "unpacked").iterdir())

    def compare(self, box, seed):
        case = case_for(seed)
        project = _commit_project(box, case)
        _work_on(box, case, project)
        if case.place == "unpacked sdist":
            project = self._unpacked_sdist(box, case, project)

        write_files(box.root, {"recipes/demo.toml": f'[source.demo]\npath = "{project}"\n[recipe.demo]\n'})
        before = snapshot(box.root / "checkout"), snapshot(project)
        report = box.run("build", "--no-smoke", "--no-shipped-recipes", "--recipes=recipes")
        assert (snapshot(box.root / "checkout"), snapshot(project)) == before, case
        pip = [sys.executable, "-m", "pip", "--python", self._python(case), "--disable-pip-version-check", "wheel"]
        self._run(box, case, *pip, "--no-build-isolation", "--no-index", "--no-cache-dir", project, cwd=box.root)

        ours = _contents(box.wheel("demo"))
        pips = _contents(next(box.root.glob("demo-*.whl")))
        assert "demo/data/tracked.json" in pips, case
        for member in sorted({*ours, *pips}):
            if member not in ours and _is_named(member, case, report):
                case.named.append(member)
            elif ours.get(member) != pips.get(member):
                case.wrong.append(member)
        return case
