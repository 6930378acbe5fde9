"""What the lock holds, and when it is resolved again."""

import hashlib
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.sandbox import CLOSED_PORT, snapshot, write_files
from support.servers import certified, serving_as_proxy, serving_folder
from support.toys import toy_project
from support.wheels import PURE, venv_with, write_wheel


def locked(toys):
    packages = tomllib.loads((toys.house / "pylock.toml").read_text())["packages"]
    return {package["name"]: package for package in packages}


@pytest.mark.slow
def test_a_change_to_our_code_keeps_the_rest_of_the_lock_and_needs_no_network(toys):
    toys.reach_github()
    build = ["--source=vllm-tt-plugin=plugin"]
    toys.build(*build)
    before = locked(toys)
    for commit in (False, True):
        write_files(toys.plugin, {"src/vllm_tt_plugin/new.py": f"COMMITTED = {commit}\n"})
        if commit:
            toys.commit(toys.plugin)
        toys.server.requests.clear()
        toys.build(*build)
        assert toys.server.requests == []
        changed = {name for name, package in locked(toys).items() if package != before[name]}
        assert changed == {"vllm-tt-plugin", "tt-serving-stack"}
    toys.run("smoke", "--up-to=install", "--require=install")

    warm = [(toys.house / name).read_bytes() for name in ("pylock.toml", "requirements.txt")]
    shutil.rmtree(toys.cache)
    toys.build(*build)
    assert warm == [(toys.house / name).read_bytes() for name in ("pylock.toml", "requirements.txt")]

    toys.release(write_wheel(toys.root / "files", {}, name="extra", tag=PURE))
    toy_project(toys.plugin, "vllm-tt-plugin", {}, version="0.1.0", requires=["extra"])
    toys.build(*build)
    assert "extra" in locked(toys)


def test_the_users_resolver_settings_take_effect_at_once(toys):
    toys.release(write_wheel(toys.root / "files", {}, name="pandas", version="2.1.0", tag=PURE))
    for page in toys.index.glob("*/index.html"):
        text = page.read_text().replace("<a ", '<a data-upload-time="2020-01-01T00:00:00Z" ')
        page.write_text(re.sub(r'2020(\S+ href="pandas-2.2)', r"2024\1", text))
    del toys.env["UV_NO_CONFIG"]
    toys.env["XDG_CONFIG_HOME"] = str(toys.root / "config")

    def pandas(**env):
        toys.build("ttnn", env=env)
        return locked(toys)["pandas"]["version"]

    assert pandas() == "2.2.0"
    assert pandas(UV_EXCLUDE_NEWER="2022-01-01") == "2.1.0"
    write_files(toys.root, {"bounds.txt": "-c more.txt\n", "more.txt": "pandas>2.1\n"})
    assert pandas(UV_CONSTRAINT="bounds.txt") == "2.2.0"
    write_files(toys.root, {"more.txt": "pandas<2.2\n"})
    assert pandas(UV_CONSTRAINT="bounds.txt") == "2.1.0"
    write_files(toys.root, {"more.txt": "pandas<1\n"})
    assert "the requirements of the set conflict" in toys.build("ttnn", env={"UV_CONSTRAINT": "bounds.txt"}, code=1)
    write_files(toys.root, {"config/uv/uv.toml": 'exclude-newer = "2022-01-01"\n'})
    assert pandas() == "2.1.0"


def test_a_file_replaced_in_a_local_folder_is_locked_again(toys):
    for code in ("", "FIXED = True"):
        wheel = write_wheel(toys.root / "links", {"pandas.py": code}, name="pandas", version="3.0", tag=PURE)
        toys.build("ttnn", env={"UV_FIND_LINKS": "links"})
        assert locked(toys)["pandas"]["wheels"][0]["hashes"]["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()


@pytest.mark.parametrize("fragment", ["#md5={}", ""])
def test_pip_takes_the_lock_of_an_index_without_sha256(toys, fragment):
    for page in toys.index.glob("*/index.html"):
        links = []
        for file in page.parent.glob("*.whl"):
            digest = hashlib.md5(file.read_bytes()).hexdigest()
            links.append(f'<a href="{file.name}{fragment.format(digest)}">{file.name}</a>')
        page.write_text("\n".join(links))
    toys.build("ttnn")
    pip = [sys.executable, "-m", "pip", "--python", venv_with(toys.root / "venv"), "install", "--no-cache-dir"]
    pip += ["--index-url", toys.env["UV_DEFAULT_INDEX"], "--require-hashes", "-r", toys.house / "requirements.txt"]
    subprocess.run(pip, env=toys.env, check=True)


def test_a_yanked_release_is_a_warning_on_every_run(toys):
    for name in ("ttnn", "pandas"):
        page = toys.index / name / "index.html"
        page.write_text(page.read_text().replace("<a ", f'<a data-yanked="{name} is broken" '))
    toys.add_recipes('[recipe.tt-serving-stack]\nconstraints = ["pandas==2.2.0"]\n')
    toys.reach_github()
    for _ in range(2):
        output = toys.build()
        assert "ttnn is broken" in output and "pandas is broken" in output


def test_gathering_keeps_the_files_that_it_has_finished(toys):
    toys.build("ttnn")
    pandas = locked(toys)["pandas"]["wheels"][0]["url"]
    page = toys.index / "pandas/index.html"
    file = page.with_name(pandas.rpartition("/")[2])
    whole = file.read_bytes()
    write_wheel(file.parent, {"other.py": ""}, name="pandas", version="2.2.0", tag=PURE)
    metadata = "Metadata-Version: 2.1\nName: pandas\nVersion: 2.2.0\n"
    write_files(file.parent, {f"{file.name}.metadata": metadata})
    page.write_text(page.read_text().replace("<a ", '<a data-core-metadata="true" '))
    assert "is pinned" in toys.build("ttnn", "--with-dependencies", code=1)

    file.write_bytes(whole)
    toys.server.faults = {file.name: [503, "cut"]}
    toys.server.headers.clear()
    toys.build("ttnn", "--with-dependencies")
    ours = [headers for headers in toys.server.headers if "python-requests" in headers["User-Agent"]]
    assert len(ours) == 3  # the attempts at pandas, and none at numpy
    assert [data for path, data in snapshot(toys.house / "dependencies").items() if "pandas" in path.name] == [whole]
    assert len(list(toys.house.glob("dependencies/numpy-*.whl"))) == 1


@pytest.mark.parametrize("name", ["", "corp="])
def test_an_index_whose_password_holds_an_equals_sign_is_private(toys, name):
    with serving_folder(toys.root, login="me:c2VjcmV0==") as server:
        del toys.env["UV_DEFAULT_INDEX"]  # with one, every host is private
        toys.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{CLOSED_PORT}"}  # the public index stays out of reach
        toys.build("ttnn", env={"UV_INDEX": name + server.url.replace("//", "//me:c2VjcmV0==@") + "/index"})
    assert toys.manifest()["private_indexes"] == ["127.0.0.1"]
    assert "private index" in toys.run("publish", "--folder=site", code=1)


@pytest.mark.slow
def test_cpu_torch_is_locked_and_installed_from_pytorchs_index(toys):
    """uv has no setting for that index's URL, so a proxy on loopback answers in its place."""
    stand_in = toys.root / "pytorch"
    for name, version in (("torch", "2.11.0+cpu"), ("torchvision", "0.26.0+cpu")):
        wheel = write_wheel(stand_in / "whl/cpu" / name, {f"{name}.py": ""}, name=name, version=version, tag=PURE)
        link = f"{wheel.name.replace('+', '%2B')}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"
        write_files(wheel.parent, {"index.html": f'<a href="{link}">{wheel.name}</a>'})
    toys.reach_github()
    toys.env = {name: value for name, value in toys.env.items() if not name.lower().endswith("_proxy")}
    with serving_as_proxy(stand_in, certified(toys.root / "ours.pem", "download.pytorch.org")) as proxy:
        toys.env |= {"HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1", "SSL_CERT_FILE": str(toys.root / "ours.pem")}
        toys.build("--cpu-torch")
        assert locked(toys)["torch"]["version"] == "2.11.0+cpu"
        assert locked(toys)["torchvision"]["version"] == "0.26.0+cpu"

        shutil.rmtree(toys.root / "uv")
        proxy.requests.clear()
        toys.run("smoke", "--up-to=install", "--require=install")
        assert f"/whl/cpu/torch/torch-2.11.0%2Bcpu-{PURE}.whl" in proxy.requests

        toys.build("--cpu-torch", "--with-dependencies")
        assert (toys.house / f"dependencies/torch-2.11.0+cpu-{PURE}.whl").exists()
        toys.build()
        assert locked(toys)["torch"]["version"] == "2.11.0"
