"""The cached steps of one wheel: prepare, build, repair and finish."""
