"""A finished set: its manifest, lock, evidence and verdict."""
