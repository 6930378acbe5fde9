"""Wheels that need other wheels of the set."""
