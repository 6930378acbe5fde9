"""Processes, git, uv and the cache: all that touches the machine."""
