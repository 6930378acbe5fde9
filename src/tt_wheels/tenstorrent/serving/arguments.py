"""Read the arguments of `vllm serve`."""

from collections.abc import Sequence


def has_option(arguments: Sequence[str], name: str) -> bool:
    return any(argument.replace("_", "-").startswith(f"--{name}") for argument in arguments)
