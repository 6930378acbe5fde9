"""Apply patches to a tree, and check later that they reached the wheel."""

from tt_wheels.patching.checkout import patch_checkout
from tt_wheels.patching.reached import COMPILED, check_reached
from tt_wheels.patching.series import apply_all, keeping_times

__all__ = ["COMPILED", "apply_all", "check_reached", "keeping_times", "patch_checkout"]
