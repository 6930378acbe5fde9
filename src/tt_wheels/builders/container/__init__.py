"""Compile a project in a container, with cibuildwheel."""
