"""A quick share of the benchmark `faults`, with the real transformers as the reference."""

from support.faults import FAULTS, RULE, errors
from support.real import ON_THE_REAL_SET

pytestmark = ON_THE_REAL_SET


def test_every_planted_fault_is_caught_and_no_clean_adapter(venv, tmp_path):
    found = errors(venv.python, tmp_path, seeds=2)
    caught = {(shape, fault) for (shape, fault, _), error in found.items() if error > RULE.limit}
    assert caught == {(shape, fault) for fault, shapes in FAULTS.items() for shape in shapes}
