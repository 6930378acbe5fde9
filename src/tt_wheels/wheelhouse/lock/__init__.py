"""Resolve a set's dependencies, and lock them by hash."""
