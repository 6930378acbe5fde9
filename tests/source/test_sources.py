"""A source is copied once, and that copy is what is hashed, patched and built."""

import io
import json
import os
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.own_project import OwnProject
from support.sandbox import need, write_files
from support.toys import toy_project
from support.wheels import members
from tt_wheels import source
from tt_wheels.build.steps.make import make_wheel
from tt_wheels.errors import BadInput, Failed
from tt_wheels.source import file_hashes, file_stat
from tt_wheels.source.listing import Selection, list_folder

INIT = "src/demo/__init__.py"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 17\n"
FOLLOW_LINKS = "import shutil; shutil.copytree('src', 'real'); shutil.rmtree('src'); shutil.move('real', 'src')"
TREE_RECIPE = 'tree.folders = ["src"]'


@pytest.fixture
def project(box, monkeypatch):
    return OwnProject(box, monkeypatch)


def test_a_file_saved_while_another_wheel_builds_is_not_cached_under_the_clean_commit(box, project):
    box.commit(project.folder)
    prepared = project.prepare()
    write_files(project.folder, {INIT: "half typed"})
    assert members(make_wheel(prepared).path)["demo/__init__.py"] == b"VALUE = 1\n"

    # With a damaged entry, the copy is made only when the wheel's turn comes.
    box.git(project.folder, "checkout", ".")
    for wheel in box.cache.glob("shelves/demo/*/*/*.whl"):
        wheel.write_text("damage")
    prepared = project.prepare()
    write_files(project.folder, {INIT: "half typed"})
    with pytest.raises(Failed, match=r"__init__\.py changed"):
        make_wheel(prepared)
    box.git(project.folder, "checkout", ".")
    assert project.shipped()["demo/__init__.py"] == b"VALUE = 1\n"


def test_a_file_saved_between_hashing_and_copying_gets_its_own_key(box, project, monkeypatch):
    box.commit(project.folder)
    lay_out = source.lay_out

    def save_first(*arguments):
        write_files(project.folder, {INIT: "VALUE = 2\n"})
        return lay_out(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(source, "lay_out", save_first)
        edited = project.build()
    assert edited.record.source.dirty and members(edited.path)["demo/__init__.py"] == b"VALUE = 2\n"
    box.git(project.folder, "checkout", ".")
    assert project.shipped()["demo/__init__.py"] == b"VALUE = 1\n"


def test_a_files_stat_is_trusted_only_once_its_tick_is_over(tmp_path):
    folder = write_files(tmp_path / "source", {"a": "1"})
    listing = list_folder(folder, Selection())  # used throughout, as if the disk's clock stood still
    written_at = (folder / "a").stat().st_ctime
    hashes = file_hashes.FileHashes(tmp_path / "hashes")
    first = hashes.update(listing, written_at)
    write_files(folder, {"a": "2"})
    second = hashes.update(listing, written_at + 10)
    assert second != first
    (folder / "a").unlink()
    assert hashes.update(listing, written_at + 10) == second  # the file is not read again


def test_dirty_follows_what_is_done_in_git_while_no_file_changes(box, project, monkeypatch):
    monkeypatch.setattr(file_stat, "_TICK_SECONDS", 0)  # so that the files' hashes are kept
    box.commit(box.root / "part", {"a": "a"})
    box.commit(project.folder)
    box.git(project.folder, "submodule", "add", box.root / "part")
    box.commit(project.folder)
    (project.folder / INIT).chmod(0o755)
    steps = [
        (True, "status"),
        (False, "config core.fileMode false"),
        (True, "config core.fileMode true"),
        (False, "commit --all --message=Mode"),
        (True, "reset --soft HEAD~"),
        (False, "reset --soft HEAD@{1}"),
        (True, f"update-index --chmod=-x {INIT}"),
        (False, "reset"),
        (True, "-C part commit --allow-empty --message=Moved"),
        (False, "commit --all --message=Follow"),
        (True, "-C part update-index --chmod=+x a"),
    ]
    for is_dirty, command in steps:
        box.git(project.folder, *command.split())
        assert project.prepare().located.record.dirty is is_dirty, command


@pytest.mark.parametrize("in_git", [False, True])
def test_linked_folders_and_nested_clones_are_shipped_and_watched(box, project, in_git):
    write_files(project.folder, {"before.py": FOLLOW_LINKS, "assets/a": "inside", ".gitignore": "/build\n"})
    write_files(project.folder, {"build/made/a": "ignored"})
    outside = write_files(box.root / "outside", {"a": "outside"})
    package = project.folder / "src/demo"
    (package / "inside").symlink_to("../../assets")
    (package / "ignored").symlink_to("../../build/made")
    (package / "outside").symlink_to("../../../outside")
    (package / "absolute").symlink_to(outside)
    (project.folder / "loop").symlink_to("..")
    if in_git:
        box.commit(project.folder)
    box.commit(package / "clone", {"a": "clone"})
    shipped = project.shipped()
    for name in ("inside", "ignored", "outside", "clone"):
        assert shipped[f"demo/{name}/a"] == name.encode()
    assert not [name for name in shipped if ".git/" in name]
    write_files(outside, {"a": "changed"})
    assert project.shipped()["demo/absolute/a"] == b"changed"


def test_a_tree_recipe_follows_linked_folders_or_names_them(box, project):
    write_files(project.folder, {"assets/a": "far", "src/near/a": "near"})
    (project.folder / "src/demo/far").symlink_to("../../assets")
    (project.folder / "src/demo/near").symlink_to("../near")
    (project.folder / "src/demo/loop").symlink_to("..")
    box.commit(project.folder, tag="v1.0")
    project.write_recipe(recipe=TREE_RECIPE)
    shipped = project.shipped()
    assert (shipped["src/demo/far/a"], shipped["src/demo/near/a"]) == (b"far", b"near")
    assert "src/demo/far is left out" in project.command("--source=demo=demo@main")


def test_an_empty_submodule_is_named_on_every_run(box, project):
    box.commit(box.root / "sub", {"x.py": "X = 1\n"})
    box.commit(project.folder)
    box.git(project.folder, "submodule", "add", box.root / "sub", "src/demo/sub")
    box.commit(project.folder)
    assert project.shipped()["demo/sub/x.py"] == b"X = 1\n"
    box.git(project.folder, "submodule", "deinit", "--all")
    for _ in range(2):
        assert "the submodule src/demo/sub is empty" in project.command()
    assert "demo/sub/x.py" not in members(box.wheel("demo"))


def test_an_lfs_pointer_is_refused_only_if_it_would_be_shipped(box, project):
    box.commit(project.folder, {"docs/video.mp4": POINTER})
    project.build()
    box.commit(project.folder, {"src/demo/w.bin": POINTER})
    for sources in ([], [f"demo={project.folder}@main"]):
        with pytest.raises(Failed, match=r"demo/w\.bin"):
            project.build(sources=sources)
    project.write_recipe(recipe='audit.known = ["lfs-pointer:demo/w.bin"]')
    assert project.shipped()["demo/w.bin"] == POINTER.encode()


@pytest.mark.slow
@pytest.mark.parametrize("in_git", [False, True])
def test_the_wheelhouse_and_the_cache_are_no_part_of_a_source(box, project, in_git):
    if in_git:
        box.commit(project.folder)
    clean = project.build().record
    box.house = project.folder / "src/wheels"
    box.env["TT_WHEELS_CACHE"] = str(project.folder / "src/cache")
    for _ in range(2):
        project.command("-w", box.house)
        assert box.record("demo")["sha256"] == clean.sha256
    assert len(list(project.folder.glob("src/cache/shelves/demo/build/*/*.whl"))) == 1
    box.run("verify", "--rebuild", box.house)


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar", "tar"])
def test_an_archive_gives_the_wheel_of_its_folder(box, project, kind):
    write_files(project.folder, {"before.py": "import subprocess; subprocess.run('./tool', check=True)"})
    (write_files(project.folder, {"tool": "#!/bin/sh\n"}) / "tool").chmod(0o755)
    expected = project.build().record.sha256
    archive = shutil.make_archive(box.root / "demo-1.0", kind, box.root, "demo")
    assert project.build(sources=[f"demo={archive}"]).record.sha256 == expected
    os.truncate(archive, 700 if kind == "tar" else 300)
    with pytest.raises(BadInput, match="cannot be unpacked"):
        project.build(sources=[f"demo={archive}"])


def test_an_archive_writes_nothing_outside_its_tree(box, project):
    with tarfile.open(box.root / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("demo/../../escaped"), io.BytesIO())
    with pytest.raises(BadInput, match="escaped"):
        project.build(sources=[f"demo={box.root / 'bad.tar'}"])
    assert not list(box.root.rglob("escaped"))

    (box.root / "outside").mkdir()
    (project.folder / "src/out").symlink_to(box.root / "outside")
    (project.folder / "src/demo/soft.py").symlink_to("__init__.py")
    (project.folder / "src/demo/twin.py").hardlink_to(project.folder / INIT)
    with tarfile.open(box.root / "links.tar", "w") as archive:
        archive.add(project.folder, "demo")
        archive.addfile(tarfile.TarInfo("demo/src/out/through-the-link"), io.BytesIO())
    shipped = project.shipped(sources=[f"demo={box.root / 'links.tar'}"])
    assert shipped["demo/soft.py"] == shipped["demo/twin.py"] == b"VALUE = 1\n"
    assert not list((box.root / "outside").iterdir())


def test_a_library_of_the_build_tree_gives_the_same_bytes_from_any_cache(box, project):
    need("gcc")
    before = """
import subprocess
subprocess.run("gcc -shared -fPIC lib/one.c -o lib/libone.so".split(), check=True)
subprocess.run("gcc -shared -fPIC two.c -o src/demo/libtwo.so -Llib -lone".split(), check=True)
"""
    sources = {"lib/one.c": "int one() { return 1; }", "two.c": "int one(); int two() { return one(); }"}
    write_files(project.folder, {"before.py": before, **sources})
    backend = project.folder / "toy_backend.py"
    backend.write_text(backend.read_text().replace("py3-none-any", f"py3-none-linux_{os.uname().machine}"))
    project.write_recipe(recipe='repair.lib-dirs = ["lib"]')
    project.command()
    assert [library["origin"] for library in box.record("demo")["vendored"]] == ["{tree}/lib/libone.so"]
    assert str(box.cache) not in json.dumps(box.manifest())
    box.run("verify", "--rebuild")

    # The tree is gone, so another repair must build again to find the library.
    assert [path.name for path in box.cache.glob("shelves/demo/work/*/")] == ["hashes"]
    assert any("libone-" in name for name in project.shipped(slim=True))


def test_recipes_share_one_clone_even_in_threads(box, project):
    box.commit(box.root / "sub", {"x.py": ""})
    toy_project(project.folder / "second", "second", {"src/second.py": ""})
    box.commit(project.folder)
    box.git(project.folder, "submodule", "add", box.root / "sub", "src/demo/sub")
    commit = box.commit(project.folder, tag="v1.0")
    others = '[recipe.second]\nsource = "demo"\nsubdirectory = "second"\n[recipe.packed]\nsource = "demo"\n'
    project.write_recipe(
        f'git = "{project.folder.as_uri()}"\nversion = "1.0"\ncommit = "{commit}"', others + TREE_RECIPE
    )
    alone = project.build("packed").record.sha256
    for stage in ("build", "repair", "finish"):
        shutil.rmtree(box.cache / "shelves/packed" / stage)
    project.prepare("demo")
    project.folder.rename(box.root / "gone")
    with ThreadPoolExecutor() as pool:
        demo, second, packed = pool.map(project.build, ["demo", "second", "packed"])
    assert "demo/sub/x.py" in members(demo.path) and "second.py" in members(second.path)
    assert packed.record.sha256 == alone and len(list(box.cache.glob("shelves/*/git/clone"))) == 1


def test_a_damaged_clone_is_fetched_again_and_a_damaged_origin_is_named(box, project):
    commit = box.commit(project.folder)
    project.write_recipe(f'git = "{project.folder.as_uri()}"\ncommit = "{commit}"')
    expected = project.build().record.sha256
    for pack in box.cache.glob("shelves/git_*/git/clone/.git/objects/pack/*"):
        pack.unlink()
    shutil.rmtree(box.cache / "shelves/demo")
    assert project.build().record.sha256 == expected

    blob = box.git(project.folder, "rev-parse", f"HEAD:{INIT}")
    (project.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(Failed) as caught:
        project.build(cache=box.root / "other")
    assert "has no ref" not in str(caught.value) and blob in caught.value.excerpt
