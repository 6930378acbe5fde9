"""Test a folder of wheels in a fresh venv, level by level."""
