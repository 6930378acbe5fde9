"""Compile a project on this host with its own CMake and Ninja script."""
