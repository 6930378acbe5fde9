"""This machine: files, processes, git, Pythons and the cache."""
