"""Stands for code under another licence, which must not ship."""
