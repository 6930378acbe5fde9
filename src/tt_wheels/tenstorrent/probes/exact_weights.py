"""Draw random weights that a chip's formats hold exactly, so that only its arithmetic differs from the CPU's.

Values of -1, 0 and 1, times a power of two, survive even bfloat4_b. This is no probe: two probes load it by its path.
"""

import math
from collections.abc import Sequence
from typing import Any

MEAN_SQUARE = 2 / 3  # of -1, 0 and 1


def _power_of_two_near(value: float) -> float:
    return 2.0 ** round(math.log2(value))


class ExactWeights:
    def __init__(self, seed: int) -> None:
        import numpy

        self.seeded = numpy.random.default_rng(seed)

    def _signs(self, shape: Sequence[int]) -> Any:
        return self.seeded.integers(-1, 2, shape, "int8").astype("float32")

    @staticmethod
    def matrix_scale(inputs: int) -> float:
        """Return the scale at which a product is about as large as its inputs."""
        return _power_of_two_near((MEAN_SQUARE * inputs) ** -0.5)

    @staticmethod
    def embedding_scale(epsilon: float, multiplier: float = 1) -> float:
        """Return the scale at which the first norm's epsilon weighs as much as its input."""
        return _power_of_two_near((epsilon / MEAN_SQUARE) ** 0.5 / multiplier)

    def matrix(self, shape: Sequence[int], scale: float | None = None) -> Any:
        return self._signs(shape) * (scale or self.matrix_scale(shape[-1]))

    def norm(self, shape: Sequence[int]) -> Any:
        """Return values of 0.5, 1 and 2."""
        return 2 ** self._signs(shape)

    def bias(self, shape: Sequence[int]) -> Any:
        return self._signs(shape) / 2
