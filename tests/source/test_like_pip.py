"""`pip wheel` is the judge: our wheel has its files and bytes, or the report names each difference."""

import pytest

from support.pip_judge import BACKENDS, Judge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return Judge(tmp_path_factory.mktemp("backends"))


@pytest.mark.parametrize("seed", range(len(BACKENDS)))
def test_a_generated_project_gives_the_wheel_that_pip_gives(box, judge, seed):
    case = judge.compare(box, seed)
    assert not case.wrong, case
