"""A build sees what it would see in the user's folder, or the report names what it does not see."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.own_project import OwnProject
from support.sandbox import need, snapshot, write_files
from support.toys import one_line_diff, toy_project
from tt_wheels.errors import BadInput, Failed
from tt_wheels.source import walk

ASK_GIT = """
import subprocess
questions = [
    "diff-index --name-only HEAD", "status --porcelain --branch", "describe --tags --dirty --always",
    "ls-files --stage --recurse-submodules", "submodule status", "rev-parse --show-prefix", "for-each-ref",
    "config remote.origin.url", "check-ignore private.txt", "-C part rev-parse HEAD",
]
answers = [subprocess.run(["git", *each.split()], capture_output=True).stdout for each in questions]
open("src/demo/answers.txt", "wb").write(b"\\n".join(answers))
"""
MAKE = "import subprocess; subprocess.run(['make'], check=True)"
SHOW_FOLDER = "import os; names = sorted(os.listdir()); open('src/demo/names.txt', 'w').write(' '.join(names))"


@pytest.fixture
def project(box, monkeypatch):
    return OwnProject(box, monkeypatch)


def builds(box):
    return len(list(box.cache.glob("shelves/demo/build/*/*.whl")))


def test_git_gives_the_build_the_users_own_answers_after_each_change(box, project):
    top = box.root / "top"
    folder = toy_project(top / "python", "demo", {"src/demo/__init__.py": "", "before.py": ASK_GIT, "a.txt": ""})
    project.write_recipe('path = "../top/python"')
    box.commit(box.root / "part", {"a": "a"})
    box.commit(top, {"README": ""}, tag="v1.0")
    box.git(folder, "submodule", "add", box.root / "part")
    box.commit(top)
    write_files(folder, {"new.txt": "", "private.txt": ""})
    write_files(top, {"README": "edited outside the project"})
    steps = [
        "status",
        "add new.txt",
        "switch --create topic",
        "remote add origin https://example.invalid/top",
        "-C part commit --allow-empty --message=Moved",
    ]
    for step in steps:
        box.git(folder, *step.split())
        if step.startswith("switch"):
            write_files(top, {".git/info/exclude": "private.txt\n"})
        before = snapshot(top)
        ours = project.shipped()["demo/answers.txt"]
        assert snapshot(top) == before
        subprocess.run([sys.executable, "before.py"], cwd=folder, check=True)
        assert ours.decode() == (folder / "src/demo/answers.txt").read_text(), step
        (folder / "src/demo/answers.txt").unlink()


def test_a_folder_of_a_larger_checkout_takes_patches_and_names_what_is_untracked_around_it(box, project):
    before = "import shutil; shutil.copy('../../README', 'src/demo')"
    toy_project(box.root / "top/a/b", "demo", {"src/demo/p.py": "p = 0\n", "before.py": before})
    box.commit(box.root / "top", {"README": "shared"})
    write_files(box.root / "top", {"notes/mine.txt": ""})
    write_files(project.recipes, {"patches/demo/1.patch": one_line_diff("src/demo/p.py", "p = 0", "p = 1")})
    project.write_recipe('path = "../top/a/b"')
    shipped = project.shipped()
    assert (shipped["demo/README"], shipped["demo/p.py"]) == (b"shared", b"p = 1\n")
    located = project.prepare().located
    assert "../../notes/" in located.warnings[0] and not located.record.dirty

    box.git(box.root / "top", "rm", "-r", "--cached", "a")
    located = project.prepare().located
    assert "without git" in located.warnings[0] and not located.record.commit


def test_a_login_in_the_users_git_settings_is_not_copied(box, project):
    box.commit(project.folder, {"before.py": "import shutil; shutil.copy('.git/config', 'src/demo')"})
    box.git(project.folder, "remote", "add", "origin", "https://me:hunter2@example.invalid/demo")
    box.git(project.folder, "config", "http.extraHeader", "Authorization: hunter2")
    config = project.shipped()["demo/config"]
    assert b"example.invalid/demo" in config and b"hunter2" not in config


def test_ignored_files_are_copied_but_for_tool_output_and_bulk_which_are_named(box, project, monkeypatch):
    monkeypatch.setattr(walk, "_MOST_FILES", 3)
    ignored = {"small/a": "1", "made.py": "1", "medium/a": "12", "medium/b": "12", "run.log": "", "unused.bin": ""}
    ignored |= {f"large/{number}": "" for number in range(4)}
    ignored |= {"env/pyvenv.cfg": "", "out/CMakeCache.txt": "", ".pytest_cache/CACHEDIR.TAG": "", "__pycache__/a": ""}
    box.commit(project.folder, {"before.py": SHOW_FOLDER, ".gitignore": "\n".join(n.split("/")[0] for n in ignored)})
    tracked = {path.name for path in project.folder.iterdir()}
    write_files(project.folder, ignored)
    (project.folder / "empty").mkdir()
    project.write_recipe(recipe='ignores = ["*.bin"]')
    assert set(project.shipped()["demo/names.txt"].decode().split()) - tracked == {"small", "made.py", "empty"}
    located = project.prepare().located
    named = [warning.partition(": ")[2].partition(" (")[0] for warning in located.warnings]
    assert named == ["run.log", "env/, out/", "large/, medium/"] and not located.record.dirty


def test_a_tree_recipe_keeps_modes_names_ignored_files_and_refuses_a_name_that_is_not_utf8(box, project):
    (write_files(project.folder, {"src/run.sh": "", ".gitignore": "*.gen\n"}) / "src/run.sh").chmod(0o700)
    box.commit(project.folder, tag="v1.0")
    write_files(project.folder, {"src/table.gen": ""})
    project.write_recipe(recipe='tree.folders = ["src"]')
    with zipfile.ZipFile(project.build().path) as wheel:
        modes = {member.filename: member.external_attr >> 16 & 0o777 for member in wheel.infolist()}
    assert (modes["src/run.sh"], modes["src/demo/__init__.py"]) == (0o755, 0o644) and "src/table.gen" not in modes
    assert "src/table.gen" in project.prepare().located.warnings[0]
    write_files(project.folder, {os.fsdecode(b"src/caf\xe9.txt"): ""})
    with pytest.raises(BadInput, match=r"src/caf\\xe9\.txt"):
        project.build()


def test_make_sees_the_users_times_and_without_it_a_touch_builds_nothing(box, project):
    need("make")
    project.build()
    os.utime(project.folder / "pyproject.toml")
    project.build()
    assert builds(box) == 1

    files = {"Makefile": "src/demo/table: z.in\n\tcp $< $@\n", "src/demo/table": "old", "z.in": "new"}
    write_files(project.folder, {"before.py": MAKE, **files})
    for input_time, expected in [(1e9, b"old"), (2e9, b"new")]:
        os.utime(project.folder / "z.in", (input_time, input_time))
        assert project.shipped()["demo/table"] == expected
    os.utime(project.folder / "z.in", (1e9, 1e9))
    archive = shutil.make_archive(box.root / "demo", "zip", box.root, "demo")
    box.commit(project.folder)
    for source in (archive, f"{project.folder}@main"):
        assert project.shipped(sources=[f"demo={source}"])["demo/table"] == b"old"


def test_the_users_git_setup_does_not_change_a_pinned_commit(box, project, monkeypatch):
    before = "import subprocess; subprocess.run('git describe --always --dirty >src/demo/seen', shell=True)"
    box.commit(box.root / "part", {"a.txt": "a\n"})
    box.commit(project.folder, {"before.py": before, ".gitattributes": "*.py filter=shout\n"})
    (project.folder / "src/demo/link.py").symlink_to("__init__.py")
    box.git(project.folder, "submodule", "add", box.root / "part", "src/demo/part")
    project.write_recipe(f'git = "{project.folder.as_uri()}"\ncommit = "{box.commit(project.folder)}"')
    expected = project.shipped()

    hook = write_files(box.root, {"template/hooks/post-checkout": "#!/bin/sh\necho hooked >src/demo/__init__.py\n"})
    (hook / "template/hooks/post-checkout").chmod(0o755)
    write_files(box.root, {"attributes": "* text eol=crlf\n"})
    settings = {
        "core.hooksPath": box.root / "template/hooks",
        "init.templateDir": box.root / "template",
        "core.attributesFile": box.root / "attributes",
        "core.autocrlf": "true",
        "core.symlinks": "false",
        "core.abbrev": "20",
        "filter.shout.smudge": "tr a-z A-Z",
        "filter.shout.clean": "tr A-Z a-z",
        "clone.defaultRemoteName": "theirs",
        "submodule.recurse": "true",
    }
    for key, value in settings.items():
        box.git(box.root, "config", "--global", key, value)
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    assert project.shipped(cache=box.root / "other") == expected


@pytest.mark.parametrize(
    ("tag", "version", "is_true"),
    [("v0.1.0", "0.1.1.dev1+gabc", True), (None, "0.1.0.dev0", True), ("nightly", "0.0.1.dev1+gabc", False)],
)
def test_a_young_version_is_refused_only_if_it_was_made_up(box, project, tag, version, is_true):
    before = f"import os; os.environ['VLLM_VERSION_OVERRIDE'] = '{version}'"  # the toy backend obeys it
    box.commit(project.folder, {"before.py": before}, tag=tag)
    if is_true:
        assert project.build().record.version.startswith(version.partition("+")[0])
    else:
        with pytest.raises(Failed, match="without tags"):
            project.build()
