"""The closing report of a build shows the audit's findings that are new, and no others."""

from support.toys import TTNN


def test_what_an_official_wheel_came_with_is_kept_but_not_shown(toys):
    toys.release_ttnn("0.80.0", TTNN)
    toys.add_recipes('[recipe.ttnn.audit]\nrequired = ["ttnn/never_shipped.py"]\n')
    output = toys.build("ttnn", "--pin=ttnn=0.80.0")
    assert "ttnn/never_shipped.py" in [finding["subject"] for finding in toys.record("ttnn")["audit"]["findings"]]
    assert "never_shipped" not in output
    assert "warnings" not in output


def test_a_finding_of_our_own_wheel_is_shown_once(toys):
    toys.add_recipes(
        '[recipe.vllm.audit]\nrequired = ["first.txt", "accepted.txt"]\nknown = ["required:accepted.txt"]\n'
    )
    output = toys.build("vllm")
    assert "first.txt" in output
    assert "accepted.txt" not in output

    toys.add_recipes('[recipe.vllm.audit]\nrequired = ["first.txt", "second.txt"]\n')
    output = toys.build("vllm")
    assert "second.txt" in output
    assert "first.txt" not in output
