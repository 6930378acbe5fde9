"""Round a number through a bfloat16 tensor, which needs no card."""

from collections.abc import Callable


def main(step: Callable[[str], None], value: float) -> object:
    step("import ttnn")
    import ttnn

    step("make a tensor")
    return ttnn.Tensor([value], [1], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT).to_list()
