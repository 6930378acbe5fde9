import hypothesis
import pytest

from support.sandbox import Sandbox
from support.servers import serving_folder
from support.toys import Toys

pytest_plugins = ["support.metal", "support.real"]
collect_ignore = ["miniatures"]
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def toys(tmp_path):
    with serving_folder(tmp_path) as server:
        made = Toys(tmp_path, server.url)
        made.server = server
        yield made


@pytest.fixture
def full_set(toys):
    """Five toy wheels, which passed `install` and `import`."""
    toys.reach_github()
    toys.run("build", "--up-to=import")
    return toys
