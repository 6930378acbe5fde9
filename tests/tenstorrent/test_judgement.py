"""The rules that judge log-probabilities. tests/tenstorrent/test_real_faults.py tries them on planted faults."""

import math

import pytest

from tt_wheels.errors import Failed
from tt_wheels.tenstorrent.serving import answers
from tt_wheels.tenstorrent.serving.judgement import FOR_EXACT_WEIGHTS, FOR_REAL_WEIGHTS, judge

RIGHT = [-1.0, -1.1, -3.0, -4.0]


def steps(served, best=-1.0, cpu=RIGHT):
    """Two requests of three steps. Only the last step of the first, and the last two of the second, give `served`."""
    right = dict(enumerate(RIGHT))
    odd = dict(enumerate(served))
    continuations = [
        answers.Continuation([7] * 62, [0] * 3, [right, right, odd]),
        answers.Continuation([7] * 30, [0] * 3, [right, odd, odd]),
    ]
    usual = [{"logprobs": RIGHT, "best": -1.0, "spread": 1.5}]
    changed = [{"logprobs": cpu, "best": best, "spread": 1.5}]
    return answers.steps_of(continuations, [[usual, usual, changed], [usual, changed, changed]])


@pytest.mark.parametrize("rule", [FOR_EXACT_WEIGHTS, FOR_REAL_WEIGHTS])
def test_rounding_and_a_swap_of_two_close_tokens_pass(rule):
    assert judge(steps([-1.02, -1.04, -3.05, -3.96], cpu=[-1.1, -1.0, -3.0, -4.0]), rule).startswith("6 steps")


@pytest.mark.parametrize("rule", [FOR_EXACT_WEIGHTS, FOR_REAL_WEIGHTS])
@pytest.mark.parametrize(
    "wrong",
    [
        steps([-2.5, -2.6, -2.7, -2.8]),
        steps([math.nan, -1.1, -3.0, -4.0]),
        steps([-1.0, -1.1, -3.0, math.nan]),
        steps(RIGHT, best=1.5),
    ],
)
def test_a_failure_names_the_first_wrong_phase_and_position(rule, wrong):
    with pytest.raises(Failed, match=r"^3 of 6 steps .* first decode step 1 of request 2 \(position 30\)"):
        judge(wrong, rule)


def test_only_exact_weights_are_held_to_the_less_likely_tokens():
    served = steps([-1.0, -1.6, -2.5, -4.0])
    assert judge(served, FOR_REAL_WEIGHTS)
    with pytest.raises(Failed):
        judge(served, FOR_EXACT_WEIGHTS)
