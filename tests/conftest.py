import copy
import gc
import os
import shutil
import signal

import hypothesis
import pytest

from support.sandbox import Sandbox
from support.servers import serving_folder
from support.toys import Toys

pytest_plugins = ["support.metal", "support.real"]
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would every server that a test starts and then has to stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(100_000)  # as in the command line


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests wait for a deadline, a server or the disk."""
    return len(os.sched_getaffinity(0)) + 1


def pytest_collection_finish():
    gc.freeze()  # what is imported stays, and each collection would walk all of it again


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def toys(tmp_path):
    with serving_folder(tmp_path) as server:
        made = Toys(tmp_path, server.url)
        made.server = server
        yield made


@pytest.fixture(scope="session")
def _built_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("full-set")
    with serving_folder(root) as server:
        made = Toys(root, server.url)
        made.reach_github()
        made.run("build", "--up-to=import")
        yield made, server, root.rename(root.with_name(f"{root.name}-as-built"))


@pytest.fixture
def full_set(_built_once):
    """Five toy wheels, which passed `install` and `import`. Each test gets a copy, at the same path."""
    built, server, files = _built_once
    shutil.rmtree(built.root, ignore_errors=True)
    shutil.copytree(files, built.root, symlinks=True)
    made = copy.deepcopy(built)
    made.server = server
    return made
