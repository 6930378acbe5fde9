"""Run a smoke test on another machine."""
