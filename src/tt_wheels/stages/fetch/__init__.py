"""Find out what a source is now, and lay its files out in a tree of our own."""

from tt_wheels.stages.fetch.layout import lay_out
from tt_wheels.stages.fetch.located import LocatedSource, download_release, locate

__all__ = ["LocatedSource", "download_release", "lay_out", "locate"]
