"""Find out what a source is now, and lay its files out in a tree of our own."""

from tt_wheels.source.layout import lay_out, tree_state
from tt_wheels.source.located import LocatedSource, download_release, locate, quick_record
from tt_wheels.source.mirror import SourceChanged, source_files

__all__ = [
    "LocatedSource",
    "SourceChanged",
    "download_release",
    "lay_out",
    "locate",
    "quick_record",
    "source_files",
    "tree_state",
]
