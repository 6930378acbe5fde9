"""Decide what a build will make, before any source is fetched."""
