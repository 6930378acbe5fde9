"""pytest as the smoke test runs it."""

import gc
import sys

if __name__ == "__main__":
    gc.set_threshold(100_000)  # as in the command line; it must come before pytest's imports
    import pytest

    code = pytest.main()
    gc.freeze()
    sys.exit(code)
