"""Lay a tree's Python files and kernels over the official wheel of a release."""
