"""Downloads reach what the user's uv or pip reaches, and a failure names its true cause."""

import hashlib
import os
import random
import sys

import pytest

from support.sandbox import CLOSED_PORT, write_files
from support.servers import Quiet, certified, serving, serving_as_proxy, serving_folder
from support.wheels import ARCH, PURE, uv, write_wheel
from tt_wheels.errors import Failed, MissingOnHost, Unreachable
from tt_wheels.network import git_remote, index, transfer
from tt_wheels.network.access import AccessRefused
from tt_wheels.network.download import WrongHash, download
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target

TARGET = Target("3.12")
DATA = random.Random(0).randbytes(1 << 20)
HASHES = {"sha256": hashlib.sha256(DATA).hexdigest()}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder of a user with no settings."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "SSL_", "XDG_")) or name.upper().endswith(("_PROXY", "_BUNDLE", "NETRC")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("UV_CREDENTIALS_DIR", str(tmp_path / "credentials"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{CLOSED_PORT}")  # never the public index
    monkeypatch.setattr(transfer, "_PAUSES", (0, 0))
    monkeypatch.chdir(tmp_path)
    return write_files(tmp_path, {"big": DATA})


def list_on_index(home, *wheels, algorithm="sha256", base=""):
    links = []
    for wheel in wheels:
        digest = hashlib.new(algorithm, wheel.read_bytes()).hexdigest()
        links.append(f'<a href="{base}/files/{wheel.name}#{algorithm}={digest}">{wheel.name}</a>')
    write_files(home, {"simple/demo/index.html": "\n".join(links)})


def fetch_demo(home, sha256=None):
    release = index.find_release(Runner(), TARGET, "demo", "1.0", binary=True)
    name, _ = index.fetch(Runner(), release, home, binary=True, sha256=sha256)
    return (home / name).read_bytes()


@pytest.fixture
def private(home):
    """An HTTPS index with an authority of its own and a login. Its files lie outside its path."""
    with serving_folder(home, login="me:pa=ss,word", tls=certified(home / "authorities/ours.pem")) as server:
        server.wheel = write_wheel(home / "files", {}, tag=PURE)
        list_on_index(home, server.wheel)
        server.places = {
            "index": f"{server.url}/simple",
            "logged_in": server.url.replace("//", "//me:pa=ss,word@") + "/simple",
            "with_user": server.url.replace("//", "//me@") + "/simple",
            "host": server.url.removeprefix("https://"),
        }
        yield server


TRUST = {"SSL_CERT_FILE": "authorities/ours.pem"}
NAMED = '[[index]]\nname = "my-corp"\nurl = "{index}"\ndefault = true\n'
NAMED_LOGIN = {"UV_INDEX_MY_CORP_USERNAME": "me", "UV_INDEX_MY_CORP_PASSWORD": "pa=ss,word"}
KEYRING = f"#!{sys.executable}\nprint('pa=ss,word')\n"
SETUPS = {
    "a login in a named index": (TRUST | {"UV_DEFAULT_INDEX": "corp={logged_in}"}, {}),
    "a login in variables": (TRUST | NAMED_LOGIN | {"UV_DEFAULT_INDEX": "my-corp={index}"}, {}),
    "the user's uv.toml": (TRUST | NAMED_LOGIN, {"config/uv/uv.toml": NAMED}),
    "the project's uv.toml": (TRUST | NAMED_LOGIN, {"uv.toml": NAMED}),
    "netrc": (TRUST | {"UV_DEFAULT_INDEX": "{index}"}, {"netrc": "machine 127.0.0.1 login me password pa=ss,word\n"}),
    "a keyring": (
        TRUST | {"UV_DEFAULT_INDEX": "{with_user}", "UV_KEYRING_PROVIDER": "subprocess"},
        {"bin/keyring": KEYRING},
    ),
    "SSL_CERT_DIR": ({"UV_DEFAULT_INDEX": "{logged_in}", "SSL_CERT_DIR": "authorities"}, {}),
    "REQUESTS_CA_BUNDLE": ({"PIP_INDEX_URL": "{logged_in}", "REQUESTS_CA_BUNDLE": "authorities/ours.pem"}, {}),
    "pip's cert": ({"PIP_INDEX_URL": "{logged_in}"}, {"pip.conf": "[global]\ncert = authorities/ours.pem\n"}),
    "pip's trusted-host": ({"PIP_INDEX_URL": "{logged_in}"}, {"pip.conf": "[install]\ntrusted_host = 127.0.0.1\n"}),
    "uv's insecure host": ({"UV_DEFAULT_INDEX": "{logged_in}"}, {"uv.toml": 'allow-insecure-host = ["{host}"]\n'}),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_what_uv_or_pip_reaches_is_downloaded(home, private, monkeypatch, setup):
    variables, files = SETUPS[setup]
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(**private.places))
    for name, text in files.items():
        write_files(home, {name: text.format(**private.places)})
        (home / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    assert fetch_demo(home) == private.wheel.read_bytes()


def test_a_login_stored_by_uv_auth_is_used(home, private, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "authorities/ours.pem")
    monkeypatch.setenv("UV_DEFAULT_INDEX", private.places["index"])
    uv("auth", "login", private.places["index"], "--username=me", "--password=pa=ss,word")
    assert fetch_demo(home) == private.wheel.read_bytes()


def test_a_proxy_from_pips_settings_is_used(home, monkeypatch):
    wheel = write_wheel(home / "files", {}, tag=PURE)
    list_on_index(home, wheel)
    with serving_as_proxy(home, certified(home / "ours.pem")) as proxy:
        write_files(home, {"pip.conf": f"[global]\nproxy = {proxy.url}\ncert = ours.pem\n"})
        monkeypatch.setenv("PIP_INDEX_URL", f"https://127.0.0.1:{CLOSED_PORT}/simple")
        assert fetch_demo(home) == wheel.read_bytes()


def test_only_a_server_that_does_not_answer_is_unreachable(home, private, monkeypatch):
    with pytest.raises(Unreachable):
        fetch_demo(home)
    with pytest.raises(Unreachable):
        download(Runner(), f"http://127.0.0.1:{CLOSED_PORT}/big", home / "got", HASHES)

    monkeypatch.setenv("UV_DEFAULT_INDEX", private.places["logged_in"].replace("word", "wrong"))
    for cause in ("certificate", "login is wrong"):
        with pytest.raises(AccessRefused, match=cause):
            fetch_demo(home)
        with pytest.raises(AccessRefused, match=cause):
            download(Runner(), f"{private.url}/big", home / "got", HASHES)
        monkeypatch.setenv("SSL_CERT_FILE", "authorities/ours.pem")


def test_a_wrong_certificate_or_login_is_never_skipped(toys):
    toys.reach_github()
    with serving_folder(toys.root, login="me:right", tls=certified(toys.root / "ours.pem")) as server:
        toys.env["UV_DEFAULT_INDEX"] = server.url.replace("//", "//me:hunter2@") + "/index"
        assert "certificate" in toys.build("--no-strict", code=3)
        output = toys.build("--no-strict", env={"SSL_CERT_FILE": "ours.pem"}, code=3)
    assert "401" in output and "hunter2" not in output
    assert not list(toys.house.glob("*.whl"))


class Redirect(Quiet):
    def do_GET(self):
        self.answer(b"", 302, Location=self.server.to + self.path)


def test_a_login_goes_only_to_its_own_scheme_host_and_port(home, private, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "authorities/ours.pem")
    write_files(home, {"netrc": "machine 127.0.0.1 login me password pa=ss,word\n"})
    with serving_folder(home) as plain, serving(Redirect, certified(home / "other.pem"), to=plain.url) as hop:
        monkeypatch.setenv("UV_DEFAULT_INDEX", plain.url.replace("http://", "https://me:secret@"))
        download(Runner(), f"{plain.url}/big", home / "got", HASHES)

        monkeypatch.setenv("UV_DEFAULT_INDEX", hop.url.replace("//", "//me:secret@"))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(home / "other.pem"))
        download(Runner(), f"{hop.url}/big", home / "got", HASHES)
    assert [headers["Authorization"] for headers in plain.headers] == [None, None]


def test_a_trusted_host_cannot_redirect_to_a_wrong_certificate(home, private, monkeypatch):
    with serving(Redirect, certified(home / "other.pem"), to=private.url) as hop:
        monkeypatch.setenv("PIP_TRUSTED_HOST", hop.url.removeprefix("https://"))
        with pytest.raises(AccessRefused, match=f"{private.server_port}, because of a certificate"):
            download(Runner(), f"{hop.url}/big", home / "got", HASHES)


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_download_is_retried_and_resumed(home, serves_ranges):
    with serving_folder(home) as server:
        server.serves_ranges = serves_ranges
        server.faults = {"/big": [503, "cut", 429]}
        assert download(Runner(), f"{server.url}/big", home / "got", HASHES) == HASHES["sha256"]
    assert (home / "got").read_bytes() == DATA
    assert server.headers[-1]["Range"] == f"bytes={len(DATA) // 2}-"


@pytest.mark.parametrize(
    ("faults", "hashes", "error"),
    [
        ([503] * 9, HASHES, Failed),
        ([404], HASHES, Failed),
        (["cut"] * 9, {}, Unreachable),
        ([], {"md5": "0"}, WrongHash),
    ],
)
def test_a_failed_download_leaves_nothing(home, faults, hashes, error):
    (home / "out").mkdir()
    with serving_folder(home) as server, pytest.raises(error):
        server.faults = {"/big": list(faults)}
        download(Runner(), f"{server.url}/big", home / "out/got", hashes)
    assert not list((home / "out").iterdir())


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_the_pinned_hash_chooses_among_wheels_that_fit(home, monkeypatch, algorithm):
    tags = [PURE, f"cp312-cp312-manylinux_2_17_{ARCH}", f"cp312-cp312-manylinux_2_28_{ARCH}"]
    wheels = [write_wheel(home / "files", {}, tag=tag) for tag in tags]
    list_on_index(home, *wheels, algorithm=algorithm)
    with serving_folder(home) as server:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/simple")
        assert fetch_demo(home) == wheels[-1].read_bytes()
        for wheel in wheels:
            assert fetch_demo(home, hashlib.sha256(wheel.read_bytes()).hexdigest()) == wheel.read_bytes()
        with pytest.raises(WrongHash):
            fetch_demo(home, "0" * 64)


class ProxyWithLogin(Quiet):
    def do_CONNECT(self):
        self.answer(b"", 407, **{"Proxy-Authenticate": "Basic"})


def test_a_proxy_that_wants_a_login_is_not_a_network_that_is_down(home, monkeypatch):
    url = f"https://127.0.0.1:{CLOSED_PORT}/behind"
    with serving(ProxyWithLogin) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        with pytest.raises(AccessRefused):
            fetch_demo(home)
        with pytest.raises(AccessRefused):
            download(Runner(), url, home / "got", HASHES)
        with pytest.raises(MissingOnHost, match="no login"):
            git_remote.look_up(Runner(), url, "main")
