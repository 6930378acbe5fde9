"""The lock, verify, the index and publishing."""

import json
import shlex
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from packaging.pylock import Pylock
from tomlkit import parse

from support.sandbox import PROJECT, snapshot, write_files
from support.schemas import sbom_error
from support.servers import serving_hub
from support.toys import GREETING_PATCH, one_line_diff, toy_project
from support.wheels import PURE, members, run_python, uv, venv_with, write_wheel
from tt_wheels.errors import MissingOnHost
from tt_wheels.publish import run
from tt_wheels.publish.github import is_prerelease
from tt_wheels.publish.notes import Notes
from tt_wheels.publish.run import PublishRequest
from tt_wheels.system.reporter import Reporter

PUBLISH = ["publish", "--require=import", "--allow-private-index"]


def installs(toys, installer, *arguments):
    python = venv_with(toys.root / "venv")
    if installer == "uv":
        uv("pip", "install", "-q", "--no-cache", "--python", python, *arguments, env=toys.env, cwd="/")
    else:
        env = {**toys.env, "PIP_INDEX_URL": toys.env["UV_DEFAULT_INDEX"]}
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-cache-dir"]
        subprocess.run([*pip, *arguments], env=env, cwd="/", check=True)
    return run_python(python, "import ttnn, torch; from importlib.metadata import version; print(version('vllm'))")


@pytest.mark.slow
def test_a_moved_wheelhouse_installs_from_its_lock_and_its_index(full_set):
    version, stack = full_set.record("vllm")["version"], full_set.record("tt-serving-stack")
    moved = full_set.house.rename(full_set.root / "moved here")
    Pylock.from_dict(parse((moved / "pylock.toml").read_text()).unwrap())
    assert installs(full_set, "uv", "-r", moved / "pylock.toml") == version
    assert installs(full_set, "pip", "--require-hashes", "-r", moved / "requirements.txt") == version
    subprocess.run(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=moved, check=True)

    full_set.run("index", moved, "-o", "site")
    index, wanted = f"{full_set.server.url}/site/simple/", f"{stack['name']}=={stack['version']}"
    for installer, option in (("uv", "--index"), ("pip", "--extra-index-url")):
        full_set.server.requests.clear()
        assert installs(full_set, installer, option, index, wanted) == version
        assert any(path.endswith(".whl.metadata") for path in full_set.server.requests)


@pytest.mark.slow
def test_a_set_with_its_dependencies_installs_with_no_index(toys):
    sdist = toy_project(
        toys.root / "files/plain-1.0",
        "plain",
        {"src/plain.py": "", "PKG-INFO": "Metadata-Version: 2.4\nName: plain\nVersion: 1.0\n"},
    )
    toys.release(type(sdist)(shutil.make_archive(sdist, "gztar", sdist.parent, sdist.name)))
    toy_project(toys.plugin, "vllm-tt-plugin", {}, requires=["plain"])
    toys.build("ttnn", "vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", "--with-dependencies")
    version = toys.record("vllm")["version"]
    assert not toys.manifest()["private_indexes"]
    shutil.rmtree(toys.index)
    moved = toys.house.rename(toys.root / "moved")
    assert installs(toys, "uv", "--no-index", "-r", moved / "pylock.toml") == version
    assert installs(toys, "pip", "--no-index", "-r", moved / "requirements.txt") == version
    toys.run("smoke", moved, "--up-to=import", "--require=import")

    toys.run("index", moved, "-o", "site", f"--base-url={toys.server.url}/site")
    page = (toys.root / "site/index.html").read_text()
    assert "holds a wheel of every dependency" in page
    options = shlex.split(page.partition(".venv/bin/pip install")[2].partition("</pre>")[0].replace("\\\n", ""))
    toys.server.requests.clear()
    assert installs(toys, "pip", *options) == version
    assert all(path.startswith("/site/") for path in toys.server.requests)


def test_a_local_folder_of_pips_stays_in_the_lock_only_for_what_the_index_lacks(toys):
    write_wheel(toys.root / "files", {}, name="torch", version="2.11.0+mine", tag=PURE)
    toys.build(
        "ttnn",
        "vllm",
        env={
            "UV_DEFAULT_INDEX": "",
            "PIP_INDEX_URL": toys.env["UV_DEFAULT_INDEX"],
            "PIP_FIND_LINKS": str(toys.root / "files"),
        },
    )
    local = [line for line in (toys.house / "pylock.toml").read_text().splitlines() if str(toys.root / "files") in line]
    assert len(local) == 1 and "torch-2.11.0" in local[0] and "a local folder" in toys.manifest()["private_indexes"]


def test_the_sbom_and_the_containerfile_describe_the_set(full_set):
    text = (full_set.house / "sbom.cdx.json").read_text()
    assert sbom_error(text) is None
    assert {"ttnn", "vllm-tt-plugin", "numpy"} < {component["name"] for component in json.loads(text)["components"]}
    containerfile = (full_set.house / "Containerfile").read_text()
    for part in (
        "sfpi_7.72.0_",
        "ab" * 32,
        "--require-hashes",
        "--device /dev/tenstorrent",
        "-e HF_TOKEN",
        '["vllm", "serve"',
    ):
        assert part in containerfile


def test_verify_names_any_changed_missing_or_extra_file(full_set):
    assert "matches its manifest" in full_set.run("verify")
    for file in [path for path in full_set.house.glob("[!.]*") if path.is_file()]:
        data = file.read_bytes()
        file.write_bytes(data[:-1] + b" ")
        assert file.name in full_set.run("verify", code=1)
        file.write_bytes(data)
    extra = write_wheel(full_set.house, {}, tag=PURE)
    full_set.wheel("vllm").unlink()
    output = full_set.run("verify", code=1)
    assert f"{full_set.wheel('vllm').name} is missing" in output and f"{extra.name} is not in the manifest" in output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "Upgrade tt-wheels"),
        ({"wheels": 1}, "is damaged"),
        ({"files": {"../gitconfig": "0"}}, "outside the wheelhouse"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_stops_everything(full_set, change, cause):
    (full_set.house / "manifest.json").write_text(json.dumps(full_set.manifest() | change))
    assert cause in full_set.run("verify", code=2) and cause in full_set.build("ttnn", code=2)
    assert (full_set.root / "gitconfig").exists()


def test_a_wheelhouse_of_format_1_opens_whole(box):
    shutil.copytree(PROJECT / "tests/formats/1", box.house)
    report = box.json("verify", code=1)  # its wheels are not kept
    assert all(problem.endswith(" is missing") for problem in report["problems"]) and report["complete"]
    assert [level["status"] for level in report["levels"]][:2] == ["passed", "passed"]


@pytest.mark.slow
def test_a_rebuild_gives_the_same_bytes_or_names_the_member(toys):
    toys.reach_github()
    toys.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
    toys.commit(toys.plugin, tag="v1")
    toys.commit(toys.metal)
    toys.build("--pin=vllm-tt-plugin=main", "--source=tt-metal-models=tt-metal", env={"TZ": "Asia/Tokyo"}, umask=0o077)
    toys.commit(toys.plugin, {"src/later.py": ""})
    assert "a rebuild gave the same bytes" in toys.run("verify", "--rebuild")
    assert list(members(toys.house / "patches.zip")) == ["patches/vllm/0002-greet.patch"]
    toys.commit(toys.plugin, {"before.py": "import os; open('src/noise', 'wb').write(os.urandom(9))"})
    toys.build("vllm-tt-plugin", "--pin=vllm-tt-plugin=main")
    assert ": noise differs in the rebuild" in toys.run("verify", "--rebuild", code=1)


def test_publish_refuses_what_is_not_fit(full_set):
    assert "device is required, and was not run" in full_set.run(
        "publish", "--folder=site", "--allow-private-index", code=1
    )
    assert "private index (127.0.0.1)" in full_set.run("publish", "--folder=site", "--require=import", code=1)
    full_set.stand_in_for_gh()
    assert "would be published" in full_set.run(
        *PUBLISH, "--folder=site", "--hf=team/model", "--github=a/b", "--tag=v1", "--dry-run"
    )
    full_set.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
    full_set.build("ttnn")
    assert "incomplete: it is missing vllm (its recipe or patches have changed" in full_set.run(
        *PUBLISH, "--folder=site", code=1
    )
    full_set.build()
    assert "import is required, and was not run on these wheels" in full_set.run(*PUBLISH, "--folder=site", code=1)
    assert not (full_set.root / "site").exists()


def test_a_published_folder_has_an_honest_page_in_which_text_stays_text(toys):
    toys.reach_github()
    toy_project(toys.plugin, "vllm-tt-plugin", {}, more='license = "<script>alert(1)</script>"')
    toys.run("build", "--up-to=import", "--source=vllm-tt-plugin=plugin")
    toys.run(*PUBLISH, "--folder=site")
    once = snapshot(toys.root / "site")
    toys.run(*PUBLISH, "--folder=site")
    toys.run("verify", "site")
    assert snapshot(toys.root / "site") == once

    parser, tags, text = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed((toys.root / "site/index.html").read_text())
    assert "No card has run these wheels." in "".join(text) and "<script>alert(1)</script>" in "".join(text)
    assert not [name for name, attributes in tags if name in ("script", "link") or "src" in dict(attributes)]
    assert "(its LICENSE file)" in "".join(text)  # the models wheel states its licence only so
    prefixes = ("ttnn-", "vllm-", "vllm_tt_plugin-")  # by which `tt-model package --wheels-dir` sorts
    assert [len(list(toys.root.glob(f"site/{prefix}*.whl"))) for prefix in prefixes] == [1, 1, 1]


def use_hub(toys, hub):
    toys.env |= {
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": "hf_test",
        "HF_HOME": str(toys.root / "hf"),
        "HF_HUB_DISABLE_XET": "1",
    }


@pytest.mark.slow
def test_our_text_on_the_hubs_front_page_follows_the_wheels(full_set):
    with serving_hub({}) as hub:
        use_hub(full_set, hub)
        full_set.run(*PUBLISH, "--hf=team/model")
        first = hub.files["wheels/README.md"]
        hub.files["README.md"] += b"A note of the user's"
        full_set.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
        full_set.run("build", "--up-to=import")
        full_set.run(*PUBLISH, "--hf=team/model")
        second = hub.files["wheels/README.md"]
        assert second != first and first not in hub.files["README.md"]
        assert hub.files["README.md"].endswith(second + b"A note of the user's")

        edited = hub.files["README.md"].replace(b"# Wheels", b"# My wheels")
        hub.files["README.md"] = edited
        assert "may describe earlier wheels" in full_set.run(*PUBLISH, "--hf=team/model")
        assert hub.files["README.md"] == edited


@pytest.mark.slow
def test_the_hub_gets_one_commit_and_keeps_what_is_not_ours(full_set):
    with serving_hub({"README.md": b"The model's own card", "wheels/notes.txt": b"mine"}) as hub:
        use_hub(full_set, hub)
        hub.is_broken = True
        assert "out of order" in full_set.run(*PUBLISH, "--hf=team/model", code=1)
        hub.is_broken = False
        full_set.run(*PUBLISH, "--hf=team/model")
        assert len(hub.commits) == 1 and b"No card has run" in hub.files["wheels/README.md"]
        full_set.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
        full_set.run("build", "--up-to=import")
        full_set.run(*PUBLISH, "--hf=team/model")
        ours = {f"wheels/{path.name}": path.read_bytes() for path in full_set.house.glob("*.whl")}
        assert {name: data for name, data in hub.files.items() if name.endswith(".whl")} == ours
        assert (hub.files["README.md"], hub.files["wheels/notes.txt"]) == (b"The model's own card", b"mine")
        hub.files["wheels/ttnn-0.1-py3-none-any.whl"] = b""
        assert "did not publish: wheels/ttnn-0.1" in full_set.run(*PUBLISH, "--hf=team/model", code=2)


def test_a_github_release_stays_a_draft_until_it_is_whole(full_set):
    release, publish = full_set.stand_in_for_gh() / "team/wheels/v1", [*PUBLISH, "--github=team/wheels", "--tag=v1"]
    assert "could not upload" in full_set.run(*publish, env={"GH_FAILS_AT": "pylock.toml"}, code=1)
    assert (release / "draft").exists()
    full_set.run(*publish)
    assert not (release / "draft").exists() and "No card has run" in (release / "notes.md").read_text()
    assert "passed" in full_set.run("verify", release / "assets")
    assert "already had these files" in full_set.run(*publish)
    write_files(release, {"assets/SHA256SUMS": "other"})
    assert "already released other files" in full_set.run(*publish, code=1)


def test_a_prerelease_is_marked_and_any_folder_name_will_do(full_set):
    releases = full_set.stand_in_for_gh() / "team/wheels"
    moved = full_set.house.rename(full_set.root / "build #7")
    full_set.run(*PUBLISH, moved, "--github=team/wheels", "--tag=v1.0rc1", env={"TT_WHEELS_CACHE": "cache #7"})
    assert (releases / "v1.0rc1/prerelease").exists()
    assert snapshot(releases / "v1.0rc1/assets").keys() >= {Path(wheel.name) for wheel in moved.glob("*.whl")}


@pytest.mark.parametrize("tag", ["v1.0rc1", "1.0a2", "v2.0.0-beta.1", "v0.79.0-dev20260101", "p150-wheels-1.2-rc.3"])
def test_the_version_at_the_end_of_a_tag_tells_a_prerelease(tag):
    assert is_prerelease(tag)
    assert not any(map(is_prerelease, ["v1.0", "v1.0.post1", "latest", "p150a-1.0", "2026-12-29", "v1.0+b2"]))


def test_no_place_gets_the_set_unless_every_place_can(full_set, monkeypatch):
    full_set.stand_in_for_gh()
    publish = [*PUBLISH, "--folder=site", "--github=team/wheels", "--tag=v1"]
    full_set.run(*publish, env={"GH_VERSION": "2.4.0"}, code=3)
    full_set.run(*publish, "--dry-run", env={"PATH": str(full_set.root / "files")}, code=3)
    assert not (full_set.root / "site").exists()

    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    request = PublishRequest(None, "team/model", None, "", ["import"], True, True, None, Notes())
    with pytest.raises(MissingOnHost):
        run.publish(full_set.house, request, Reporter(full_set.root / "logs"))


def test_private_wheels_never_reach_a_public_repository(full_set):
    with serving_hub({"README.md": b"A public model"}) as hub:
        use_hub(full_set, hub)
        full_set.run(*PUBLISH, "--hf=team/model", "--private", code=2)
        assert not hub.commits and not hub.blobs
        hub.files.clear()
        full_set.run(*PUBLISH, "--hf=team/model", "--private")
        assert hub.is_private and hub.commits


@pytest.mark.slow
def test_whoever_receives_a_patched_set_can_rebuild_it(box):
    toy_project(box.root / "demo", "demo", {"src/demo.py": "VALUE = 1\n"})
    recipe = f'[source.demo]\ngit = "{(box.root / "demo").as_uri()}"\ncommit = "{box.commit(box.root / "demo")}"\n'
    patch = one_line_diff("src/demo.py", "VALUE = 1", "VALUE = 2")
    write_files(box.root / "mine", {"demo.toml": f"{recipe}[recipe.demo]\n", "patches/demo/0001-two.patch": patch})
    box.run("build", "--no-shipped-recipes", "--recipes=mine", "--up-to=install")
    assets = box.stand_in_for_gh() / "team/wheels/v1/assets"
    box.run("publish", "--require=install", "--github=team/wheels", "--tag=v1")
    shutil.rmtree(box.root / "mine")
    assert "a rebuild gave the same bytes" in box.run("verify", "--rebuild", assets)


def test_a_public_release_made_by_hand_keeps_its_files(full_set):
    assets = full_set.stand_in_for_gh() / "team/wheels/v1/assets"
    publish = [*PUBLISH, "--github=team/wheels", "--tag=v1"]
    wheel = full_set.wheel("vllm")
    write_files(assets, {wheel.name: "built by hand", "notes.txt": "mine"})
    before = snapshot(assets)
    assert f"{wheel.name} differs" in full_set.run(*publish, code=1)
    assert snapshot(assets) == before

    shutil.copy(wheel, assets)
    full_set.run(*publish, env={"GH_FAILS_AT": wheel.name})
    assert "passed" in full_set.run("verify", assets)
    assert (assets / "notes.txt").read_text() == "mine"
