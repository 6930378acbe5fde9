"""An official wheel is excused for its own faults, and not for those that we cause."""

from support.toys import TTNN
from support.wheels import members

RULES = '[recipe.ttnn.audit]\nrequired = ["ttnn/docs/needed.md", "ttnn/never_shipped.py"]\n'


def test_slim_may_not_delete_what_an_official_wheel_must_hold(toys):
    toys.release_ttnn("0.80.0", {**TTNN, "ttnn/docs/needed.md": "", "ttnn/docs/logo.png": ""})
    toys.add_recipes(RULES)
    output = toys.build("ttnn", "--pin=ttnn=0.80.0", "--slim", code=1)
    assert "ttnn/docs/needed.md" in output and "never_shipped" not in output
    assert not list(toys.house.glob("*.whl"))

    toys.add_recipes(RULES + '[recipe.ttnn.repair]\nslim = ["*.png"]\n')
    toys.build("ttnn", "--pin=ttnn=0.80.0", "--slim")
    assert [name for name in members(toys.wheel("ttnn")) if "/docs/" in name] == ["ttnn/docs/needed.md"]
