"""Round a number through a bfloat16 tensor, which needs no card."""

from collections.abc import Callable

from tt_wheels.smoke.probes.probe_kit import import_without_optional


def main(step: Callable[[str], None], value: float) -> object:
    step("import ttnn")
    ttnn = import_without_optional("ttnn", "torch")  # torch would take most of the time

    step("make a tensor")
    return ttnn.Tensor([value], [1], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT).to_list()
