"""A requirement `NAME @ URL` is locked as that URL, and its login is never published."""

import hashlib
import json
import subprocess
import sys

import pytest

from support.sandbox import CLOSED_PORT, write_files
from support.schemas import sbom_error
from support.servers import serving_folder
from support.toys import toy_project
from support.wheels import PURE, run_python, venv_with, write_wheel


@pytest.fixture
def project(box):
    """The command builds one project, and reaches no index."""
    box.env = {name: value for name, value in box.env.items() if not name.startswith(("UV_", "PIP_"))}
    box.env |= {"PIP_CONFIG_FILE": "/dev/null", "UV_NO_CONFIG": "1", "UV_CACHE_DIR": str(box.root / "uv")}
    box.env["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{CLOSED_PORT}"
    write_files(box.root, {"recipes/demo.toml": '[source.demo]\npath = "../demo"\n[recipe.demo]\n'})

    def build(requires, *options, **expected):
        toy_project(box.root / "demo", "demo", {"src/demo.py": ""}, requires=requires)
        return box.run("build", "--no-shipped-recipes", "--recipes=recipes", *options, **expected)

    return build


def pip_install(box, *options):
    python = venv_with(box.root / "venv")
    command = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-cache-dir", *options]
    subprocess.run([*command, "-r", box.house / "requirements.txt"], env=box.env, check=True)
    return python


def sources_in_sbom(box):
    text = (box.house / "sbom.cdx.json").read_text()
    assert sbom_error(text) is None and "pkg:pypi" not in text
    return {each["name"]: each["properties"][-1]["value"] for each in json.loads(text)["components"]}


@pytest.mark.slow
def test_a_git_repository_and_a_folder_install_with_pip_and_uv(box, project):
    repository = toy_project(box.root / "one", "one", {"src/one.py": ""})
    commit = box.commit(repository)
    folder = toy_project(box.root / "two", "two", {"src/two.py": ""})
    requires = [f"one @ git+{repository.as_uri()}@main", f"two @ {folder.as_uri()}"]
    box.env["TT_WHEELS_CACHE"] = str(box.root / "my [cache] #1")  # pytest and uv read these signs as syntax
    assert "requirements.txt has no hashes" in project(requires, "--require=import")
    run_python(pip_install(box), "import demo, one, two")
    sources = sources_in_sbom(box)
    assert (sources["one"], sources["two"]) == (f"git+{repository.as_uri()}@{commit}", folder.as_uri())
    assert box.manifest()["private_indexes"] == ["a local folder"]
    assert "cannot gather" in project(requires, "--no-smoke", "--with-dependencies", code=2)


def test_a_file_keeps_its_hash_and_its_login_stays_here(box, project):
    wheel = write_wheel(box.root / "files", {"dep.py": ""}, name="dep", tag=PURE)
    with serving_folder(wheel.parent) as server:
        url = f"{server.url}/{wheel.name}"
        project([f"dep @ {url}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"], "--no-smoke")
        run_python(pip_install(box, "--require-hashes"), "import dep")
        assert sources_in_sbom(box)["dep"] == url

        server.login = "me:hunter2"
        output = project([f"dep @ {url.replace('//', '//me:hunter2@')}"], "--no-smoke")
    for command in (["index", "-o", "site"], ["publish", "--folder=site"]):
        output += box.run(*command, code=1)
    assert output.count("holds a login") == 4 and "hunter2" not in output
    assert not (box.root / "site").exists()
    assert not [file for file in box.house.iterdir() if file.suffix != ".whl" and b"hunter2" in file.read_bytes()]
